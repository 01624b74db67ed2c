"""The class spaces that come from the graph."""

from collections.abc import Mapping, Sequence

import numpy as np

from fieldmark.data.cache import Arrays
from fieldmark.data.embeddings import Space
from fieldmark.data.facts import Fact
from fieldmark.kg.fact_matrix import FactColumns
from fieldmark.kg.graph import Graph

SPACES = ("transr", "attributes", "categories")
_SHARPNESS = 8.0
_TRIPLES_TO_SEE = 1_500_000

Facts = Sequence[Sequence[Fact]]


def fit_spaces(graph: Graph, *, dim: int, epochs: int, seed: int, device: str) -> dict[str, Space]:
    """Give spaces with a row per class of `graph.facts`. With `epochs` at 0, the graph's size decides."""
    facts = list(graph.facts.values())
    placements = {"transr": _transr_placement(graph, dim=dim, epochs=epochs, seed=seed, device=device)}
    for name, graded in (("attributes", True), ("categories", False)):
        placements[name] = FactColumns.of([[f for f in stated if f.graded == graded] for stated in facts]).to_arrays()
    return place_classes(facts, {name: arrays for name, arrays in placements.items() if len(arrays["typical"])})


def place_classes(facts: Facts, placements: Mapping[str, Arrays]) -> dict[str, Space]:
    """Place classes, whether the spaces were fitted with them or not."""
    spaces = {}
    for name, arrays in placements.items():
        columns = FactColumns.from_arrays(arrays)
        strengths, known = columns.strengths(facts)
        if name == "transr":
            spaces[name] = Space.of(_place_in_transr(strengths, known, columns, arrays), arrays)
        else:
            # The square root evens out the noise of shares, which is larger for the larger ones.
            covered = known.any(axis=1)
            spaces[name] = Space(np.sqrt(strengths) * covered[:, None], covered, arrays)
    return spaces


def _place_in_transr(strengths: np.ndarray, known: np.ndarray, columns: FactColumns, arrays: Arrays) -> np.ndarray:
    from fieldmark.kg.placement import place

    relations = columns.relation_numbers()
    starts = np.flatnonzero(np.diff(relations, prepend=-1))
    relation_is_known = np.logical_or.reduceat(known, starts, axis=1)[:, relations]
    return place(
        strengths * relation_is_known,
        points=arrays["points"],
        relations=relations,
        matrices=arrays["matrices"],
        sharpness=float(arrays["sharpness"][0]),
    )


def _transr_placement(graph: Graph, *, dim: int, epochs: int, seed: int, device: str) -> Arrays:
    # pykeen takes seconds to import, which a cached run or a class added later should not pay.
    import torch
    from pykeen.triples import TriplesFactory

    from fieldmark.kg.training import fit_transr
    from fieldmark.kg.transr import clamp_length

    triples = graph.triples()
    columns = FactColumns.of(list(graph.facts.values()))
    if not triples:
        return FactColumns.of([]).to_arrays()
    # A statement that is false of every class has no triple, but a later class may still make it.
    labels = {end for t in triples for end in (t.head, t.tail)} | {entity for _, entity, _ in columns.statements}
    placed_relations = sorted({relation for relation, _, _ in columns.statements})
    entity_ids = {label: number for number, label in enumerate(sorted(labels))}
    relation_ids = {label: n for n, label in enumerate(sorted({*placed_relations, *(t.relation for t in triples)}))}
    mapped = torch.tensor([(entity_ids[t.head], relation_ids[t.relation], entity_ids[t.tail]) for t in triples])
    model = fit_transr(
        TriplesFactory(mapped, entity_to_id=entity_ids, relation_to_id=relation_ids),
        dim=dim,
        epochs=epochs or int(np.clip(_TRIPLES_TO_SEE // len(triples), 10, 100)),
        seed=seed,
        weights=[triple.strength for triple in triples],
        sharpness=_SHARPNESS,
        device=device,
    )
    entities, translations, matrices = (table.detach().cpu() for table in model.tables())
    points = [
        clamp_length(entities[entity_ids[entity]] @ matrices[relation_ids[relation]])
        - translations[relation_ids[relation]]
        for relation, entity, _ in columns.statements
    ]
    return columns.to_arrays() | {
        "points": torch.stack(points).numpy(),
        "matrices": matrices[[relation_ids[relation] for relation in placed_relations]].numpy(),
        "sharpness": np.array([_SHARPNESS]),
    }
