"""`add-classes`: a copy of a model with more classes, from knowledge, photos or both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.files import PathLike
from fieldmark.data.base.progress import log
from fieldmark.data.base.settings import override
from fieldmark.data.classes.embeddings import Embeddings, Space, pack, unpack
from fieldmark.data.classes.names import Names, misspelt_pairs, near_pairs, unmatched_error
from fieldmark.data.classes.priors import log_prior
from fieldmark.data.model_folder import check_model_output
from fieldmark.data.photos.datasets import Dataset, read_classes, read_dataset
from fieldmark.data.photos.decoding import Unreadable
from fieldmark.kg import spaces as graph_spaces
from fieldmark.kg.tables.columns import Column
from fieldmark.pipelines.knowledge.reading import Knowledge, Paths, as_paths, read_knowledge
from fieldmark.pipelines.knowledge.source_settings import Services, SourceSettings
from fieldmark.pipelines.query import load
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.text import spaces as text_spaces
from fieldmark.vision.model import Model
from fieldmark.vision.training.extend_head import grow_head


@dataclass(frozen=True)
class AddReport:
    out: Path
    classes: list[str]  # The new ones.
    photo_counts: dict[str, int]  # The photos added, to new classes and to old ones.
    spaces: dict[str, list[str]]  # The spaces in which each class was placed.
    unreadable: list[Unreadable]


def add_classes(
    model: PathLike,
    *,
    out: PathLike,
    photos: PathLike | None = None,
    attributes: Paths | None = None,
    triples: Paths | None = None,
    sparql: str | None = None,
    articles: PathLike | None = None,
    wikipedia: str | None = None,
    class_vectors: Mapping[str, PathLike] | None = None,
    classes: Paths | None = None,
    names: PathLike | None = None,
    device: str | None = None,
    settings: Mapping[str, object] | None = None,
) -> AddReport:
    """Save as `out` a model that also knows these classes. A class that it has already gains the photos.

    Args:
        photos: a folder of class folders.
        classes: the classes to take from the knowledge, if not all its rows and articles.
    """
    chosen, out = override(SourceSettings(), settings or {}), Path(out)
    services = Services.of(sparql, wikipedia, out, None)
    if out.resolve() == Path(model).resolve():
        raise InputError(f"{out}: is the model itself, which stays as it is. Choose another --out.")
    check_model_output(out)
    if not (photos or attributes or triples or articles or class_vectors or services):
        raise InputError("There is nothing to add. Pass --photos, or knowledge such as --attributes or --articles.")
    classifier = load(model, device=device)
    old, matcher = classifier.model, classifier.names(names)
    dataset = _read_photos(photos, old.classes, matcher)
    embeddings = old.embeddings.arranged({name: name for name in [*old.classes, *dataset.classes]})
    listed = [set(dataset.classes)]
    if attributes or triples or articles or class_vectors or services:
        names_no_classes = not (classes or attributes or articles or class_vectors)
        knowledge = read_knowledge(
            attributes=attributes,
            triples=triples,
            articles=articles,
            class_vectors=class_vectors or {},
            names=matcher,
            classes=dataset.classes if names_no_classes else read_classes(as_paths(classes), matcher),
            known_classes=embeddings.classes,
            known_columns=[Column(**c | {"knots": tuple(c["knots"])}) for c in embeddings.record.get("columns", [])],
            settings=chosen,
            services=services,
        )
        embeddings = _place(embeddings, knowledge, matcher)
        listed += [set(source.covered) for source in knowledge.sources]
    if chosen.unmatched == "stop":
        _check_leftovers(old.classes, dataset.classes, embeddings, listed)
    embeddings = replace(embeddings, record=embeddings.record | {"aliases": dict(matcher.aliases)})

    found = LabelledPhotos.read(dataset.for_training(), cropped=old.record["recipe"]["crop_to_box"] == "yes")
    new = _grow(old, embeddings, found.without(old.fitted_photos))
    before = old.photo_counts()
    report = AddReport(
        out=out,
        classes=new.classes[len(old.classes) :],
        photo_counts={
            name: n - before.get(name, 0) for name, n in new.photo_counts().items() if n > before.get(name, 0)
        },
        spaces=_newly_covered(old.embeddings, new.embeddings),
        unreadable=found.unreadable,
    )
    if not (report.classes or report.photo_counts or report.spaces):
        raise InputError(f"{model}: already has all of these classes and photos. To change its knowledge, train again.")
    _extend_prior(old, new)
    new.save(out)
    return report


def _read_photos(photos: PathLike | None, classes: Sequence[str], names: Names) -> Dataset:
    if photos is None:
        return Dataset(Path(), [], [])
    dataset = read_dataset(photos, names)
    matches = names.match(dataset.classes, classes)
    samples = [replace(sample, label=matches.get(sample.label, sample.label)) for sample in dataset.samples]
    return Dataset(dataset.path, [matches.get(name, name) for name in dataset.classes], samples)


def _place(embeddings: Embeddings, knowledge: Knowledge, names: Names) -> Embeddings:
    """Put the knowledge's classes in each space that does not cover them yet."""
    grown = embeddings.arranged({name: name for name in [*embeddings.classes, *knowledge.classes.values()]})

    def placements(kinds: Sequence[str]) -> dict[str, dict[str, np.ndarray]]:
        return {name: space.placement for name, space in grown.spaces.items() if name in kinds and space.placement}

    facts, articles = knowledge.graph.facts, knowledge.articles
    parts = []
    if facts:
        parts.append(
            Embeddings(list(facts), graph_spaces.place_classes(list(facts.values()), placements(graph_spaces.SPACES)))
        )
    if articles:
        parts.append(
            Embeddings(
                list(articles), text_spaces.place_classes(list(articles.values()), placements(text_spaces.SPACES))
            )
        )
    for name in knowledge.class_vectors:
        keys, space = knowledge.own_space(name)
        if space.vectors.shape[1] != (dim := grown.space(name).vectors.shape[1]):
            raise InputError(
                f"--class-vectors: the model's '{name}' has {dim} numbers a class, not {space.vectors.shape[1]}."
            )
        ours, theirs = knowledge.vector_columns[name], unpack(grown.space(name).placement.get("columns", pack([])))
        if len(set(ours)) == dim and set(ours) == set(theirs):
            space = replace(space, vectors=space.vectors[:, [ours.index(column) for column in theirs]])
        parts.append(Embeddings(keys, {name: space}))
    key_of = {name: key for key, name in knowledge.classes.items()}
    spaces = dict(grown.spaces)
    for part in parts:
        if not part.spaces:
            log.warning("Left out some of the knowledge: the model was trained without any of its kind.")
        for name, new in part.arranged({name: key_of.get(name) for name in grown.classes}).spaces.items():
            old = spaces[name]
            vectors = np.where(old.covered[:, None], old.vectors, new.vectors)
            spaces[name] = Space(vectors, old.covered | new.covered, old.placement)
    placed = replace(grown, spaces=spaces)
    if lost := sorted(set(grown.classes) - set(embeddings.classes) - set(placed.described())):
        raise InputError(
            f"Cannot place {listing(lost)}: nothing in the knowledge is of a kind that the model has learned from. "
            "Use the columns or articles that its embeddings were built with, or add --photos."
        )
    stated = knowledge.facts_by_class({names.key(name): name for name in embeddings.classes})
    return replace(placed, facts=stated | grown.facts)


