"""The class spaces that come from the graph."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fieldmark.data.base.cache import Arrays
from fieldmark.data.classes.embeddings import Space
from fieldmark.data.classes.facts import Fact
from fieldmark.kg.fact_matrix import FactColumns
from fieldmark.kg.graph import CLASS_MARK, Graph, as_printed

SPACES = ("transr", "attributes", "categories")
_TRIPLES_TO_SEE = 1_500_000
_RIDGE = 0.02

Facts = Sequence[Sequence[Fact]]


class Fitted(NamedTuple):
    spaces: dict[str, Space]
    link_prediction: dict[str, Any] | None  # None where the graph has too few triples to spare.


def fit_spaces(graph: Graph, *, dim: int, epochs: int, seed: int, device: str, printed: bool = False) -> Fitted:
    """Give spaces with a row per class of `graph.facts`. With `epochs` at 0, the graph's size decides.

    Args:
        printed: give T-CNN's one space, in which a class is its entity as trained, and cannot be placed later.
    """
    graph = as_printed(graph) if printed else graph
    facts = list(graph.facts.values())
    placements, links = {}, None
    if graph.triples:
        entities, links = _transr_entities(graph, dim=dim, epochs=epochs, seed=seed, device=device)
        if printed:
            return Fitted({"transr": Space.of(entities * np.array([[bool(stated)] for stated in facts]))}, links)
        placements["transr"] = _regress(facts, entities)
    for name, graded in (("attributes", True), ("categories", False)):
        columns = FactColumns.of([[fact for fact in stated if fact.graded == graded] for stated in facts])
        if columns.statements:
            placements[name] = columns.to_arrays()
    return Fitted(place_classes(facts, placements), links)


def place_classes(facts: Facts, placements: Mapping[str, Arrays]) -> dict[str, Space]:
    """Place classes by their facts, whether the spaces were fitted with them or not."""
    spaces = {}
    for name, arrays in placements.items():
        columns = FactColumns.from_arrays(arrays)
        strengths, known = columns.strengths(facts)
        if name == "transr":
            vectors = arrays["centre"] + (strengths - columns.typical).astype(np.float64) @ arrays["effects"]
        else:
            vectors = np.sqrt(strengths)  # Evens out the noise of shares, which is larger for the larger ones.
        covered = known.sum(axis=1) > 0
        spaces[name] = Space((vectors * covered[:, None]).astype(np.float32), covered, arrays)
    return spaces


def _regress(facts: Facts, entities: np.ndarray) -> Arrays:
    """Find how each statement moves a class in TransR's space, by ridge regression on the trained vectors.

    A trained vector carries noise from its start and its batches. The fitted one is close to it but depends
    on the facts alone, so classes with the same facts tie, and a later class is placed as the others were.
    """
    columns = FactColumns.of(facts)
    offsets = (columns.strengths(facts)[0] - columns.typical).astype(np.float64)
    ridge = _RIDGE * np.square(offsets).sum(axis=1).mean() + 1e-9
    centre = entities.mean(axis=0)
    if len(offsets) < offsets.shape[1]:
        effects = offsets.T @ np.linalg.solve(offsets @ offsets.T + ridge * np.eye(len(offsets)), entities - centre)
    else:
        gram = offsets.T @ offsets + ridge * np.eye(offsets.shape[1])
        effects = np.linalg.solve(gram, offsets.T @ (entities - centre))
    return columns.to_arrays() | {"centre": centre, "effects": effects.astype(np.float32)}


def _transr_entities(
    graph: Graph, *, dim: int, epochs: int, seed: int, device: str
) -> tuple[np.ndarray, dict[str, Any] | None]:
    """Train TransR on all but a few triples. Give each class's entity vector, and how well those few are ranked."""
    # pykeen takes seconds to import, which a cached run or a class added later should not pay.
    if "PYKEEN_HOME" not in os.environ:  # It makes folders there on import, and we keep nothing in them.
        os.environ["PYKEEN_HOME"] = tempfile.mkdtemp(prefix="fieldmark-")
        atexit.register(shutil.rmtree, os.environ["PYKEEN_HOME"], ignore_errors=True)
    import torch
    from pykeen.triples import TriplesFactory

    from fieldmark.kg.transr.link_prediction import hold_out, link_prediction
    from fieldmark.kg.transr.training import fit_transr

    triples, classes = graph.triples, [CLASS_MARK + key for key in graph.facts]
    labels = sorted({*classes, *(end for triple in triples for end in (triple.head, triple.tail))})
    entity_ids = {label: number for number, label in enumerate(labels)}
    relation_ids = {label: number for number, label in enumerate(sorted({triple.relation for triple in triples}))}
    mapped = torch.tensor([(entity_ids[t.head], relation_ids[t.relation], entity_ids[t.tail]) for t in triples])
    strengths = torch.tensor([triple.strength for triple in triples])
    held = hold_out(mapped, strengths >= 0.5, seed)
    model = fit_transr(
        TriplesFactory(mapped, entity_to_id=entity_ids, relation_to_id=relation_ids),
        dim=dim,
        epochs=epochs or int(np.clip(_TRIPLES_TO_SEE // len(triples), 10, 100)),
        seed=seed,
        weights=strengths * ~held,
        device=device,
    )
    entities = model.tables()[0][[entity_ids[label] for label in classes]].detach().cpu().numpy()
    return entities, link_prediction(model, mapped[held], mapped) if held.any() else None
