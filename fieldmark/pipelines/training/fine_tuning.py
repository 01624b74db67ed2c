"""The part of `train` that only a fine-tuned recipe has: validation photos, boxes, and a run that can resume."""

from collections.abc import Sequence
from pathlib import Path

import torch

from fieldmark.data.base.cache import digest
from fieldmark.data.base.errors import InputError
from fieldmark.data.base.progress import log
from fieldmark.data.base.settings import flattened
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.photos.boxes import WHOLE, Box, Region
from fieldmark.data.photos.decoding import upright_size
from fieldmark.data.photos.samples import Sample
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.recipe import FREE_ON_RESUME, Recipe
from fieldmark.vision.training.augmentation import TrainingPhoto
from fieldmark.vision.training.head_builder import HeadBuilder


def split_for_tuning(builder: HeadBuilder, photos: LabelledPhotos, chosen: PhotoSet) -> tuple[PhotoSet, PhotoSet]:
    """Give the photos for training, and those for validation."""
    is_validation = torch.tensor([photos.samples[row].split == "val" for row in chosen.rows.tolist()])
    # A burst that reaches into the training split is no test, and nor is a class that has no training photos.
    is_test = ~torch.isin(chosen.bursts, chosen.bursts[~is_validation])
    training, validation = chosen[~is_validation], chosen[is_test & torch.isin(chosen.labels, chosen.labels[~is_test])]
    if not len(validation) and builder.recipe.calibration.held_out:
        return training.hold_out(builder.recipe.calibration.held_out, builder.generator)
    return training, validation


def training_photos(photos: LabelledPhotos, training: PhotoSet, recipe: Recipe) -> list[TrainingPhoto]:
    sources, is_localising = [TrainingPhoto(s.path) for s in photos.samples], recipe.encoder.localiser == "boxes"
    for row in training.rows.tolist():
        sample, shown = photos.samples[row], photos.shown[row]
        frame = _shares(shown) if isinstance(shown, Region) else None
        subject = _shares(sample.region) if is_localising and sample.region else None
        sources[row] = TrainingPhoto(sample.path, frame or WHOLE, subject)
    if is_localising and not any(source.subject for source in sources):
        log.warning("The data has no boxes, so the localiser learns from the classes alone.")
    return sources


def run_identity(builder: HeadBuilder, photos: LabelledPhotos, known: Embeddings) -> dict[str, object]:
    """Give all that a resumed run must share with the one that it carries on."""
    # The labels that `class_folders` gave are among the photos, and fine-tuning uses no image-text model.
    free = (*FREE_ON_RESUME, "class_folders", "language_model", "keep_language_model")
    return {key: value for key, value in flattened(builder.recipe).items() if key not in free} | {
        "backbone_weights": Path(builder.recipe.encoder.backbone_weights).name,
        "seed": builder.seed,
        "photos": digest(photos.contents, _labelling(photos.samples)),
        "embeddings": digest(known.classes, {name: space.vectors.tolist() for name, space in known.spaces.items()}),
    }


def _shares(region: Region) -> Box | None:
    try:
        return region.shares(*upright_size(region.photo))
    except InputError as error:
        log.warning("Left out the box of %s, which %s", region, error)
        return None


def _labelling(samples: Sequence[Sample]) -> list[object]:
    return [(sample.label, sample.split, sample.group, sample.region and sample.region.box) for sample in samples]