def _check_leftovers(
    old: Sequence[str], pictured: Sequence[str], embeddings: Embeddings, listed: Sequence[set[str]]
) -> None:
    """Stop where one class may become two. Two names that one source lists are two classes."""
    new, described = embeddings.classes[len(old) :], set(embeddings.described())
    if pairs := misspelt_pairs(new, old, listed):
        raise unmatched_error("Some new classes nearly match classes that the model has.", pairs)
    only_photos = [name for name in new if name not in described]
    only_knowledge = [name for name in new if name not in pictured]
    if only_photos and only_knowledge:
        raise unmatched_error(
            "One class may be about to become two.\n"
            f"Only among the photos: {listing(only_photos)}\nOnly in the knowledge: {listing(only_knowledge)}",
            near_pairs(only_photos, only_knowledge, cutoff=0.6),
        )


def _grow(old: Model, embeddings: Embeddings, photos: LabelledPhotos) -> Model:
    recipe, added, fitted = old.record["recipe"], None, set(old.fitted_photos)
    usable = {*old.classes, *embeddings.described()}
    classes = [name for name in embeddings.classes if name in usable]
    if photos.samples:
        with photos.features(old.runtime.without_merging()) as (store, readable):
            rows = photos.without_conflicts(readable)
            usable |= {photos.samples[row].label for row in rows}
            classes = [name for name in embeddings.classes if name in usable]
            if rows:
                added = (
                    store.vectors,
                    photos.photo_set(store, rows, classes, by_similarity=recipe["bursts"] == "similarity"),
                )
            fitted |= {photos.digests[row] for row in rows}
    if left_out := [name for name in embeddings.classes if name not in usable]:
        log.warning("Left out classes that have neither photos nor knowledge: %s", listing(left_out, most=50))
    embeddings = embeddings.arranged({name: name for name in classes})
    head = grow_head(old.head, len(classes), embeddings.spaces, added)
    record = old.record | {"added": [*old.record.get("added", []), *classes[len(old.classes) :]]}
    return Model(old.runtime, head, embeddings, fitted, record, old.exemplars)


def _newly_covered(old: Embeddings, new: Embeddings) -> dict[str, list[str]]:
    before = old.arranged({name: name for name in new.classes})
    gained = {
        name: [label for label, space in new.spaces.items() if space.covered[row] > before.spaces[label].covered[row]]
        for row, name in enumerate(new.classes)
    }
    return {name: spaces for name, spaces in gained.items() if spaces}


def _extend_prior(old: Model, new: Model) -> None:
    prior = new.head.fusion.log_prior
    if old.record["prior"] == "table":  # It says nothing of the new classes, so they are of middling frequency.
        prior[len(old.classes) :] = prior[: len(old.classes)].median()
    else:
        prior.copy_(torch.from_numpy(log_prior(old.record["prior"], new.photo_counts(), Names())))
