"""Trials: heads fitted with photos or whole classes withheld, and then shown what they missed."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor

from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.head.fusion import StreamScores
from fieldmark.vision.head.head import Head
from fieldmark.vision.head.space_kernels import FEWEST_CLASSES, equal_trust
from fieldmark.vision.training.calibration import FoldScores
from fieldmark.vision.training.head_builder import HeadBuilder

FOLDS = 5
_FEWEST_TO_WITHHOLD_ONE = 3
_FEW_PHOTOS = (1, 2, 1, 4)
# A trial's memory grows as photos times classes, so its photos are thinned to about this many scores.
_SCORES_IN_AN_EPISODE = 400_000
_SCORES_IN_THE_REHEARSAL = 8_000_000


def fit_holdout_head(builder: HeadBuilder, kept: PhotoSet, held: PhotoSet, model: Head) -> FoldScores:
    """Train a head like the model's without the held-out photos."""
    head, _ = builder.trained_head(kept, model.spec.streams, label="Rehearsing")
    return examine(builder, head, held)


def examine(builder: HeadBuilder, head: Head, held: PhotoSet) -> FoldScores:
    return gather(builder, head, _thinned(builder, held, _SCORES_IN_THE_REHEARSAL), head.refiner_names)


def plan_episodes(builder: HeadBuilder, photos: PhotoSet) -> list[Tensor]:
    """Give, for each fold, the most photos that each class may keep: none for some, and a few for others."""
    seen = photos.counts(builder.classes) > 0
    # The folds follow from the seed alone. With few classes, other folds would move the estimates by many points.
    order = seen.nonzero()[torch.randperm(int(seen.sum()), generator=torch.Generator().manual_seed(builder.seed)), 0]
    known = order[builder.described[order]]
    can_withhold = len(known) >= _FEWEST_TO_WITHHOLD_ONE
    # Judging the spaces takes two classes a fold. One will do for weighing its photos against the others'.
    folds = min(FOLDS, len(known) // 2) if len(known) >= FEWEST_CLASSES else len(known) if can_withhold else FOLDS
    plans = []
    for fold in range(folds):
        caps = torch.full((builder.classes,), len(photos))
        few = order[(fold + 1) % folds :: folds]
        caps[few] = torch.tensor(_FEW_PHOTOS)[(torch.arange(len(few)) + fold) % len(_FEW_PHOTOS)]
        if can_withhold:
            caps[known[fold::folds]] = 0
        plans.append(caps)
    return plans


def run_episode(
    builder: HeadBuilder, kept: PhotoSet, held: PhotoSet, caps: Tensor, model: Head
) -> tuple[FoldScores, list[Tensor]]:
    """Fit the prototypes and projections within the caps. Also give the scores under each space alone."""
    is_used = kept.ranks(builder.generator) < caps[kept.labels]
    is_frozen = not builder.recipe.fine_tune
    streams = ["projections"] if is_frozen and model.projected_spaces and (caps == 0).any() else []
    head, _ = builder.trained_head(kept[is_used], streams, label="Training the projections")
    # A fine-tuned encoder has learned every kept photo, so those are no test of it.
    tests = _thinned(builder, held + kept[~is_used] if is_frozen else held, _SCORES_IN_AN_EPISODE)
    whitened = head.whitening(builder.store.vectors[tests.rows].to(builder.device))
    alone, scores = deepcopy(head.prototypes), []
    alone.trust = equal_trust(1)
    for pair in builder.kernels:
        alone.infer([pair])
        scores.append(alone(whitened)[0].cpu())
    return gather(builder, head, tests, model.refiner_names), scores


def without_own_class(builder: HeadBuilder, model: Head, photos: PhotoSet) -> FoldScores:
    """Show the model its own photos with their class hidden.

    With no photo to hold out, this is the only sign of how well a photo of the right kind should fit.
    """
    trial = gather(builder, model, _thinned(builder, photos, _SCORES_IN_AN_EPISODE), model.refiner_names)
    own = trial.photos.labels[:, None]
    closeness = trial.evidence.closeness
    hidden = replace(
        trial.evidence,
        cosines=trial.evidence.cosines.scatter(1, own, -1),
        closeness=closeness.scatter(1, own, float(closeness.min())),
    )
    return FoldScores(hidden, trial.photos)


def gather(builder: HeadBuilder, head: Head, photos: PhotoSet, refiners: Sequence[str]) -> FoldScores:
    """Collect a head's evidence on the CPU, with empty scores for those of the refiners that it lacks."""
    store, device = builder.store, builder.device
    parts = [head.evidence(encoded) for encoded in store.batches(photos.rows, device, patches=head.reads_patches)]
    first = parts[0]
    cosines = torch.cat([part.cosines for part in parts]).cpu()
    own = {
        name: (torch.cat([part.refiners[number] for part in parts]).cpu(), first.reaches[number].cpu())
        for number, name in enumerate(head.refiner_names)
    }
    empty = torch.zeros_like(cosines), torch.zeros(builder.classes, dtype=torch.bool)
    evidence = StreamScores(
        cosines,
        torch.cat([part.closeness for part in parts]).cpu(),
        first.counts.cpu(),
        first.spreads.cpu(),
        first.crowding.cpu(),
        first.trained.cpu(),
        [own.get(name, empty)[0] for name in refiners],
        [own.get(name, empty)[1] for name in refiners],
    )
    return FoldScores(evidence, photos)


def _thinned(builder: HeadBuilder, photos: PhotoSet, scores: int) -> PhotoSet:
    return photos.at_most(max(1, scores // builder.classes**2), builder.generator)
