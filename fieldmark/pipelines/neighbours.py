"""`neighbours`: the classes nearest to one, in each space."""

from typing import TYPE_CHECKING, TypedDict

import numpy as np

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike
from fieldmark.data.classes.embeddings import Embeddings, unit_rows
from fieldmark.data.classes.names import Names
from fieldmark.data.model_folder import load_embeddings

if TYPE_CHECKING:
    from fieldmark.vision.model import Model

Neighbour = TypedDict("Neighbour", {"class": str, "similarity": float})


def neighbours(
    source: PathLike, name: str, *, space: str | None = None, top: int = 5, names: PathLike | None = None
) -> dict[str, list[Neighbour]]:
    """List a class's nearest classes by the cosine of their centred vectors, as the model compares them.

    Args:
        source: an embeddings file or a model.

    Returns:
        A list per space, which is empty where the space does not cover the class.
    """
    if top < 1:
        raise InputError(f"--top {top}: ask for 1 class or more.")
    embeddings = load_embeddings(source)
    if not embeddings.spaces:
        raise InputError(f"{source}: has no class spaces. Train it with --embeddings.")
    matcher = Names.read(names, embeddings.record)
    own = embeddings.classes.index(matcher.resolve([name], embeddings.classes, where=source)[0])
    return nearest_classes(embeddings, own, space=space, top=top)


def nearest_classes(
    embeddings: Embeddings, own: int, *, space: str | None = None, top: int = 5
) -> dict[str, list[Neighbour]]:
    found: dict[str, list[Neighbour]] = {}
    for label in [space] if space else embeddings.spaces:
        chosen = embeddings.space(label)
        found[label] = []
        if chosen.covered[own]:
            directions = chosen.directions()
            cosines = directions @ directions[own]
            rows = [row for row in np.argsort(-cosines, kind="stable") if chosen.covered[row] and row != own]
            found[label] = [
                {"class": embeddings.classes[row], "similarity": round(float(cosines[row]), 4)} for row in rows[:top]
            ]
    return found


def look_alikes(model: "Model", own: int, *, top: int = 5) -> list[str]:
    """List the classes whose photos a model expects to be most like one class's. With no photos, go by its spaces."""
    views = [model.head.prototypes.prototypes.cpu().numpy()]
    if not model.head.spec.classifier_classes and model.embeddings.spaces:
        views = [space.directions() for space in model.embeddings.spaces.values()]
    likeness = sum(directions @ directions[own] for directions in map(unit_rows, views))
    return [model.classes[row] for row in np.argsort(-np.asarray(likeness), kind="stable") if row != own][:top]
