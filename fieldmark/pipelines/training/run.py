"""The part of `train` that needs torch: from a plan that has been checked to a saved model."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from fieldmark.data.base.files import PathLike
from fieldmark.data.base.settings import override
from fieldmark.data.base.version import __version__
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.names import Names
from fieldmark.data.classes.priors import log_prior
from fieldmark.data.model_folder import TRAINING
from fieldmark.data.photos.samples import Sample
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.pipelines.training.classes import check_pictured, usable_classes
from fieldmark.pipelines.training.fine_tuning import run_identity, split_for_tuning, training_photos
from fieldmark.pipelines.training.report import TrainReport
from fieldmark.vision.encoder.encoder import Encoder
from fieldmark.vision.explain.exemplars import training_exemplars
from fieldmark.vision.hardware import explaining_full_memory, on_any_device, pick_device
from fieldmark.vision.model import Model
from fieldmark.vision.recipe import Recipe
from fieldmark.vision.record import TrainingRecord
from fieldmark.vision.runtime.encoder_runtime import EncoderRuntime
from fieldmark.vision.runtime.quantising import int8_graphs
from fieldmark.vision.streams.class_space import class_spaces
from fieldmark.vision.streams.filter_stream import FilterStream
from fieldmark.vision.training.calibration import Fit
from fieldmark.vision.training.distributed import joining
from fieldmark.vision.training.fine_tune import Run, fine_tune, memory_advice
from fieldmark.vision.training.frozen import fit_head
from fieldmark.vision.training.head_builder import HeadBuilder


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    samples: list[Sample]
    known: Embeddings
    names: Names
    prior: PathLike
    keep_patches: bool
    seed: int
    shots: int | None
    withheld: list[str]


def run_training(plan: Plan, out: Path, *, device: str | None, resume: bool) -> TrainReport:
    if not plan.recipe.fine_tune:
        return on_any_device(device, partial(_run, plan, out, resume))
    # Fine-tuning could take a CPU days, so a full GPU stops it.
    with explaining_full_memory(memory_advice(plan.recipe)):
        return _run(plan, out, resume, pick_device(device))


def _run(plan: Plan, out: Path, resume: bool, device: torch.device) -> TrainReport:
    recipe, validation = plan.recipe, None
    with joining(device, recipe) as processes:
        encoder = Encoder.pretrained(recipe, seed=plan.seed)
        graphs = int8_graphs(encoder, recipe)
        runtime = EncoderRuntime(encoder.to(processes.device), recipe.encoder.precision, graphs)
        photos = LabelledPhotos.read(plan.samples, crop_to_box=recipe.data.crop_to_box)
        with photos.features(runtime.for_fitting(), live=recipe.fine_tune) as (store, readable):
            rows = photos.without_conflicts(readable)
            fitted = [row for row in rows if photos.samples[row].split != "val"]
            known = _model_embeddings(plan, [photos.samples[row] for row in fitted])
            classes, usable = known.classes, set(known.classes)
            rows = [row for row in rows if photos.samples[row].label in usable]
            training = photos.photo_set(store, rows, classes, by_similarity=recipe.data.bursts == "similarity")
            builder = HeadBuilder(store, len(classes), class_spaces(known.spaces), recipe, plan.seed, processes.device)
            if recipe.fine_tune:
                training, validation = split_for_tuning(builder, photos, training)
            counts = dict(zip(classes, training.counts(len(classes)).long().tolist(), strict=True))
            prior = torch.from_numpy(log_prior(plan.prior, counts, plan.names))
            if validation is None:
                fit = fit_head(builder, training, prior)
            else:
                run = Run(out / TRAINING, run_identity(builder, photos, known), resume, processes)
                fit = fine_tune(builder, training_photos(photos, training, recipe), training, validation, prior, run)
            model = Model(runtime, fit.head, known, photos.fitted(fitted, classes), _record(plan, fit))
            if plan.keep_patches and (filters := fit.head.stream(FilterStream)):
                model.exemplars = training_exemplars(filters.banks[0], fit.head, store, training, photos.shown)
    if processes.is_main:
        model.save(out)
    described = set(known.described())
    return TrainReport(
        out=out,
        photo_counts=counts,
        photos=len(training),
        cropped=sum(photos.shown[row] is photos.samples[row].region for row in training.rows.tolist()),
        validation_photos=None if validation is None else len(validation),
        encoded=store.encoded,
        unreadable=photos.unreadable,
        without_knowledge=[name for name in classes if name not in described] if known.spaces else [],
        in_one_scene=[classes[number] for number in training.in_one_scene().nonzero()[:, 0].tolist()],
        **vars(fit.estimates),
    )


def _model_embeddings(plan: Plan, samples: list[Sample]) -> Embeddings:
    """Keep the usable classes, and fix each space's centre for the model's life."""
    check_pictured(samples)
    known = plan.known.arranged({name: name for name in sorted(usable_classes(plan.known, samples))})
    known = known.centred_on({name: space.centre() for name, space in known.spaces.items()})
    return replace(known, record=known.record | {"aliases": dict(plan.names.aliases)})


def _record(plan: Plan, fit: Fit) -> TrainingRecord:
    # The model names no folder of the machine that trained it.
    recipe = override(plan.recipe, {"backbone_weights": Path(plan.recipe.encoder.backbone_weights).name})
    prior = str(plan.prior) if plan.prior in ("uniform", "train") else "table"
    return TrainingRecord(__version__, recipe, plan.seed, plan.shots, plan.withheld, prior, fit.curves, fit.estimates)
