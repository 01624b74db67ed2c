"""The points of a report's charts. Its template draws them, so that they follow the page's theme and width."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fieldmark.vision.metrics import confidence_bins


class Curve(NamedTuple):
    losses: Sequence[float]
    points: list[tuple[float, float]]  # From 0 to 1: across the epochs, and from no loss up to its highest.


class Bin(NamedTuple):
    """Photos of about one confidence."""

    confidence: float
    accuracy: float
    photos: int


def training_curves(curves: Mapping[str, Sequence[float]]) -> dict[str, Curve]:
    """Give each stream a scale of its own, since their losses are of different kinds."""
    drawn = {}
    for name, losses in curves.items():
        heights = np.nan_to_num(losses, posinf=0)
        if heights.size:
            across, up = np.linspace(0, 1, heights.size), heights / max(heights.max(), 1e-12)
            drawn[name] = Curve(losses, list(zip(across.tolist(), up.tolist(), strict=True)))
    return drawn


def reliability(confidence: np.ndarray, right: np.ndarray) -> list[Bin]:
    _, bins, sizes = np.unique(confidence_bins(confidence), return_inverse=True, return_counts=True)
    claimed, found = (np.bincount(bins, values) / sizes for values in (confidence, right))
    return list(map(Bin, claimed.tolist(), found.tolist(), sizes.tolist()))
