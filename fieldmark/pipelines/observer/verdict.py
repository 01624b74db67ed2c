"""The narrowest thing that can be said of a photo for sure: its class, or else a group."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np

SURE = 0.8


class Verdict(TypedDict):
    name: str
    rank: str  # `class` for one of the model's own classes.
    probability: float


class Level(NamedTuple):
    """The classes, or their groups at a rank."""

    rank: str
    names: list[str]
    members: np.ndarray  # (C,): each class's group, or len(names) if it has none.


def narrowest_sure(levels: Sequence[Level], probabilities: np.ndarray) -> Verdict | None:
    for rank, names, members in levels:
        totals = np.bincount(members, probabilities)[: len(names)]
        if totals.max() >= SURE:
            return {"name": names[totals.argmax()], "rank": rank, "probability": float(f"{totals.max():.6g}")}
    return None
