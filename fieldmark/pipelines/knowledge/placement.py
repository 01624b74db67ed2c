"""Placing new classes in the spaces that a model was trained with."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fieldmark.data.base.cache import Arrays
from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.progress import log
from fieldmark.data.classes.embeddings import Embeddings, Space, pack, unpack
from fieldmark.data.classes.names import Names
from fieldmark.kg import spaces as graph_spaces
from fieldmark.pipelines.knowledge.knowledge import Knowledge
from fieldmark.text import spaces as text_spaces


def place_knowledge(embeddings: Embeddings, knowledge: Knowledge, names: Names) -> Embeddings:
    """Put the knowledge's classes in each space that does not cover them yet."""
    grown = embeddings.arranged({name: name for name in [*embeddings.classes, *knowledge.classes.values()]})
    key_of = {name: key for key, name in knowledge.classes.items()}
    spaces = dict(grown.spaces)
    for part in _placed_by_kind(knowledge, grown):
        if not part.spaces:
            log.warning("Left out some of the knowledge: the model was trained without any of its kind.")
        for name, new in part.arranged({name: key_of.get(name) for name in grown.classes}).spaces.items():
            old = spaces[name]
            vectors = np.where(old.covered[:, None], old.vectors, new.vectors)
            spaces[name] = replace(old, vectors=vectors, covered=old.covered | new.covered)
    placed = replace(grown, spaces=spaces)
    if lost := sorted(set(grown.classes) - set(embeddings.classes) - set(placed.described())):
        raise InputError(
            f"Cannot place {listing(lost)}: nothing in the knowledge is of a kind that the model has learned from. "
            "Use the columns or articles that its embeddings were built with, or add --photos."
        )
    stated = knowledge.facts_by_class({names.key(name): name for name in embeddings.classes})
    return replace(placed, facts=stated | grown.facts, descriptions=knowledge.descriptions() | grown.descriptions)


def _placed_by_kind(knowledge: Knowledge, model: Embeddings) -> Iterator[Embeddings]:
    def placements(kinds: Sequence[str]) -> dict[str, Arrays]:
        return {name: space.placement for name, space in model.spaces.items() if name in kinds and space.placement}

    if facts := knowledge.graph.facts:
        yield Embeddings(list(facts), graph_spaces.place_classes(list(facts.values()), placements(graph_spaces.SPACES)))
    if texts := knowledge.articles:
        yield Embeddings(list(texts), text_spaces.place_classes(list(texts.values()), placements(text_spaces.SPACES)))
    for name, own in knowledge.class_vectors.items():
        yield replace(own, spaces={name: _in_column_order(own.spaces[name], model.space(name), name)})


def _in_column_order(given: Space, trained: Space, name: str) -> Space:
    if given.vectors.shape[1] != (dim := trained.vectors.shape[1]):
        raise InputError(
            f"--class-vectors: the model's '{name}' has {dim} numbers a class, not {given.vectors.shape[1]}."
        )
    ours, theirs = (unpack(space.placement.get("columns", pack([]))) for space in (given, trained))
    if len(set(ours)) == dim and set(ours) == set(theirs):
        return replace(given, vectors=given.vectors[:, [ours.index(column) for column in theirs]])
    return given
