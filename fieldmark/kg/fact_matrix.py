"""Classes' facts as a matrix with a column per statement."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fieldmark.data.base.cache import Arrays
from fieldmark.data.classes.embeddings import pack, unpack
from fieldmark.data.classes.facts import Fact
from fieldmark.kg.graph import entity_of

MAX_STATEMENTS = 8192

Statement = tuple[str, str, bool]  # Relation, entity, and whether it is graded.


@dataclass(frozen=True)
class FactColumns:
    statements: list[Statement]
    typical: np.ndarray  # Each column's mean over the classes for which it is known.

    @classmethod
    def of(cls, facts: Sequence[Sequence[Fact]]) -> "FactColumns":
        uses = Counter(_statement(fact) for stated in facts for fact in stated)
        statements = sorted(sorted(uses, key=lambda statement: (-uses[statement], statement))[:MAX_STATEMENTS])
        strengths = cls(statements, np.zeros(0))._known(facts)
        return cls(statements, np.nanmean(strengths, axis=0) if statements else np.zeros(0, np.float32))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "FactColumns":
        return cls([tuple(statement) for statement in unpack(arrays["statements"])], arrays["typical"])

    def to_arrays(self) -> Arrays:
        return {"statements": pack(self.statements), "typical": self.typical}

    def strengths(self, facts: Sequence[Sequence[Fact]]) -> tuple[np.ndarray, np.ndarray]:
        """Give (classes, statements) strengths, typical where unknown, and a mask of those that are known."""
        strengths = self._known(facts)
        known = ~np.isnan(strengths)
        return np.where(known, strengths, self.typical), known

    def _known(self, facts: Sequence[Sequence[Fact]]) -> np.ndarray:
        column_of = {statement: column for column, statement in enumerate(self.statements)}
        # To name a class's family is to rule out the other families.
        alternatives: dict[str, list[int]] = {}
        for (relation, _, graded), column in column_of.items():
            if not graded:
                alternatives.setdefault(relation, []).append(column)
        strengths = np.full((len(facts), len(column_of)), np.nan, dtype=np.float32)
        for row, stated in zip(strengths, facts, strict=True):
            for relation in {fact.relation for fact in stated if not fact.graded}:
                row[alternatives.get(relation, [])] = 0
            for fact in stated:
                if (found := column_of.get(_statement(fact))) is not None:
                    row[found] = fact.strength
        return strengths


def _statement(fact: Fact) -> Statement:
    return fact.relation, entity_of(fact), fact.graded
