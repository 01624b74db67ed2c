"""`add-classes`: a copy of a model with more classes, from names, knowledge or photos."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import torch

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.files import PathLike
from fieldmark.data.base.progress import log
from fieldmark.data.base.settings import override
from fieldmark.data.classes.embeddings import NAME_SPACE, Embeddings
from fieldmark.data.classes.names import Names
from fieldmark.data.classes.names_review import NamesReview, other_names
from fieldmark.data.classes.priors import log_prior
from fieldmark.data.model_folder import check_model_output
from fieldmark.data.photos.datasets import Dataset, read_classes, read_dataset
from fieldmark.data.photos.decoding import Unreadable
from fieldmark.data.photos.nesting import ClassFolders
from fieldmark.pipelines.knowledge.name_checks import pair_leftovers
from fieldmark.pipelines.knowledge.options import KnowledgeOptions, Paths, SourceArguments, as_paths
from fieldmark.pipelines.knowledge.placement import place_knowledge
from fieldmark.pipelines.knowledge.reading import read_knowledge
from fieldmark.pipelines.knowledge.source_settings import SourceSettings
from fieldmark.pipelines.shared.classifier import load
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.pipelines.shared.settings import AddSettings
from fieldmark.pipelines.training.classes import usable_classes
from fieldmark.pipelines.training.hierarchy import place_in_hierarchy
from fieldmark.pipelines.training.image_text import place_names
from fieldmark.vision.hardware import explaining_full_memory
from fieldmark.vision.head.head import Head
from fieldmark.vision.head.novelty import tiers
from fieldmark.vision.image_text.towers import DEFAULT_MODEL, Towers
from fieldmark.vision.ladder import Rung
from fieldmark.vision.model import Model
from fieldmark.vision.streams.class_space import ClassSpace, class_spaces

_SUFFIX = re.compile(r"\.[A-Za-z]{2,4}")


@dataclass(frozen=True)
class AddRecipe(SourceSettings):
    language_model: str = "auto"  # Where to find the one that the model was trained with.


@dataclass(frozen=True)
class AddReport:
    out: Path
    classes: list[str]  # The new ones.
    photo_counts: dict[str, int]  # The photos added, to new classes and to old ones.
    spaces: dict[str, list[str]]  # The spaces in which each class was placed.
    already_fitted: dict[
        str, str | None
    ]  # Photos left out, each with the class that the model learned it as, if known.
    unreadable: list[Unreadable]


@explaining_full_memory()
def add_classes(
    model: PathLike,
    *,
    out: PathLike,
    photos: PathLike | None = None,
    classes: Paths | None = None,
    names: PathLike | None = None,
    device: str | None = None,
    settings: AddSettings | None = None,
    **sources: Unpack[SourceArguments],
) -> AddReport:
    """Save as `out` a model that also knows these classes. A class that it has already gains the photos.

    Args:
        photos: a folder of class folders.
        classes: names, or files that list them. With knowledge, only these are taken from its rows and articles.
    """
    chosen, out = override(AddRecipe(), settings or {}), Path(out)
    options = KnowledgeOptions(**sources, out=out, settings=chosen)
    if out.resolve() == Path(model).resolve():
        raise InputError(f"{out}: is the model itself, which stays as it is. Choose another --out.")
    check_model_output(out)
    if not (photos or classes or options.has_sources):
        raise InputError("There is nothing to add. Pass --photos, --classes, or knowledge such as --attributes.")
    classifier = load(model, device=device)
    old, matcher = classifier.model, classifier.names(names)
    _check_possible(old, model, has_photos=bool(photos), has_knowledge=options.has_sources)
    class_folders = ClassFolders(chosen.class_folders, old.classes)
    review, stop = NamesReview(matcher, out), chosen.unmatched == "stop"
    dataset = read_dataset(photos, matcher, class_folders) if photos else Dataset(Path(), [], [])
    wanted = _listed(classes, matcher, class_folders)
    spelling = _as_in_model([*dataset.classes, *wanted], old.embeddings, review)
    dataset, wanted = dataset.respelt(spelling), [spelling.get(name, name) for name in wanted]
    named = wanted if old.head.image_text else []
    embeddings = old.embeddings.arranged({name: name for name in [*old.classes, *dataset.classes, *named]})
    if options.has_sources:
        knowledge = read_knowledge(options, matcher, wanted, known=embeddings, fallback=dataset.classes, review=review)
        embeddings, review = place_knowledge(embeddings, knowledge, matcher), knowledge.review
        pair_leftovers(embeddings, old.classes, dataset.classes, review)
    review.conclude(stop=stop)
    review.tell()
    embeddings = place_in_hierarchy(embeddings, dataset.ranks)
    embeddings = replace(
        embeddings, record=embeddings.record | {"aliases": dict(review.learnt(embeddings.classes).aliases)}
    )
    if old.head.image_text:
        embeddings = _with_names(old, embeddings, dataset.classes, chosen.language_model)

    found = LabelledPhotos.read(dataset.for_training(), crop_to_box=classifier.crop_to_box)
    already_fitted = _already_fitted(old, found)
    new = _grow(old, embeddings, found.without(old.labelled_photos()))
    before = old.photo_counts()
    report = AddReport(
        out=out,
        classes=new.classes[len(old.classes) :],
        photo_counts={
            name: n - before.get(name, 0) for name, n in new.photo_counts().items() if n > before.get(name, 0)
        },
        spaces=_newly_covered(old.embeddings, new.embeddings),
        already_fitted=already_fitted,
        unreadable=found.unreadable,
    )
    if not (report.classes or report.photo_counts or report.spaces):
        raise InputError(f"{model}: already has all of these classes and photos. To change its knowledge, train again.")
    new.head.set_prior(_extended_prior(old, new))
    new.save(out)
    return report


def _check_possible(old: Model, path: PathLike, *, has_photos: bool, has_knowledge: bool) -> None:
    if has_photos and not old.head.spec.classifier_classes:
        raise InputError(
            f"{path}: was made from names alone, so its first photos need training. "
            f"Run: fieldmark train PHOTOS --embeddings {path} --out NEW"
        )
    if not (has_photos or has_knowledge or old.head.image_text):
        raise InputError(
            f"{path}: has no image-text model, so a name alone tells it nothing. Add --photos or knowledge, or train "
            "again with the new names as --classes."
        )


def _listed(classes: Paths | None, names: Names, class_folders: ClassFolders) -> list[str]:
    """Read files of classes. What is no file, and is not written as one, is itself a name."""
    given = as_paths(classes)
    bare = [path for path in given if not (path.exists() or len(path.parts) > 1 or _SUFFIX.fullmatch(path.suffix))]
    return [*read_classes([path for path in given if path not in bare], names, class_folders), *map(str, bare)]


def _with_names(old: Model, embeddings: Embeddings, pictured: Sequence[str], source: str) -> Embeddings:
    """Place the new classes' texts. Without the text tower, a class that has more than a name is still added."""
    new = embeddings.classes[len(old.classes) :]
    if not new or source == "off":
        return embeddings
    try:
        # A model may come from a stranger, so its record cannot choose what is downloaded or opened.
        if source == "auto" and (name := old.training.recipe.encoder.language_model) != DEFAULT_MODEL:
            raise InputError(f"The model was trained with {name}. Pass that as --set language_model=NAME or FOLDER.")
        towers = Towers.find(source)
    except InputError as error:
        if source != "auto" or set(new) - {*pictured, *embeddings.described()}:
            raise
        log.warning("%s The new classes' names are not used.", error)
        return embeddings
    placed = place_names(embeddings, new, towers)
    if not pictured and not set(new) & set(placed.described()):
        raise InputError(f"{listing(new)}: a class with no photos or knowledge needs a name in words. Rename it.")
    return placed


