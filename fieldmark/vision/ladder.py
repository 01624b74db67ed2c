"""Answering by a cheap pass where that is sure, and by a dearer one only while the answer is in doubt.

A model's rungs are the passes before its last, which answers whatever they leave. None of this needs torch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fieldmark.vision.encoder.outputs import Scores
from fieldmark.vision.sureness import lead

SMALL, FULL, IMAGE_TEXT = "small size", "full size", "image-text model"


@dataclass(frozen=True)
class Rung:
    name: str  # SMALL or, before an image-text model, FULL.
    least_lead: float  # As `sureness.lead` measures it.
    share: float  # The percentage of held-out photos that it answered.

    def settles(self, scores: Scores, bias: np.ndarray | None = None) -> np.ndarray:
        """Tell whether this rung's scores, of one photo or of a batch, can stand as the answer.

        Args:
            bias: (C,), what the caller adds to the log-probabilities. The same class must then still lead surely.
        """
        logs, familiarity = scores
        is_sure = lead(logs, familiarity) >= self.least_lead
        if bias is None:
            return is_sure
        is_same = logs.argmax(axis=-1) == (logs + bias).argmax(axis=-1)
        return is_sure & is_same & (lead(logs + bias, familiarity) >= self.least_lead)


class Passes(NamedTuple):
    """What each of a model's passes says of one photo or of a batch, so that any caller's bias can choose later."""

    rungs: Sequence[Rung]
    scores: Sequence[Scores]  # One for each rung, and then the last pass's.

    def answering(self, bias: np.ndarray | None = None) -> np.ndarray:
        """Give the number of the pass that answers each photo."""
        settled = [rung.settles(own, bias) for rung, own in zip(self.rungs, self.scores, strict=False)]
        return np.argmax([*settled, np.ones_like(self.scores[-1].familiarity, dtype=bool)], axis=0)

    def answer(self, bias: np.ndarray | None = None) -> Scores:
        numbers, (logs, familiarities) = self.answering(bias), zip(*self.scores, strict=True)
        return Scores(np.choose(numbers[..., None], logs), np.choose(numbers, familiarities))
