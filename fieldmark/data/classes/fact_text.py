"""Facts in words: what a class is like, and what separates two classes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fieldmark.data.classes.facts import Fact, value_key

_LONG_FRACTION = re.compile(r"\d+\.\d{7,}")  # As a conversion of units leaves them.


class Difference(NamedTuple):
    relation: str
    own: str
    other: str


def describe(facts: Sequence[Fact]) -> dict[str, str]:
    """Give each relation's strongest values. The relations that are the most clear-cut come first."""
    described = []
    for relation, values in _by_relation(facts).items():
        ranked = sorted(values.values(), key=lambda fact: -fact.strength)
        strongest = [fact for fact in ranked if fact.strength >= ranked[0].strength / 2 > 0]
        if strongest:
            described.append((-ranked[0].strength, relation, ", ".join(dict.fromkeys(map(_in_words, strongest)))))
    return {relation: text for _, relation, text in sorted(described)}


def differences(own: Sequence[Fact], other: Sequence[Fact], *, most: int = 6) -> list[Difference]:
    """List the relations in which two classes differ most. One that is unknown for either is no difference."""
    found, theirs = [], _by_relation(other)
    for relation, ours in _by_relation(own).items():
        if relation in theirs:
            (our_lead, our_text), (their_lead, their_text) = (
                _lead(ours, theirs[relation]),
                _lead(theirs[relation], ours),
            )
            if our_lead + their_lead >= 0.3 and our_text != their_text:
                difference = Difference(relation, our_text or f"less {their_text}", their_text or f"less {our_text}")
                found.append((-(our_lead + their_lead), difference))
    return [difference for _, difference in sorted(found)[:most]]


def _lead(ours: dict[str, Fact], theirs: dict[str, Fact]) -> tuple[float, str]:
    """Find the value in which one class most exceeds the other."""
    leads = [
        (fact.strength - (theirs[key].strength if key in theirs else 0), fact)
        for key, fact in ours.items()
        if key in theirs or not fact.graded
    ]
    lead, fact = max(leads, default=(0, None), key=lambda pair: pair[0])
    return (lead, _in_words(fact)) if fact and lead > 0 else (0, "")


def _by_relation(facts: Sequence[Fact]) -> dict[str, dict[str, Fact]]:
    grouped: dict[str, dict[str, Fact]] = defaultdict(dict)
    for fact in facts:
        grouped[fact.relation.removeprefix("has ")][value_key(fact.value)] = fact
    return grouped


def _in_words(fact: Fact) -> str:
    if fact.as_written:
        return _LONG_FRACTION.sub(lambda number: f"{float(number[0]):.6g}", fact.as_written)
    value = fact.value.replace("_", " ")
    # A size's strength is only its share of the nearest typical size, which would read as a frequency.
    return value if fact.strength > 0.995 or value.startswith("about ") else f"{value} ({fact.strength:.0%})"
