"""Telling that a photo shows none of the classes."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

TIERS = 3
_SOFTENING = 2.0
_FEWEST_PHOTOS = 4
_DEVIATIONS_BELOW = 2.5


def tiers(counts: Tensor) -> Tensor:
    """Sort classes into those with no photos, those with 1 to 3, and those with more."""
    return (counts > 0).long() + (counts > 3.5).long()


def resemblance(scores: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Say how well each photo fits any class, and how likely each tier is.

    The total of the calibrated scores falls for a photo of something else altogether. The leading class's
    share falls for a look-alike that lies between several classes.

    Args:
        scores: (B, C), fused but not normalised.

    Returns:
        (B,) resemblances and (B, TIERS) shares.
    """
    softened = (scores / _SOFTENING).log_softmax(dim=1)
    shares = softened.exp() @ F.one_hot(tiers(counts), TIERS).to(scores)
    return scores.logsumexp(dim=1) + _SOFTENING * softened.amax(dim=1), shares


class Novelty(nn.Module):
    """Photos of rare classes resemble their class less, so each tier has its own threshold.

    A photo is held to the thresholds of the tiers that it may belong to, but never to less than a floor.
    """

    thresholds: Tensor
    floors: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("thresholds", torch.full((TIERS,), -1000.0))
        self.register_buffer("floors", torch.full((TIERS,), -1000.0))

    def forward(self, scores: Tensor, counts: Tensor) -> Tensor:
        """Give (B,) familiarities, which are below 0 for an unknown photo."""
        value, shares = resemblance(scores, counts)
        return value - (shares @ self.thresholds).maximum(self.floors[tiers(counts)].amin(dim=0))

    def fit(self, known: Sequence[tuple[Tensor, Tensor]], *, rate: float) -> None:
        """Mark about `rate` of each tier's photos unknown. A tier with too few photos copies its neighbour.

        Args:
            known: for each tier, `resemblance` of held-out photos of its classes.
        """
        measured = [tier for tier in range(TIERS) if len(known[tier][0]) >= _FEWEST_PHOTOS]
        if not measured or not rate:
            return
        sources = [max((t for t in measured if t <= tier), default=measured[0]) for tier in range(TIERS)]
        self.floors = torch.stack([_low_quantile(known[source][0], rate / 2) for source in sources])
        self.thresholds = torch.stack([_low_quantile(known[source][0], rate) for source in sources])
        # Many photos of a rare class are partly taken for a common one, and so held to its higher threshold.
        # The rare tier's own is lowered until they are marked no more often.
        for tier in measured[-2::-1]:
            values, shares = known[tier]
            slack = (values - shares @ self.thresholds) / shares[:, tier].clamp_min(0.01)
            self.thresholds[tier] += slack.quantile(rate).clamp_max(0)


def _low_quantile(values: Tensor, rate: float) -> Tensor:
    """Give a value that a further draw falls below with a chance of at most `rate`."""
    rank = int(rate * (len(values) + 1))
    if rank:
        return values.kthvalue(rank).values
    # Too few draws reach that far down, so go by their spread.
    return values.min().minimum(values.mean() - _DEVIATIONS_BELOW * values.std() * (1 + 4 / len(values)))
