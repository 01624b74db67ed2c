"""Which classes, spaces and photos `train` uses."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.progress import log
from fieldmark.data.base.settings import names_in, override
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.names import Names
from fieldmark.data.classes.names_review import NamesReview, other_names
from fieldmark.data.photos.datasets import Dataset
from fieldmark.data.photos.samples import Sample
from fieldmark.pipelines.training.class_texts import with_text
from fieldmark.vision.recipe import Recipe


def choose_spaces(embeddings: Embeddings, spaces: str | Sequence[str] | None, recipe: Recipe) -> Embeddings:
    """Keep the spaces that the user names, else those of the recipe that the embeddings have, else all."""
    if spaces and not embeddings.spaces:
        raise InputError("--spaces chooses among the spaces of --embeddings or of knowledge. Pass one of those too.")
    wanted = names_in(spaces or ()) or [name for name in recipe.head.spaces if name in embeddings.spaces]
    return replace(embeddings, spaces={name: embeddings.space(name) for name in wanted or embeddings.spaces})


def settle_cropping(samples: Sequence[Sample], recipe: Recipe) -> Recipe:
    """Give the recipe with the `crop_to_box` that the model keeps."""
    has_boxes, setting = any(sample.region for sample in samples), recipe.data.crop_to_box
    if setting == "yes" and not has_boxes:
        raise InputError("crop_to_box=yes, but the data has no boxes. Add the columns xmin, ymin, xmax and ymax.")
    # A localiser learns to find the box within the whole photo.
    is_localising = setting == "auto" and has_boxes and recipe.encoder.localiser == "boxes"
    return override(recipe, {"crop_to_box": "no"}) if is_localising else recipe


def join_classes(
    dataset: Dataset, known: Embeddings, review: NamesReview, further: Sequence[str] | None, *, keep_unmatched: bool
) -> tuple[Embeddings, Names]:
    """Give embeddings for every class, spelt as its photo folder is, and the names that now match them.

    Args:
        further: the classes without photos to keep, if not all that the embeddings have.
    """
    review.names.index(known.classes, where="the embeddings")
    pictured, described = dict.fromkeys(dataset.classes, ()), other_names(known, review.names)
    folders = review.pair("the embeddings", pictured, described, expected=pictured, insist=further is None)
    review.conclude(stop=not keep_unmatched)
    review.tell()
    kept = known.classes if further is None else review.names.resolve(further, known.classes, where="--classes")
    sources: dict[str, str | None] = dict.fromkeys(dataset.classes)
    sources |= {folder: name for name, folder in folders.items()} | {n: n for n in sorted(kept) if n not in folders}
    return known.arranged(sources), review.learnt(sources)


def choose_samples(dataset: Dataset, withheld: set[str], shots: int | None, seed: int) -> list[Sample]:
    samples = [sample for sample in dataset.for_training() if sample.label not in withheld]
    if shots is None:
        return samples
    groups: dict[str, dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        groups[sample.label][sample.group or str(sample.path)].append(sample)
    chosen = []
    for label, of_class in groups.items():
        # One shuffle per class, so that more shots add to the same photos.
        order = random.Random(f"{seed} {label}").sample(list(of_class.values()), len(of_class))
        chosen += [sample for group in order[:shots] for sample in group]
    return chosen


def check_pictured(samples: Sequence[Sample]) -> None:
    pictured = {sample.label for sample in samples}
    if len(pictured) < 2:
        raise InputError(
            f"Training needs photos of at least two classes, but found {listing(pictured) or 'none'}. "
            "Put them in DATA/class/ or DATA/train/class/, and check --unseen."
        )


def check_photoless(recipe: Recipe, *, has_classes: bool, has_pool: bool) -> None:
    if not has_classes:
        raise InputError("There is nothing to train on. Pass a folder of photos, or a list of names as --classes.")
    if (
        recipe.fine_tune
        or recipe.encoder.language_model == "off"
        or not (recipe.encoder.keep_language_model or has_pool)
    ):
        raise InputError("With no photos, only the image-text model can tell classes apart. Use the default settings.")


def check_named(known: Embeddings) -> None:
    """With no photos, a class can be known only by what is said of it."""
    if mute := sorted(set(known.classes) - set(with_text(known))):
        raise InputError(
            f"With no photos, every class needs a name in words, which {listing(mute)} lack. "
            "Rename them, or give their other names in a table as --names."
        )
    if len(known.classes) < 2:
        raise InputError(f"A model needs at least two classes, but found only {listing(known.classes)}.")


def usable_classes(known: Embeddings, samples: Sequence[Sample], *, always: Sequence[str] = ()) -> list[str]:
    """Keep the classes that have photos or knowledge, and name the others."""
    usable = {*always, *known.described(), *(sample.label for sample in samples)}
    if left_out := [name for name in known.classes if name not in usable]:
        log.warning("Left out classes that have neither photos nor knowledge: %s", listing(left_out, most=50))
    return [name for name in known.classes if name in usable]
