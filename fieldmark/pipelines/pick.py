"""`pick`: the photos that are most worth labelling next."""

from collections.abc import Container

import torch

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike
from fieldmark.data.photos.unlabelled import unlabelled_samples
from fieldmark.pipelines.shared.classifier import load
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.pipelines.shared.query_options import Answer
from fieldmark.vision.features.pool import distinct
from fieldmark.vision.features.store import FeatureStore
from fieldmark.vision.hardware import explaining_full_memory
from fieldmark.vision.labelling.picking import most_worth_labelling


@explaining_full_memory()
def pick(
    model: PathLike, folder: PathLike, *, count: int = 50, top: int = 3, device: str | None = None
) -> list[Answer]:
    """Give `query`'s answers for the photos whose labels would teach the model most, in the order to label them.

    There is at most one from each burst, and none that the model already has a label for.
    """
    if count < 1:
        raise InputError(f"--count {count}: ask for 1 photo or more.")
    samples, classifier = unlabelled_samples(folder), load(model, device=device)
    trained, options = classifier.model, classifier.options(top=top)
    photos = LabelledPhotos.read(samples, crop_to_box=classifier.crop_to_box)
    with photos.features(trained.runtime.for_fitting()) as (store, readable):
        open_rows = still_unlabelled(photos, store, readable, trained.labelled_photos())
        rows = most_worth_labelling(trained.head, store, open_rows, count).tolist()
    if not rows:
        raise InputError(f"{folder}: the model already has labels for all of these photos, or for their bursts.")
    scores = classifier.scores(photos.shown[row] for row in rows)
    picked = [photos.samples[row] for row in rows]
    return [options.answer(str(s.path), own, s.region and s.region.box) for s, own in zip(picked, scores, strict=True)]


def still_unlabelled(
    photos: LabelledPhotos, store: FeatureStore, rows: list[int], labelled: Container[str]
) -> torch.Tensor:
    """Give one row of each burst in which no photo has a label. `labelled` holds the digests of those that have."""
    parts = ([row for row in rows if (photos.digests[row] in labelled) == has_label] for has_label in (False, True))
    return distinct(store, *(torch.tensor(part, dtype=torch.long) for part in parts))
