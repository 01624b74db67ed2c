"""Heads fitted with photos or whole classes withheld, and then shown what they missed."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from fieldmark.data.base.progress import track
from fieldmark.vision.facts.stream import FactStream
from fieldmark.vision.facts.visibility import FactResponses
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.head.head import Head
from fieldmark.vision.head.stream_scores import StreamScores
from fieldmark.vision.streams.space_kernels import FEWEST_CLASSES, equal_trust
from fieldmark.vision.training.head_builder import FEWEST_TO_WITHHOLD_ONE, HeadBuilder

FOLDS = 5
_FOLDS_AFTER_TUNING = 3  # Few classes are then new to the encoder, and each fold needs its share.
_FEW_PHOTOS = (1, 2, 1, 4)
# A fold's memory grows as photos times classes, so its photos are thinned to about this many scores.
_SCORES_IN_A_CLASS_FOLD = 400_000
_SCORES_IN_THE_HOLDOUT = 8_000_000


@dataclass(frozen=True)
class FoldScores:
    """What a head's streams say of photos that it was not fitted on."""

    head: Head
    streams: StreamScores
    photos: PhotoSet
    labelled: Tensor  # (C,): the labelled photos that it was fitted on. Its streams count a pool's too.
    by_space: dict[str, Tensor] = field(default_factory=dict)  # (B, C) cosines with each space alone.
    facts: FactResponses | None = None

    def __getitem__(self, rows: Tensor) -> "FoldScores":
        return FoldScores(self.head, self.streams[rows], self.photos[rows], self.labelled)

    def tested(self) -> Tensor:
        """Mask the classes that have photos here. Any other could only ever be wrong, and be marked down."""
        return self.photos.counts(len(self.streams.counts)) > 0

    def withheld(self) -> Tensor:
        return (self.labelled == 0) & self.tested()

    def weights(self) -> Tensor:
        """Weigh the classes equally, with a total of about one per photo."""
        counts = self.photos.counts()
        return self.photos.balanced_weights() * counts[counts > 0].median()


def fit_holdout_head(builder: HeadBuilder, kept: PhotoSet, held: PhotoSet) -> FoldScores:
    """Train a head like the model's without the held-out photos."""
    photos, streams = kept + builder.pseudo_labelled(kept), builder.recipe.head.streams
    head, _ = builder.trained_head(photos, streams, label="Training without the held-out photos")
    return score_holdout(builder, head, kept, held)


def score_holdout(builder: HeadBuilder, head: Head, kept: PhotoSet, held: PhotoSet) -> FoldScores:
    return _score(builder, head, kept, _thinned(builder, held, _SCORES_IN_THE_HOLDOUT))


def class_folds(builder: HeadBuilder, kept: PhotoSet, held: PhotoSet, *, in_pool: float = 0) -> list[FoldScores]:
    """Withhold some classes and cut others to a few photos, each in turn.

    Args:
        in_pool: the share of the withheld classes that may gain photos from the pool.
    """
    can_use_kept = len(builder.tuned_on) < len(kept)
    plans = [caps for caps in _plan(builder, kept) if len(held) or (can_use_kept and (caps == 0).any())]
    return [_class_fold(builder, kept, held, caps, in_pool) for caps in track(plans, "Calibrating", unit="folds")]


def judge_facts(builder: HeadBuilder, head: Head, folds: Sequence[FoldScores]) -> None:
    if (stream := head.stream(FactStream)) and (responses := [fold.facts for fold in folds if fold.facts]):
        stream.judge(builder.spaces, responses)


def _plan(builder: HeadBuilder, photos: PhotoSet) -> list[Tensor]:
    """Give, for each fold, the most photos that each class may keep."""
    seen = photos.counts(builder.classes) > 0
    seen = seen if (new := builder.new_to_encoder(seen)) is None else new
    # The folds follow from the seed alone. With few classes, other folds would move the estimates by many points.
    order = seen.nonzero()[torch.randperm(int(seen.sum()), generator=torch.Generator().manual_seed(builder.seed)), 0]
    known = order[builder.described[order]]
    can_withhold = len(known) >= FEWEST_TO_WITHHOLD_ONE
    # Judging the spaces takes two classes a fold. One will do for weighing its photos against the others'.
    folds = min(FOLDS, len(known) // 2) if len(known) >= FEWEST_CLASSES else len(known) if can_withhold else FOLDS
    folds = min(folds, _FOLDS_AFTER_TUNING) if len(builder.tuned_on) else folds
    plans = []
    for fold in range(folds):
        caps = torch.full((builder.classes,), len(photos))
        few = order[(fold + 1) % folds :: folds]
        caps[few] = torch.tensor(_FEW_PHOTOS)[(torch.arange(len(few)) + fold) % len(_FEW_PHOTOS)]
        if can_withhold:
            caps[known[fold::folds]] = 0
        plans.append(caps)
    return plans


def _class_fold(builder: HeadBuilder, kept: PhotoSet, held: PhotoSet, caps: Tensor, in_pool: float) -> FoldScores:
    """Fit the prototypes within the caps, and the streams of knowledge too where they have withheld classes to rank."""
    is_used = kept.ranks(builder.generator) < caps[kept.labels]
    # Where the whole backbone is trained, no patches are kept, and every step would have to encode its photos again.
    wanted = {"projections"} if builder.recipe.tunes_everything else {"projections", "facts"}
    streams = wanted & set(builder.recipe.head.streams) if (caps == 0).any() else set()
    used, withheld = kept[is_used], (caps == 0).nonzero()[:, 0]
    pooled = builder.pseudo_labelled(used)
    pooled = pooled[~torch.isin(pooled.labels, withheld[int(in_pool * len(withheld)) :])]
    head, _ = builder.trained_head(used + pooled, sorted(streams), label="Training without some classes")
    scenes = kept.separable().bursts
    held = held + kept[~torch.isin(scenes, scenes[is_used]) & ~torch.isin(kept.rows, builder.tuned_on.rows)]
    fold = _score(builder, head, used, _thinned(builder, held, _SCORES_IN_A_CLASS_FOLD))
    if (filters := head.stream(FactStream)) and len(new := fold.photos[fold.withheld()[fold.photos.labels]]):
        responses = [filters.respond(batch).cpu() for batch in builder.store.batches(new.rows, builder.device)]
        fold = replace(fold, facts=FactResponses(torch.cat(responses), new.labels))
    if builder.pool is not None:  # A space is judged by itself.
        head = builder.started_head(used, ())
    alone, vectors, by_space = deepcopy(head.prototypes), builder.store.vectors[fold.photos.rows], {}
    alone.trust = equal_trust(1)
    for name, space in builder.spaces.items():
        alone.infer([space.kernels])
        by_space[name] = alone(vectors.to(builder.device))[0].cpu()
    return replace(fold, by_space=by_space)


def _score(builder: HeadBuilder, head: Head, labelled: PhotoSet, photos: PhotoSet) -> FoldScores:
    batches = builder.store.batches(photos.rows, builder.device, patches=head.reads_patches)
    streams = StreamScores.joined([head.stream_scores(encoded) for encoded in batches])
    return FoldScores(head, streams, photos, labelled.counts(builder.classes))


def _thinned(builder: HeadBuilder, photos: PhotoSet, scores: int) -> PhotoSet:
    return photos.at_most(max(1, scores // builder.classes**2), builder.generator)
