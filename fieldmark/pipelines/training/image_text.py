"""The part of `train` and of `add-classes` that turns the classes' names into one more space."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fieldmark.data.base.errors import InputError
from fieldmark.data.classes.embeddings import NAME_SPACE, Embeddings, pack, unpack
from fieldmark.pipelines.training.class_texts import VIEWS, ClassText, class_texts
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.image_text.kinds import RIVALS, common_kinds
from fieldmark.vision.image_text.name_space import Reading, fit_reading
from fieldmark.vision.image_text.prompts import photo_of
from fieldmark.vision.image_text.towers import Towers


def with_name_space(known: Embeddings, towers: Towers, labelled: tuple[Tensor, PhotoSet] | None) -> Embeddings:
    """Add the space of the classes' texts. Photos, with the vectors of their store, decide how those are read."""
    rivals = towers.embed(RIVALS)
    views = _views(class_texts(known, known.classes), towers, rivals, rivals[:0])
    reading = fit_reading(views, *labelled) if labelled else Reading.usual()
    space = reading.space(views, {"rivals": rivals.numpy(), "weights": pack(towers.fingerprint)})
    return replace(known, spaces=known.spaces | {NAME_SPACE: replace(space, origin=space.centre())})


def place_names(known: Embeddings, classes: Sequence[str], towers: Towers) -> Embeddings:
    """Give these classes of a model their vectors in its space of names."""
    space, rows = known.spaces[NAME_SPACE], [known.classes.index(name) for name in classes]
    if unpack(space.placement["weights"]) != towers.fingerprint:
        raise InputError(
            f"{towers.name}: is not the image-text model that this model was trained with. "
            "Pass that one as --set language_model=FOLDER."
        )
    rivals, others = torch.tensor(space.placement["rivals"]), torch.tensor(space.vectors[space.covered])
    vectors = space.vectors.copy()
    vectors[rows] = Reading.of(space).vectors(_views(class_texts(known, classes), towers, rivals, others)).numpy()
    placed = replace(space, vectors=vectors, covered=np.any(vectors != 0, axis=1))
    return replace(known, spaces=known.spaces | {NAME_SPACE: placed})


def _views(texts: Sequence[ClassText], towers: Towers, rivals: Tensor, others: Tensor) -> Tensor:
    """Give (C, views, E) vectors. A view that a class lacks is the mean of its others, or zero if it has none.

    Args:
        others: the vectors of the model's other classes, which help to show what kind of thing these are.
    """
    views, kind_of = torch.zeros(len(texts), len(VIEWS), rivals.shape[1]), {}
    if subjects := [text.subject for text in texts if text.subject]:
        kinds = common_kinds(torch.cat([towers.embed([*map(photo_of, subjects)]), others]), rivals)
        kind_of = dict(zip(subjects, kinds, strict=False))
    written = [text.views(kind_of.get(text.subject, "")) for text in texts]
    is_written = torch.tensor([[*map(bool, each)] for each in written])
    if is_written.any():
        views[is_written] = towers.embed([view for each in written for view in each if view])
    return torch.where(is_written[..., None], views, F.normalize(views.sum(dim=1, keepdim=True), dim=2))
