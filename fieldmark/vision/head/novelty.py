"""Telling that a photo shows none of the classes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldmark.vision.features.photo_set import ENOUGH_PHOTOS, PhotoSet
from fieldmark.vision.head.stream_scores import StreamScores

TIERS = 3
_SOFTENING = 3.0
_WEIGHT_OF_THE_LEAD = 8.0
_FLOOR_SHARE = 0.5  # Of the rate of unknown photos.
_FEWEST_PHOTOS = 50  # With fewer, some draws of photos would set a threshold that most new photos fail.
# DINOv2's cosine between unrelated photos is about 0, and seldom above this. Other backbones' are higher.
_UNRELATED, _UNRELATED_TO_FOREIGN = 0.15, 0.25
_SCENES_FOR_HALF_TRUST = 20
_NEVER = -10_000.0
_FLOOR_SCALE = 300.0  # So that a floor decides a photo's familiarity only near it, or below it.
_ROWS_AT_ONCE = 4096


def tiers(counts: Tensor) -> Tensor:
    """Sort classes into those with no photos, those with few, and those with enough."""
    return (counts > 0).long() + (counts >= ENOUGH_PHOTOS).long()


class Resemblance(NamedTuple):
    closeness: Tensor  # (B,): low for a photo of something else.
    standing: Tensor  # (B,): low also for a look-alike that lies between several classes.
    shares: Tensor  # (B, TIERS): how likely each tier is.


def resemblance(fused: Tensor, scores: StreamScores) -> Resemblance:
    fused = fused / scores.sharpness  # Thresholds are set on other heads, whose sharpness differs.
    softened = (fused / _SOFTENING).log_softmax(dim=1)
    standing = fused.amax(dim=1) + _WEIGHT_OF_THE_LEAD * _SOFTENING * softened.amax(dim=1)
    shares = softened.exp() @ F.one_hot(tiers(scores.counts), TIERS).to(fused)
    return Resemblance(_FLOOR_SCALE * scores.closeness.amax(dim=1), standing, shares)


class Novelty(nn.Module):
    """A photo is unknown if its similarity, its closeness or its standing is too low.

    The first needs no held-out photos, so every model has it. Photos of rare classes do worse on all three, so each
    tier has its own limits. Standing is held to those of the tiers that the photo may belong to, and the other two
    to the lowest among the model's classes.
    """

    least_similarities: Tensor
    floors: Tensor  # Of closeness.
    thresholds: Tensor  # Of standing.

    def __init__(self) -> None:
        super().__init__()
        for name in ("least_similarities", "floors", "thresholds"):
            self.register_buffer(name, torch.full((TIERS,), _NEVER))

    def forward(self, fused: Tensor, scores: StreamScores) -> Tensor:
        """Give (B,) familiarities, which are below 0 for an unknown photo."""
        (closeness, standing, shares), present = resemblance(fused, scores), tiers(scores.counts)
        by_similarity = _FLOOR_SCALE * (scores.similarity - self.least_similarities[present].amin(dim=0))
        by_closeness = closeness - self.floors[present].amin(dim=0)
        by_all = (standing - shares @ self.thresholds).minimum(by_closeness).minimum(by_similarity)
        # The fitted limits say nothing of a foreign class, and would turn away about half of its photos.
        by_backbone = _FLOOR_SCALE * (scores.similarity - _UNRELATED_TO_FOREIGN)
        return torch.where(scores.is_foreign, by_all.maximum(by_backbone), by_all)

    def fit_similarity(self, vectors: Tensor, photos: PhotoSet, *, rate: float) -> None:
        """Start at the backbone's level for unrelated photos, and rise towards the classes' own as photos show it."""
        if not rate:
            self.least_similarities.fill_(-1)
            return
        to_others, to_any = _similarities(vectors, photos)
        trust = _trust(photos)
        # A class that has few photos or none may be added later, and be less like the rest than these classes are.
        levels = [(to_others, min(trust, 0.5))] * 2 + [(to_any, trust)]
        self.least_similarities = torch.stack([_least_similarity(values, share, rate) for values, share in levels])

    def allow_for_tuning(self, similarities: Tensor, held: PhotoSet, *, rate: float) -> None:
        """Lower the least similarities to what held-out photos reach, or with none to the level of a new class.

        An encoder draws the photos that it learns towards their classes, and new photos lie further out.
        """
        most = _least_similarity(similarities, _trust(held), rate) if len(held) else self.least_similarities[0]
        self.least_similarities = self.least_similarities.minimum(most)

    def fit_thresholds(self, known: Sequence[Resemblance], *, rate: float) -> None:
        """Mark about `rate` of each tier's photos unknown. A tier with too few photos copies its neighbour.

        Args:
            known: for each tier, held-out photos of its classes.
        """
        measured = [tier for tier in range(TIERS) if len(known[tier].standing) >= _FEWEST_PHOTOS]
        if not measured or not rate:
            return
        sources = [known[max((t for t in measured if t <= tier), default=measured[0])] for tier in range(TIERS)]
        self.floors = torch.stack([_low_quantile(each.closeness, _FLOOR_SHARE * rate) for each in sources])
        rate *= 1 - _FLOOR_SHARE / 2  # About half of the photos below the floor are below the threshold too.
        self.thresholds = torch.stack([_low_quantile(each.standing, rate) for each in sources])
        # Many photos of a rare class are partly taken for a common one, and so held to its higher threshold.
        # The rare tier's own is lowered until they are marked no more often.
        for tier in measured[-2::-1]:
            _, standing, shares = known[tier]
            slack = (standing - shares @ self.thresholds) / shares[:, tier].clamp_min(0.01)
            self.thresholds[tier] += slack.quantile(rate).clamp_max(0)


def _trust(photos: PhotoSet) -> float:
    scenes = len(photos.scenes.unique())
    return scenes / (scenes + _SCENES_FOR_HALF_TRUST)


def _least_similarity(similarities: Tensor, trust: float, rate: float) -> Tensor:
    return _UNRELATED + trust * (similarities.quantile(_FLOOR_SHARE * rate) - _UNRELATED).clamp_min(0)


def _similarities(vectors: Tensor, photos: PhotoSet) -> tuple[Tensor, Tensor]:
    """Give each photo's cosine with the nearest other class, and with the nearest class once its scene is left out."""
    units, labels = F.normalize(vectors, dim=1), photos.labels
    of_class, of_scene = (
        units.new_zeros(int(owners.max()) + 1, units.shape[1]).index_add_(0, owners, units * photos.weights[:, None])
        for owners in (labels, photos.scenes)
    )
    means = F.normalize(of_class, dim=1)
    blocks = zip(units.split(_ROWS_AT_ONCE), labels.split(_ROWS_AT_ONCE), strict=True)
    to_others = torch.cat([(block @ means.T).scatter(1, own[:, None], -1).amax(dim=1) for block, own in blocks])
    to_own = (units * F.normalize(of_class[labels] - of_scene[photos.scenes], dim=1, eps=1e-3)).sum(dim=1)
    return to_others, to_own.maximum(to_others)


def _low_quantile(values: Tensor, rate: float) -> Tensor:
    """Give a value that a further draw falls below with a chance of about `rate`, or else the least."""
    return values.kthvalue(max(1, int(rate * (len(values) + 1)))).values
