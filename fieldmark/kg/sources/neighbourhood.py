"""The part of a large graph that lies around the classes, whether an endpoint or a dump holds it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from fieldmark.kg.sources.statements import PAGE_LINK, Statement

# Given entities and the most statements that one may have, gives the statements of each that has no more.
Describe = Callable[[Collection[str], float], Mapping[str, Sequence[Statement]]]

_MOST_FOLLOWED = 12


@dataclass(frozen=True)
class Traversal:
    depth: int = 2
    hub_size: int = 500
    only: tuple[str, ...] = ()  # Predicates, by their IRI or by its last part.
    skipped: tuple[str, ...] = ()

    def takes(self, statement: Statement) -> bool:
        names = {statement.predicate, statement.relation}
        is_chosen = not names & set(self.skipped) and (not self.only or bool(names & set(self.only)))
        return statement.is_name or (statement.is_fact and is_chosen and statement.kind != "foreign")


def neighbourhood(classes: Iterable[str], describe: Describe, traversal: Traversal) -> list[Statement]:
    """Follow links outwards from the classes' entities. Neither a hub nor a relation that fans out is followed."""
    kept: set[Statement] = set()
    level = set(classes)
    visited = set(level)
    for hop in range(traversal.depth):
        described = describe(sorted(level), traversal.hub_size if hop else float("inf")) if level else {}
        found = {each for statements in described.values() for each in statements if traversal.takes(each)}
        found = {each for each in found if not hop or each.relation != PAGE_LINK}
        kept |= found
        level = {each.value for each in _narrow(found) if each.kind == "entity"} - visited
        visited |= level
    return sorted(kept)


def informative(statements: Sequence[Statement]) -> list[Statement]:
    """Drop identifiers, captions and stray links: values that one entity alone has, and that lead nowhere."""
    uses, narrow = (
        Counter(value for _, value in {(each.subject, each.value) for each in statements}),
        _narrow(statements),
    )
    return [
        each
        for each in statements
        if uses[each.value] > 1 or each.is_name or each.kind == "number" or (each.kind == "entity" and each in narrow)
    ]


def _narrow(statements: Collection[Statement]) -> set[Statement]:
    fan_out = Counter((each.subject, each.predicate) for each in statements)
    return {s for s in statements if fan_out[s.subject, s.predicate] <= _MOST_FOLLOWED and s.relation != PAGE_LINK}
