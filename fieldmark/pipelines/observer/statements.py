"""How much an observer's statement counts against a photo."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fieldmark.vision.sureness import DOUBTFUL

_WRONG_TO_RIGHT = 1 / 9  # An observer is taken to be wrong one time in ten.
_LEAST_FLOOR = 0.01
_CLEAR = 0.9


class Statement(NamedTuple):
    fact: str
    agreement: np.ndarray | None  # (C,) from 0 to 1, or None for "I do not know".
    floor: float = 1

    @classmethod
    def of(cls, fact: str, agreement: np.ndarray, choices: int) -> "Statement":
        """A class of which the knowledge does not say, which is NaN, agrees as well as the best of which it does."""
        return cls(fact, np.nan_to_num(agreement, nan=np.nan_to_num(agreement).max()), floor_among(choices))


def floor_among(choices: int) -> float:
    """Give the factor on a class that a statement contradicts. A slip is shared among all the wrong choices."""
    return max(_WRONG_TO_RIGHT / max(choices - 1, 1), _LEAST_FLOOR)


def weights(agreement: np.ndarray, floor: float | np.ndarray) -> np.ndarray:
    return floor + (1 - floor) * agreement


def reweighed(probabilities: np.ndarray, given: Iterable[Statement]) -> np.ndarray:
    """p(c | photo, statements) ∝ p(c | photo) Π (floor + (1 − floor) agreement[c]), for one photo or a batch.

    For a photo that is 90% sure the floor is 1/9, so that no single statement can overturn it.
    """
    lead = probabilities.max(axis=-1, keepdims=True)
    for statement in given:
        if statement.agreement is not None:
            floor = np.interp(lead, (DOUBTFUL, _CLEAR), (statement.floor, _WRONG_TO_RIGHT))
            probabilities = probabilities * weights(statement.agreement, floor)
            probabilities /= probabilities.sum(axis=-1, keepdims=True)
    return probabilities
