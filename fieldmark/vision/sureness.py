"""How far a class must lead before it is the answer."""

from typing import Any

import numpy as np

# These were chosen on held-out training photos of CUB, with `benchmarks/observer.py --held-out`.
SURE = 0.7
DOUBTFUL = 0.8  # Below this, it is worth asking the observer, or taking a closer look.
# A look-alike that the model lacks can lead by far, but it is seldom quite familiar. So as familiarity falls from
# `FAMILIAR` to 0, the log-odds that a class needs rise by `_WARINESS`: from 70% to 98%.
FAMILIAR, _WARINESS = 40, 3


def wariness(familiarity: Any) -> Any:
    """Give the further log-odds that a class needs, as far as the photo is unfamiliar, in numpy or in torch."""
    return _WARINESS * (1 - (familiarity / FAMILIAR).clip(0, 1))


def warily(needed: float, familiarity: float) -> float:
    """Raise the probability that a class needs by that much."""
    odds = needed / (1 - needed) * float(np.exp(wariness(np.array(familiarity))))
    return odds / (1 + odds)


def lead(logs: np.ndarray, familiarity: np.ndarray) -> np.ndarray:
    """Give the leading class's log-odds against all the others, less that wariness. An unknown photo has −∞."""
    ordered = np.partition(logs, -1, axis=-1)
    log_odds = ordered[..., -1] - np.logaddexp.reduce(ordered[..., :-1], axis=-1)
    return np.where(familiarity < 0, -np.inf, log_odds - wariness(familiarity))
