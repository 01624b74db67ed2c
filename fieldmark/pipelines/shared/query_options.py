"""What a caller asks of a model's scores, and the answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NotRequired, TypedDict

import numpy as np

from fieldmark.data.base.errors import InputError
from fieldmark.data.photos.boxes import Box
from fieldmark.pipelines.observer.questions import Question, Questions
from fieldmark.pipelines.observer.statements import Statement, reweighed
from fieldmark.pipelines.observer.verdict import Choice, Level, Verdict, narrowest_sure
from fieldmark.vision.encoder.outputs import Scores
from fieldmark.vision.sureness import DOUBTFUL, FAMILIAR, warily

# Under `among`, a photo is unknown when the classes left in hold less than this share of its probability.
LEAST_SHARE_AMONG = 0.02

Prediction = TypedDict("Prediction", {"class": str, "probability": float})


class Answer(TypedDict):
    """One photo's result: `error`, or else `predictions`, `unknown`, `familiarity`, `answer` and `ask`."""

    image: str
    box: NotRequired[list[float]]  # Left, top, right and bottom, for a row of a table that has one.
    group: NotRequired[str]  # Its burst or event, whose photos all get the same answer.
    predictions: NotRequired[list[Prediction]]
    unknown: NotRequired[bool]
    familiarity: NotRequired[float]
    answer: NotRequired[Verdict | None]  # The leading class if it is sure, else the narrowest group that is.
    ask: NotRequired[list[Question]]  # The facts that would best settle a doubtful photo.
    error: NotRequired[str]


@dataclass(frozen=True)
class QueryOptions:
    """What the caller knows beyond the photo, and wants to be told."""

    allowed: np.ndarray  # (C,) bool
    shift: np.ndarray  # (C,), from the model's log-prior to the caller's.
    top: int
    levels: Sequence[Level]  # The classes, or their groups at the rank that was asked for, and then wider groups.
    questions: Questions
    given: Sequence[Statement] = ()

    @property
    def bias(self) -> np.ndarray:
        """What the prior and the choice of classes add to each log-probability."""
        return np.where(self.allowed, self.shift, -np.inf)

    def judge(self, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
        """Give the probabilities, which are 0 for the classes left out, and whether the photo is unknown."""
        logs = scores.log_probabilities.astype(np.float64) + self.shift
        is_excluded = _softmax(logs)[..., self.allowed].sum(axis=-1) < LEAST_SHARE_AMONG
        probabilities = reweighed(_softmax(np.where(self.allowed, logs, -np.inf)), self.given)
        return probabilities, is_excluded | (scores.familiarity < 0)

    def choose(self, probabilities: np.ndarray, familiarity: np.ndarray, unknown: np.ndarray) -> Choice | None:
        """Give what is sure of one photo that has been judged."""
        return None if unknown else narrowest_sure(self.levels, probabilities, float(familiarity))

    def answer(self, name: str, scores: Scores | InputError, box: Box | None = None) -> Answer:
        photo = about(name, box)
        if isinstance(scores, InputError):
            return {**photo, "error": str(scores)}
        probabilities, unknown = self.judge(scores)
        _, groups, members = self.levels[0]
        totals = np.bincount(members, probabilities)
        possible = np.flatnonzero(np.bincount(members, self.allowed))
        best = possible[np.argsort(-totals[possible], kind="stable")[: self.top]].tolist()
        choice = self.choose(probabilities, scores.familiarity, unknown)
        # A poor photo of a known class is often just unknown, and is where an observer can help most.
        may_be_known = not unknown or -FAMILIAR < scores.familiarity < 0
        is_doubtful = may_be_known and totals.max() < warily(DOUBTFUL, float(scores.familiarity))
        settled = {statement.fact for statement in self.given}
        return {
            **photo,
            "predictions": [{"class": groups[g], "probability": float(f"{totals[g]:.6g}")} for g in best],
            "unknown": bool(unknown),
            "familiarity": round(float(scores.familiarity), 4),
            "answer": choice.verdict() if choice else None,
            "ask": self.questions.best(probabilities, members, settled) if is_doubtful else [],
        }


def about(name: str, box: Box | None, group: str | None = None) -> Answer:
    """Start an answer with what says which photo it is for."""
    photo: Answer = {"image": name}
    if box is not None:
        photo["box"] = list(box)
    if group is not None:
        photo["group"] = group
    return photo


def _softmax(logs: np.ndarray) -> np.ndarray:
    powers = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)
