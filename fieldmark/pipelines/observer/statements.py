"""How much an observer's statement counts against a photo."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

# The factor on a class that a statement contradicts. A doubtful photo yields to the observer. For one that is 90%
# sure the factor is 1/9, so that no single statement can overturn it.
_DOUBTFUL, _CLEAR = 0.8, 0.9
_FLOORS = (1 / 50, 1 / 9)


class Statement(NamedTuple):
    fact: str
    agreement: np.ndarray | None  # (C,) from 0 to 1, or None for "I do not know".

    @classmethod
    def of(cls, fact: str, agreement: np.ndarray) -> "Statement":
        """A class of which the knowledge does not say, which is NaN, agrees as well as the best of which it does."""
        return cls(fact, np.nan_to_num(agreement, nan=np.nan_to_num(agreement).max()))


def weights(agreement: np.ndarray, floor: float | np.ndarray = _FLOORS[0]) -> np.ndarray:
    return floor + (1 - floor) * agreement


def reweighed(probabilities: np.ndarray, given: Iterable[Statement]) -> np.ndarray:
    """p(c | photo, statements) ∝ p(c | photo) Π (floor + (1 − floor) agreement[c]), for one photo or a batch."""
    floor = np.interp(probabilities.max(axis=-1, keepdims=True), (_DOUBTFUL, _CLEAR), _FLOORS)
    for statement in given:
        if statement.agreement is not None:
            probabilities = probabilities * weights(statement.agreement, floor)
            probabilities /= probabilities.sum(axis=-1, keepdims=True)
    return probabilities
