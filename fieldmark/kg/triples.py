"""Triples, and the names of their entities."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from fieldmark.data.classes.names import local_name, name_key


class Triple(NamedTuple):
    head: str
    relation: str
    tail: str
    strength: float = 1.0


@dataclass
class TripleFile:
    triples: list[Triple] = field(default_factory=list)
    labels: dict[str, list[str]] = field(default_factory=dict)  # An entity's names, the preferred one first.

    def entities(self) -> list[str]:
        return sorted({end for triple in self.triples for end in (triple.head, triple.tail)})

    def names_of(self, entity: str) -> list[str]:
        return [*self.labels.get(entity, []), local_name(entity)]

    def display_names(self) -> dict[str, str]:
        """Give each entity its short name, unless different IRIs would then become one entity."""
        short = {entity: self.names_of(entity)[0] for entity in self.entities()}
        uses = Counter(name_key(name) for entity, name in short.items() if name != entity)
        return {entity: entity if uses[name_key(name)] > 1 else name for entity, name in short.items()}
