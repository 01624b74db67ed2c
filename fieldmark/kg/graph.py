"""Merging tables and triple files into one graph, in which a class is one entity."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from fieldmark.data.classes.facts import Fact, value_key
from fieldmark.kg.tables.columns import relation_name
from fieldmark.kg.triples import Triple

# Before a class's key, this keeps the class Orange apart from the colour. No text file holds it.
CLASS_MARK = "\0"
_INHERITANCE_DEPTH = 8
_MOST_PARENTS = 2


@dataclass(frozen=True)
class Graph:
    facts: dict[str, list[Fact]]  # By class key.
    background: list[Triple]  # Triples between other entities.

    @cached_property
    def triples(self) -> list[Triple]:
        """Every triple by the keys of its entities, in an order that does not depend on the files'."""
        stated = [
            Triple(CLASS_MARK + key, fact.relation, entity_of(fact), fact.strength)
            for key, facts in self.facts.items()
            for fact in facts
        ]
        others = [t._replace(head=value_key(t.head), tail=value_key(t.tail)) for t in self.background]
        return sorted({triple for triple in stated + others if triple.strength > 0})


def entity_of(fact: Fact) -> str:
    if fact.graded:
        return f"{fact.relation}::{fact.value}"
    return fact.value if fact.value.startswith(CLASS_MARK) else value_key(fact.value)


def as_printed(graph: Graph) -> Graph:
    """State attributes as T-CNN does: under one relation, and true or false. The threshold of a half is ours."""

    def printed(fact: Fact) -> Fact:
        return Fact("has property of", entity_of(fact)) if fact.graded else fact._replace(strength=1)

    facts = {key: [printed(fact) for fact in stated if fact.strength >= 0.5] for key, stated in graph.facts.items()}
    return Graph(facts, graph.background)


def merge(tables: Iterable[Mapping[str, Sequence[Fact]]], triples: Iterable[Triple]) -> Graph:
    """Join facts by class key with triples in which classes are already marked.

    A class also gets the facts that point at it, and those that it inherits, such as its genus's family.
    """
    facts: dict[str, list[Fact]] = defaultdict(list)
    for table in tables:
        for key, stated in table.items():
            facts[key] += stated
    background = []
    for head, label, tail, strength in triples:
        relation = relation_name(label)
        if head == tail:
            continue
        if head.startswith(CLASS_MARK):
            facts[head.removeprefix(CLASS_MARK)].append(Fact(relation, tail, strength))
        if tail.startswith(CLASS_MARK):
            facts[tail.removeprefix(CLASS_MARK)].append(Fact(f"{relation} of", head, strength))
        if not head.startswith(CLASS_MARK) and not tail.startswith(CLASS_MARK):
            background.append(Triple(head, relation, tail, strength))
    parents = _parents(background)
    merged = {key: _distinct(stated + _inherited(stated, parents)) for key, stated in sorted(facts.items())}
    return Graph({key: stated for key, stated in merged.items() if stated}, background)


def _parents(background: Sequence[Triple]) -> dict[str, list[Fact]]:
    """Index the links that lead upwards. A relation that fans out, as a page's links do, is not one."""
    distinct = sorted(set(background))
    fan_out = Counter((triple.head, triple.relation) for triple in distinct)
    parents = defaultdict(list)
    for head, relation, tail, strength in distinct:
        if fan_out[head, relation] <= _MOST_PARENTS and strength > 0:
            parents[value_key(head)].append(Fact(relation, tail, strength))
    return parents


def _inherited(stated: Sequence[Fact], parents: Mapping[str, list[Fact]]) -> list[Fact]:
    inherited: list[Fact] = []
    level = [fact for fact in stated if not fact.graded and fact.strength > 0] if parents else []
    visited = set(map(entity_of, level))
    for _ in range(_INHERITANCE_DEPTH):
        above = []
        for fact in level:
            for parent in parents.get(entity_of(fact), ()):
                if entity_of(parent) not in visited:
                    visited.add(entity_of(parent))
                    above.append(parent._replace(strength=fact.strength * parent.strength))
        inherited += above
        level = above
    return inherited


def _distinct(facts: Sequence[Fact]) -> list[Fact]:
    """Keep a fact that several sources state once, at the mean of their strengths and with each one's wording."""
    alike: dict[tuple[str, str], list[Fact]] = defaultdict(list)
    written: dict[str, set[str]] = defaultdict(set)
    for fact in facts:
        alike[fact.relation, entity_of(fact)].append(fact)
        if fact.as_written:
            written[fact.relation].add(fact.as_written)
    merged = (
        same[0] if len(same) == 1 else min(same)._replace(strength=sum(f.strength for f in same) / len(same))
        for _, same in sorted(alike.items())
    )
    return [f._replace(as_written=" or ".join(sorted(written[f.relation]))) if f.as_written else f for f in merged]
