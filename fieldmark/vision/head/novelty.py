"""Telling that a photo shows none of the classes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

TIERS = 3
_SOFTENING = 3.0
_WEIGHT_OF_THE_LEAD = 8.0
_FLOOR_SHARE = 0.5  # Of the rate of unknown photos.
_FEWEST_PHOTOS = 4
_NEVER = -10_000.0
_FIT_SCALE = 300.0  # So that the fit decides a photo's familiarity only near its floor, or below it.


def tiers(counts: Tensor) -> Tensor:
    """Sort classes into those with no photos, those with 1 to 3, and those with more."""
    return (counts > 0).long() + (counts > 3.5).long()


class Resemblance(NamedTuple):
    fit: Tensor  # (B,): low for a photo of something else altogether.
    standing: Tensor  # (B,): low also for a look-alike that lies between several classes.
    shares: Tensor  # (B, TIERS): how likely each tier is.


def resemblance(scores: Tensor, closeness: Tensor, counts: Tensor) -> Resemblance:
    """Sum up (B, C) scores that are fused but not normalised, and the (B, C) closeness to each prototype."""
    softened = (scores / _SOFTENING).log_softmax(dim=1)
    standing = scores.amax(dim=1) + _WEIGHT_OF_THE_LEAD * _SOFTENING * softened.amax(dim=1)
    shares = softened.exp() @ F.one_hot(tiers(counts), TIERS).to(scores)
    return Resemblance(_FIT_SCALE * closeness.amax(dim=1), standing, shares)


class Novelty(nn.Module):
    """Photos of rare classes resemble their class less, so each tier has its own threshold and floor.

    A photo's standing is held to the thresholds of the tiers that it may belong to, and its fit to the
    lowest floor among the model's classes.
    """

    thresholds: Tensor
    floors: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("thresholds", torch.full((TIERS,), _NEVER))
        self.register_buffer("floors", torch.full((TIERS,), _NEVER))

    def forward(self, scores: Tensor, closeness: Tensor, counts: Tensor) -> Tensor:
        """Give (B,) familiarities, which are below 0 for an unknown photo."""
        fit, standing, shares = resemblance(scores, closeness, counts)
        above_floor = fit - self.floors[tiers(counts)].amin(dim=0)
        return (standing - shares @ self.thresholds).minimum(above_floor)

    def fit(self, known: Sequence[Resemblance], *, rate: float) -> None:
        """Mark about `rate` of each tier's photos unknown. A tier with too few photos copies its neighbour.

        Args:
            known: for each tier, held-out photos of its classes.
        """
        measured = [tier for tier in range(TIERS) if len(known[tier].fit) >= _FEWEST_PHOTOS]
        if not measured or not rate:
            return
        sources = [known[max((t for t in measured if t <= tier), default=measured[0])] for tier in range(TIERS)]
        self.floors = torch.stack([_low_quantile(source.fit, _FLOOR_SHARE * rate, caution=6) for source in sources])
        rate *= 1 - _FLOOR_SHARE / 2  # About half of the photos below the floor are below the threshold too.
        self.thresholds = torch.stack([_low_quantile(source.standing, rate, caution=20) for source in sources])
        # Many photos of a rare class are partly taken for a common one, and so held to its higher threshold.
        # The rare tier's own is lowered until they are marked no more often.
        for tier in measured[-2::-1]:
            _, standing, shares = known[tier]
            slack = (standing - shares @ self.thresholds) / shares[:, tier].clamp_min(0.01)
            self.thresholds[tier] += slack.quantile(rate).clamp_max(0)


def _low_quantile(values: Tensor, rate: float, *, caution: float) -> Tensor:
    """Give a value that a further draw falls below with a chance of about `rate`."""
    rank = int(rate * (len(values) + 1))
    if rank:
        return values.kthvalue(rank).values
    # Too few draws reach that far down, so leave a margin that narrows as they grow in number.
    return values.min() - caution * values.std() / len(values)
