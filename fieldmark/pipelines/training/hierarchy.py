"""The ranks that come with the photos, as facts and as one more space."""

from dataclasses import replace

import numpy as np

from fieldmark.data.base.cache import Arrays
from fieldmark.data.classes.embeddings import Embeddings, Space, unit_rows
from fieldmark.data.classes.facts import Fact
from fieldmark.data.classes.names import name_key
from fieldmark.data.classes.ranks import Ranks
from fieldmark.kg.fact_matrix import FactColumns

SPACE = "hierarchy"
_OWN_SIZE, _OWN_LENGTH = 256, 2  # Each of a class's groups has the length 1.


def with_hierarchy(embeddings: Embeddings, ranks: Ranks) -> Embeddings:
    """Add the ranks that the knowledge lacks. Their space needs no training: it has a column for each group."""
    stated = {fact.relation for facts in embeddings.facts.values() for fact in facts}
    useful = {rank: of for rank, of in ranks.items() if rank not in stated and 1 < len(set(of.values())) < len(of)}
    facts = _facts(embeddings, useful)
    if not any(facts):
        return embeddings
    space = _place(embeddings.classes, facts, FactColumns.of(facts).to_arrays())
    return replace(embeddings, spaces=embeddings.spaces | {SPACE: space}, facts=_joined(embeddings, facts))


def place_in_hierarchy(embeddings: Embeddings, ranks: Ranks) -> Embeddings:
    """Put added classes in the groups of a model's hierarchy, if it has one."""
    if (old := embeddings.spaces.get(SPACE)) is None:
        return embeddings
    learned = {statement[0] for statement in FactColumns.from_arrays(old.placement).statements}
    facts = _facts(embeddings, {rank: of for rank, of in ranks.items() if rank in learned})
    facts = [[] if is_placed else stated for is_placed, stated in zip(old.covered, facts, strict=True)]
    new = _place(embeddings.classes, facts, old.placement)
    space = replace(old, vectors=old.vectors + new.vectors, covered=old.covered | new.covered)
    return replace(embeddings, spaces=embeddings.spaces | {SPACE: space}, facts=_joined(embeddings, facts))


def _place(classes: list[str], facts: list[list[Fact]], placement: Arrays) -> Space:
    groups, known = FactColumns.from_arrays(placement).strengths(facts)
    # Classes of one group would share a vector, and the model would draw their prototypes together. So each gets
    # a part of its own: a random direction, as a column for each class would grow with the square of their number.
    own = [
        np.random.default_rng(list(name_key(name).encode(errors="replace"))).normal(size=_OWN_SIZE) for name in classes
    ]
    vectors = np.hstack([np.sqrt(groups), _OWN_LENGTH * unit_rows(np.array(own))])
    return Space.of(vectors * known.any(axis=1, keepdims=True), placement)


def _facts(embeddings: Embeddings, ranks: Ranks) -> list[list[Fact]]:
    return [[Fact(rank, of[name]) for rank, of in ranks.items() if name in of] for name in embeddings.classes]


def _joined(embeddings: Embeddings, facts: list[list[Fact]]) -> dict[str, list[Fact]]:
    pairs = zip(embeddings.classes, facts, strict=True)
    return embeddings.facts | {name: [*embeddings.facts.get(name, []), *more] for name, more in pairs if more}
