"""The part of `train` that needs torch: from a plan that has been checked to a saved model."""

from functools import partial
from pathlib import Path

import torch

from fieldmark.data.base.errors import for_caller
from fieldmark.data.base.progress import log
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.pipelines.training.plan import Plan
from fieldmark.pipelines.training.report import TrainReport
from fieldmark.pipelines.training.trainer import Trained, Trainer, train_on_names
from fieldmark.vision.encoder.encoder import Encoder
from fieldmark.vision.features.photo_set import ENOUGH_PHOTOS
from fieldmark.vision.hardware import explaining_full_memory, on_any_device, pick_device
from fieldmark.vision.image_text.towers import DEFAULT_MODEL, Towers, Unavailable
from fieldmark.vision.runtime.encoder_runtime import EncoderRuntime
from fieldmark.vision.runtime.quantising import int8_graphs
from fieldmark.vision.training.distributed import joining
from fieldmark.vision.training.fine_tune import memory_advice
from fieldmark.vision.training.frozen import EmptyPool

_POOR_ACCURACY = 85
_COST = "It makes a query two to three times as slow on a CPU, and the model 100 MB larger."
_OTHER_COST = "It runs on the CPU for every query, in full precision, and is saved in the model."


def run_training(plan: Plan, out: Path, *, device: str | None, resume: bool) -> TrainReport:
    if not plan.recipe.fine_tune:
        return on_any_device(device, partial(_run, plan, out, resume))
    # Fine-tuning could take a CPU days, so a full GPU stops it.
    with explaining_full_memory(memory_advice(plan.recipe)):
        return _run(plan, out, resume, pick_device(device))


def _run(plan: Plan, out: Path, resume: bool, device: torch.device) -> TrainReport:
    recipe, setting = plan.recipe, plan.recipe.encoder.language_model
    # One that cannot be had should cost no wait.
    towers = Towers.find(setting) if setting not in ("auto", "off") or not plan.samples else None
    if towers and recipe.encoder.keep_language_model:
        log.info(
            "Using the image-text model %s. %s", towers.name, _COST if towers.name == DEFAULT_MODEL else _OTHER_COST
        )
    with joining(device, recipe) as processes:
        encoder = Encoder.pretrained(recipe, seed=plan.seed)
        graphs = int8_graphs(encoder, recipe)
        runtime = EncoderRuntime(
            encoder.to(processes.device), recipe.encoder.precision, graphs, tuned_blocks=recipe.tuned_blocks
        )
        if towers and not (plan.samples or plan.pool):
            model, report, _ = train_on_names(plan, out, runtime, towers)
        else:
            photos = LabelledPhotos.read([*plan.samples, *plan.pool], crop_to_box=recipe.data.crop_to_box)
            with photos.features(runtime.for_fitting(), live=recipe.tunes_everything) as (store, readable):
                trainer = Trainer(plan, out, resume, processes, runtime, photos, store, readable)
                model, report, _ = trainer.with_ladder(_with_photos(trainer, towers))
    if processes.is_main:
        model.save(out)
    return report


def _with_photos(trainer: Trainer, towers: Towers | None) -> Trained:
    plan = trainer.plan
    try:
        return _where_it_pays(trainer) if plan.chooses_image_text and not towers else trainer.fit(towers)
    except EmptyPool as error:
        if not (towers and plan.recipe.encoder.keep_language_model):
            raise
        log.warning("%s The model is made from the names alone.", error)
        return train_on_names(plan, trainer.out, trainer.runtime, towers)


def _where_it_pays(trainer: Trainer) -> Trained:
    """Try the image-text model if the small encoder may need it, and keep it if it helps."""
    plain, rare = None, sum(count < ENOUGH_PHOTOS for count in trainer.photo_counts())
    reason = f"{rare} of the classes {'has' if rare == 1 else 'have'} few photos or none"
    if not rare:
        plain = trainer.fit(None)
        if not plain.report.held_out or plain.report.held_out.accuracy >= _POOR_ACCURACY:
            return plain
        reason = f"the small encoder names only {plain.report.held_out.accuracy:.0f}% of the held-out photos"
    log.info(
        "Trying the image-text model %s, because %s. %s To do without it, pass %s.",
        *(DEFAULT_MODEL, reason, _COST, for_caller("--set language_model=off")),
    )
    try:
        tried = trainer.fit(Towers.find(DEFAULT_MODEL))
    except Unavailable as error:
        log.warning("%s Training goes on without it.", error)
        return plain or trainer.fit(None)
    found = tried.report.image_text
    if not found or found.helps or set(tried.model.classes) != trainer.classes_without_names():
        return tried
    return (plain or trainer.fit(None)).having_tried(found)
