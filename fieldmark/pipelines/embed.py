"""`embed`: labelled class or photo vectors, for other tools."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fieldmark.data.base.errors import InputError, choose_from, listing
from fieldmark.data.base.files import PathLike, check_output
from fieldmark.data.base.progress import log, track
from fieldmark.data.classes.embeddings import NAME_SPACE
from fieldmark.data.classes.vector_files import write_vectors
from fieldmark.data.model_folder import load_embeddings
from fieldmark.data.photos.decoding import Unreadable

if TYPE_CHECKING:
    from fieldmark.pipelines.shared.photo_inputs import Photos


@dataclass(frozen=True)
class Vectors:
    labels: list[str]  # Classes or photos.
    matrices: dict[str, np.ndarray]  # A row per label. A class that a space does not cover has NaN.
    unreadable: list[Unreadable]


def embed(
    source: PathLike,
    photos: "Photos | None" = None,
    *,
    out: PathLike | None = None,
    space: str | None = None,
    device: str | None = None,
) -> Vectors:
    """Give the classes' vectors or, with a model and photos, the photos'. `out` is a .csv or .npz file.

    A photo has the backbone's vector, named `features`, and its projection into each class space.
    """
    if out is not None:
        check_output(out, ".csv", ".npz")
    vectors = _of_classes(source, space) if photos is None else _of_photos(source, photos, space, device)
    if out is not None:
        write_vectors(Path(out), "class" if photos is None else "image", vectors.labels, vectors.matrices)
    return vectors


def _of_classes(source: PathLike, space: str | None) -> Vectors:
    embeddings = load_embeddings(source)
    if not embeddings.spaces:
        raise InputError(f"{source}: has no class spaces. Train it with --embeddings, or name photos to embed.")
    spaces = {space: embeddings.space(space)} if space else embeddings.spaces
    return Vectors(
        embeddings.classes, {n: np.where(s.covered[:, None], s.vectors, np.nan) for n, s in spaces.items()}, []
    )


def _of_photos(source: PathLike, photos: "Photos", space: str | None, device: str | None) -> Vectors:
    from fieldmark.pipelines.shared.classifier import load  # Class vectors need no torch.
    from fieldmark.pipelines.shared.photo_inputs import named_photos
    from fieldmark.vision.encoder.encoder import Encoded
    from fieldmark.vision.hardware import explaining_full_memory
    from fieldmark.vision.streams.projection_stream import ProjectionStream

    classifier = load(source, device=device)
    model, named = classifier.model, list(named_photos(photos, classifier.crop_to_box))
    projections, spaces = model.head.stream(ProjectionStream), ["features", *model.embeddings.spaces]
    if space not in (None, *spaces):
        raise InputError(f"--space: the model has no '{space}'. {choose_from(str(space), spaces)}")
    found = model.runtime.extractor().features(photo.shown for photo in named)
    labels, unreadable, rows = [], [], defaultdict(list)
    for features, (name, *_) in zip(track(found, "Embedding", unit="photos", total=len(named)), named, strict=True):
        if isinstance(features, InputError):
            unreadable.append(Unreadable(name, str(features)))
            log.warning("%s", unreadable[-1])
            continue
        labels.append(name)
        with explaining_full_memory():
            encoded = Encoded.of(features, model.encoder.device)
            projected = projections.project(encoded.vectors) if projections else {}
        if encoded.image_text is not None:
            projected[NAME_SPACE] = encoded.image_text
        for label, vector in {"features": encoded.vectors, **projected}.items():
            if space in (None, label):
                rows[label].append(vector[0].cpu().numpy())
    if not labels:
        raise InputError(f"None of the photos could be read: {listing(unreadable, most=1)}")
    return Vectors(labels, {label: np.stack(vectors) for label, vectors in rows.items()}, unreadable)
