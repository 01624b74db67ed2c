"""The narrowest thing that can be said of a photo for sure: its class, or else a group."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from fieldmark.vision.sureness import SURE, warily

CLASS = "class"  # The rank of the model's own classes.
SURE_OF_A_WIDER_GROUP = 0.9  # Chosen as `SURE` was.
_CLASSES_IN_A_NARROW_GROUP = 3  # On average. Such a look-alike is as often outside a group this small as within it.


class Verdict(TypedDict):
    name: str
    rank: str  # `class` for one of the model's own classes.
    probability: float


class Level(NamedTuple):
    """The classes, or their groups at a rank."""

    rank: str
    names: list[str]
    members: np.ndarray  # (C,): each class's group, or len(names) if it has none.

    @classmethod
    def of(cls, rank: str, group_of: Mapping[str, str], classes: Sequence[str]) -> "Level":
        numbers = {group: number for number, group in enumerate(dict.fromkeys(group_of.values()))}
        members = [numbers[group_of[name]] if name in group_of else len(numbers) for name in classes]
        return cls("taxonomic class" if rank == CLASS else rank, list(numbers), np.array(members))


class Choice(NamedTuple):
    level: Level
    group: int
    probability: float

    def verdict(self) -> Verdict:
        return {"name": self.level.names[self.group], "rank": self.level.rank, "probability": self.probability}


def narrowest_sure(levels: Sequence[Level], probabilities: np.ndarray, familiarity: float) -> Choice | None:
    """Go through the levels, the narrowest first, until one has a group that is sure."""
    for level in levels:
        needed = SURE if level is levels[0] else SURE_OF_A_WIDER_GROUP
        if len(level.members) < _CLASSES_IN_A_NARROW_GROUP * len(level.names):
            needed = max(needed, warily(SURE, familiarity))
        totals = np.bincount(level.members, probabilities)[: len(level.names)]
        if totals.max() >= needed:
            return Choice(level, int(totals.argmax()), float(f"{totals.max():.6g}"))
    return None
