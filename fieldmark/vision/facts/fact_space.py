"""The strength of every fact in every class, read from the spaces that have a column for each fact."""

from collections.abc import Mapping

import torch
from torch import Tensor

from fieldmark.data.classes.embeddings import unpack
from fieldmark.vision.streams.class_space import ClassSpace

MOST_FACTS = 1024
_SPACES = ("attributes", "categories")
# Between these strengths, some members of a class show a fact and some do not.
_HAS_FROM, _LACKS_UP_TO = 0.5, 0.2
_LEAST_DIFFERENCE = 0.1


class FactSpace:
    def __init__(self, spaces: Mapping[str, ClassSpace]) -> None:
        self.names: list[tuple[str, str]] = []  # Each column's relation and value.
        classes = max((len(space.covered) for space in spaces.values()), default=0)
        strengths, known = [torch.zeros(classes, 0)], [torch.zeros(classes, 0, dtype=torch.bool)]
        for space in (spaces[name].source for name in _SPACES if name in spaces):
            if "statements" in space.placement:  # The user's own vectors can have such a name too.
                for relation, entity, _ in unpack(space.placement["statements"]):
                    value = entity.removeprefix(f"{relation}::").replace("_", " ")
                    self.names.append((relation.removeprefix("has "), value))
                # Such a space holds square roots, and the typical strength where the knowledge does not say.
                own, typical = torch.tensor(space.vectors).square(), torch.tensor(space.placement["typical"])
                known.append(torch.tensor(space.covered)[:, None] & ~own.isclose(typical, rtol=1e-6))
                strengths.append(own.where(known[-1], typical))
        self.strengths, self.known = torch.cat(strengths, dim=1), torch.cat(known, dim=1)  # (C, columns) each

    @property
    def has(self) -> Tensor:
        return self.known & (self.strengths > _HAS_FROM - 1e-6)

    @property
    def lacks(self) -> Tensor:
        return self.known & (self.strengths < _LACKS_UP_TO + 1e-6)

    def telling_columns(self) -> Tensor:
        """Give the facts that set two classes or more apart from the rest. With one, it would only name that class."""
        if not self.names:
            return torch.zeros(0, dtype=torch.long)
        apart = self.known & ((self.strengths - self.strengths.median(dim=0).values).abs() > _LEAST_DIFFERENCE)
        spreads = self.strengths.std(dim=0, correction=0) * (apart.sum(dim=0) >= 2)
        return spreads.topk(min(MOST_FACTS, int(spreads.count_nonzero()))).indices.sort().values
