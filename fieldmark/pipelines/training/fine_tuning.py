"""The part of `train` that only a fine-tuned recipe has: validation photos, boxes, and a run that can resume."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch

from fieldmark.data.base.cache import digest
from fieldmark.data.base.errors import InputError
from fieldmark.data.base.progress import log
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.model_folder import TRAINING
from fieldmark.data.photos.boxes import WHOLE, Box
from fieldmark.data.photos.decoding import upright_size
from fieldmark.data.photos.samples import Sample
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.recipe import FREE_ON_RESUME
from fieldmark.vision.training.augmentation import TrainingPhoto
from fieldmark.vision.training.distributed import ProcessGroup
from fieldmark.vision.training.fine_tune import Run, fine_tune
from fieldmark.vision.training.frozen import Fit
from fieldmark.vision.training.head_builder import HeadBuilder


def tune(
    builder: HeadBuilder,
    photos: LabelledPhotos,
    chosen: PhotoSet,
    known: Embeddings,
    out: Path,
    processes: ProcessGroup,
    resume: bool,
) -> tuple[Fit, PhotoSet, PhotoSet]:
    """Fine-tune on the chosen photos, and also give them as they were split, for training and for validation."""
    recipe = builder.recipe
    is_validation = torch.tensor([photos.samples[row].split == "val" for row in chosen.rows.tolist()])
    # A burst that reaches into the training split is no test, and nor is a class that has no training photos.
    is_test = ~torch.isin(chosen.bursts, chosen.bursts[~is_validation])
    training, validation = chosen[~is_validation], chosen[is_test & torch.isin(chosen.labels, chosen.labels[~is_test])]
    if not len(validation) and recipe.held_out:
        training, validation = training.hold_out(recipe.held_out, builder.generator)
    shots = [TrainingPhoto(sample.path) for sample in photos.samples]
    if photos.cropped or recipe.localiser == "boxes":
        for row in training.rows.tolist():
            box = _shares(photos.samples[row])
            frame = box if photos.cropped and box else WHOLE
            shots[row] = TrainingPhoto(shots[row].path, frame, box)
    if recipe.localiser == "boxes" and not any(shot.subject for shot in shots):
        log.warning("The data has no boxes, so the localiser learns from the classes alone.")
    identity = {key: value for key, value in asdict(recipe).items() if key not in FREE_ON_RESUME} | {
        "backbone_weights": Path(recipe.backbone_weights).name,
        "seed": builder.seed,
        "photos": digest(photos.contents, _labelling(photos.samples)),
        "embeddings": digest(known.classes, {name: space.vectors.tolist() for name, space in known.spaces.items()}),
    }
    fit = fine_tune(builder, shots, training, validation, Run(out / TRAINING, identity, resume, processes))
    return fit, training, validation


def _shares(sample: Sample) -> Box | None:
    try:
        return sample.region.shares(*upright_size(sample.path)) if sample.region else None
    except InputError as error:
        log.warning("Left out the box of %s, which %s", sample.path, error)
        return None


def _labelling(samples: Sequence[Sample]) -> list[object]:
    return [(sample.label, sample.split, sample.group, sample.region and sample.region.box) for sample in samples]
