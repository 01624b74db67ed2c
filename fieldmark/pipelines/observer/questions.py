"""The facts that would best settle a doubtful photo."""

import re
from collections.abc import Container
from functools import cached_property
from typing import TypedDict

import numpy as np

from fieldmark.data.classes.observable import names_something_observable
from fieldmark.pipelines.observer.guide import LONGEST_STATEMENT, Guide
from fieldmark.pipelines.observer.measurements import Measurement
from fieldmark.pipelines.observer.statements import floor_among, weights
from fieldmark.pipelines.observer.traits import Categories, Trait

MOST_QUESTIONS = 3
_MOST_OFFERED = 15
_MOST_VALUES = 300
_MOST_CANDIDATES = 30
_LEAST_GAIN = 0.001
_WORDS_IN_A_VALUE = 6
_SIZE = re.compile(r"length|width|height|depth|weight|mass|size|span|diameter|latitude|altitude|elevation|number|count")


class Question(TypedDict):
    fact: str
    values: list[str]  # Each is one that `given` takes.


def is_observable(trait: Trait) -> bool:
    if isinstance(trait, Measurement):  # A number with no unit is most often somebody's score.
        return bool(trait.unit or _SIZE.search(trait.name))
    choices = trait.choices
    is_plain = all(c.isprintable() and "://" not in c and len(c) <= LONGEST_STATEMENT for c in choices)
    return is_plain and 1 < len(choices) <= _MOST_VALUES and all(len(c.split()) <= _WORDS_IN_A_VALUE for c in choices)


class Questions:
    def __init__(self, guide: Guide) -> None:
        self._guide = guide

    @cached_property
    def _traits(self) -> list[Trait]:
        ends = {end for pair in self._guide.ranges.values() for end in pair}
        names = [n for n in self._guide.names if n not in ends and names_something_observable(n)]
        return list(filter(is_observable, self._guide.traits(names)))

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give each class's agreement with every choice, its chance of that answer, and where each trait's start."""
        parts = [np.stack([t.agreement(c) for c in t.choices], axis=1).astype(np.float32) for t in self._traits]
        odds = (weights(np.nan_to_num(part), floor_among(part.shape[1])) for part in parts)
        chances = [own / own.sum(axis=1, keepdims=True) for own in odds]
        return np.hstack(parts), np.hstack(chances), np.cumsum([0, *(part.shape[1] for part in parts)])

    def best(self, probabilities: np.ndarray, groups: np.ndarray, settled: Container[str]) -> list[Question]:
        """Rank the facts by how much the answer is expected to raise the probability of the true group.

        gain = Σ_answer p(answer) Σ_g p(g | answer)² − Σ_g p(g)²

        On held-out photos this corrects more of them than mutual information, which also prizes ruling out long shots.

        Args:
            groups: for each class, the number of what is to be told apart: itself, or its group at a rank.
        """
        if not self._traits:
            return []
        agreements, chances, starts = self._table
        rows = np.argsort(-probabilities, kind="stable")[:_MOST_CANDIDATES]
        rows = rows[probabilities[rows] > 0]
        shares = probabilities[rows] / probabilities[rows].sum()
        is_known = ~np.isnan(agreements[rows])
        # A class that lacks a fact is expected to answer as the others do, so it makes no question look good.
        usual = shares @ (chances[rows] * is_known) / np.maximum(shares @ is_known, 1e-300)
        joint = shares[:, None] * np.where(is_known, chances[rows], usual)
        membership = np.unique(groups[rows])[:, None] == groups[rows]
        # The same sum, as each group's variance over the answers.
        surprises = membership @ joint - np.outer(membership @ shares, usual)
        gains = np.add.reduceat((surprises**2).sum(axis=0) / np.maximum(usual, 1e-300), starts[:-1])
        order = [n for n in np.argsort(-gains, kind="stable") if self._traits[n].name not in settled]
        support = shares @ np.nan_to_num(agreements[rows])
        return [
            {"fact": self._traits[n].name, "values": _offered(self._traits[n], support[starts[n] : starts[n + 1]])}
            for n in order[:MOST_QUESTIONS]
            if gains[n] >= _LEAST_GAIN
        ]


def _offered(trait: Trait, support: np.ndarray) -> list[str]:
    """Offer months and sizes whole and in order, and other values with the likeliest first."""
    choices = trait.choices
    if type(trait) is not Categories:
        return list(choices)
    return [choices[n] for n in np.argsort(-support, kind="stable")[:_MOST_OFFERED]]