def _as_in_model(given: Sequence[str], model: Embeddings, review: NamesReview) -> dict[str, str]:
    """Give the model's spelling of those names that mean one of its classes."""
    distinct = {review.names.key(name): name for name in reversed(given)}
    found = review.pair("the model", dict.fromkeys(distinct.values(), ()), other_names(model, review.names))
    by_key = {review.names.key(name): own for own, name in found.items()}
    return {name: by_key[review.names.key(name)] for name in given if review.names.key(name) in by_key}


def _already_fitted(model: Model, photos: LabelledPhotos) -> dict[str, str | None]:
    """Name the photos that a model has learned from. It cannot unlearn one, so none of them moves to another class."""
    found: dict[str, str | None] = {}
    labelled = model.labelled_photos()
    for sample, content in zip(photos.samples, photos.digests, strict=True):
        if (number := labelled.get(content)) is not None:
            found[str(sample.path)] = learned = model.classes[number] if number >= 0 else None
            if learned != sample.label:
                log.warning(
                    "Left out %s: the model has learned it as %s. To make it count for %s, train again.",
                    *(sample.path, learned or "one of its classes", sample.label),
                )
    return found


def _grow(old: Model, embeddings: Embeddings, photos: LabelledPhotos) -> Model:
    with ExitStack() as stack:
        store, readable = (
            stack.enter_context(photos.features(old.runtime.for_fitting())) if photos.samples else (None, [])
        )
        rows, added = photos.without_conflicts(readable), None
        classes = usable_classes(embeddings, [photos.samples[row] for row in rows], always=old.classes)
        if store and rows:
            by_similarity = old.training.recipe.data.bursts == "similarity"
            photo_set = photos.photo_set(store, rows, classes, by_similarity=by_similarity)
            added = store, photo_set
    embeddings = embeddings.arranged({name: name for name in classes})
    if old.head.spec.classifier_classes:
        head = old.head.extended(len(classes), class_spaces(embeddings.spaces), added)
    else:
        rejects = bool(old.training.recipe.calibration.unknown_rate)
        head = Head.of_names(old.encoder.width, ClassSpace(embeddings.spaces[NAME_SPACE]), rejects=rejects)
    training = replace(old.training, added=[*old.training.added, *classes[len(old.classes) :]])
    fitted = old.fitted_photos | photos.fitted(rows, classes)
    return Model(old.runtime, head, embeddings, fitted, training, old.exemplars, ladder_after(old, head))


def ladder_after(old: Model, head: Head) -> list[Rung]:
    """Keep the ladder unless some class is scarcer than any that its limits were set for."""
    if old.ladder and tiers(head.prototypes.counts).min() < tiers(old.head.prototypes.counts).min():
        log.info("The new model looks at every photo in full, so it is slower. Train again to regain its speed.")
        return []
    return old.ladder


def _newly_covered(old: Embeddings, new: Embeddings) -> dict[str, list[str]]:
    before = old.arranged({name: name for name in new.classes})
    gained = {
        name: [label for label, space in new.spaces.items() if space.covered[row] > before.spaces[label].covered[row]]
        for row, name in enumerate(new.classes)
    }
    return {name: spaces for name, spaces in gained.items() if spaces}


def _extended_prior(old: Model, new: Model) -> torch.Tensor:
    if old.training.prior != "table":
        return torch.from_numpy(log_prior(old.training.prior, new.photo_counts(), Names()))
    known = (
        old.head.fusion.log_prior.cpu()
    )  # The table says nothing of the new classes, so they are of middling frequency.
    return torch.cat([known, known.median().expand(len(new.classes) - len(known))])
