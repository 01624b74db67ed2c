"""The part of `train` that needs torch: from a plan that has been checked to a saved model."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from fieldmark import __version__
from fieldmark.data.base.errors import listing
from fieldmark.data.base.files import PathLike
from fieldmark.data.base.progress import log
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.names import Names
from fieldmark.data.classes.priors import log_prior
from fieldmark.data.photos.decoding import Unreadable
from fieldmark.data.photos.samples import Sample
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.pipelines.training.classes import model_classes
from fieldmark.pipelines.training.fine_tuning import tune
from fieldmark.vision.encoder.encoder import Encoder
from fieldmark.vision.explain.exemplars import training_exemplars
from fieldmark.vision.hardware import pick_device
from fieldmark.vision.model import EncoderRuntime, Model
from fieldmark.vision.recipe import Recipe
from fieldmark.vision.runtime.quantising import int8_graphs
from fieldmark.vision.training.distributed import joining
from fieldmark.vision.training.frozen import Estimate, SpaceReport, fit_head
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
    notes: dict[str, Any]  # For the model's record.


@dataclass(frozen=True)
class TrainReport:
    out: Path
    photo_counts: dict[str, int]  # For every class of the model. A burst counts as one.
    photos: int
    validation_photos: int | None  # None unless the backbone was fine-tuned.
    encoded: int  # The photos that the cache did not hold.
    unreadable: list[Unreadable]
    without_knowledge: list[str]
    held_out: Estimate | None
    zero_shot: Estimate | None
    spaces: dict[str, SpaceReport]


def run_training(plan: Plan, out: Path, *, device: str | None, resume: bool) -> TrainReport:
    chosen, known, prior, seed = plan.recipe, plan.known, plan.prior, plan.seed
    with joining(pick_device(device), chosen) as processes:
        encoder = Encoder.pretrained(chosen, seed=seed)
        graphs = int8_graphs(encoder, chosen)
        runtime = EncoderRuntime(encoder.to(processes.device), chosen.precision, graphs)
        photos = LabelledPhotos.read(plan.samples, cropped=chosen.crop_to_box == "yes")
        with photos.features(runtime.without_merging(), live=chosen.fine_tune) as (store, readable):
            rows = photos.without_conflicts(readable)
            fitted = [row for row in rows if photos.samples[row].split != "val"]
            classes = model_classes(known, [photos.samples[row] for row in fitted])
            usable = set(classes)
            if left_out := [name for name in plan.known.classes if name not in usable]:
                log.warning("Left out classes that have neither photos nor knowledge: %s", listing(left_out, most=50))
            known = known.arranged({name: name for name in classes})
            rows = [row for row in rows if photos.samples[row].label in usable]
            photo_set = photos.photo_set(store, rows, classes, by_similarity=chosen.bursts == "similarity")
            builder, validation = HeadBuilder(store, len(classes), known.spaces, chosen, seed, processes.device), None
            if chosen.fine_tune:
                fit, photo_set, validation = tune(builder, photos, photo_set, known, out, processes, resume)
            else:
                fit = fit_head(builder, photo_set)
            wants_patches = plan.keep_patches and fit.head.reads_patches
            exemplars = training_exemplars(fit.head, store, photo_set, photos.shown) if wants_patches else None

    known = replace(known, record=known.record | {"aliases": dict(plan.names.aliases)})
    record = {
        "fieldmark": __version__,
        "recipe": asdict(replace(chosen, backbone_weights=Path(chosen.backbone_weights).name)),
        "seed": seed,
        **plan.notes,
        "prior": prior if prior in ("uniform", "train") else "table",
        "curves": fit.curves,
        "held_out": fit.held_out and asdict(fit.held_out),
        "zero_shot": fit.zero_shot and asdict(fit.zero_shot),
        "spaces": {name: asdict(report) for name, report in fit.spaces.items()},
    }
    model = Model(runtime, fit.head, known, {photos.digests[row] for row in fitted}, record, exemplars)
    fit.head.fusion.log_prior.copy_(torch.from_numpy(log_prior(prior, model.photo_counts(), plan.names)))
    if processes.leads:
        model.save(out)
    described = set(known.described())
    return TrainReport(
        out=out,
        photo_counts=model.photo_counts(),
        photos=len(photo_set),
        validation_photos=None if validation is None else len(validation),
        encoded=store.encoded,
        unreadable=photos.unreadable,
        without_knowledge=[name for name in classes if name not in described] if known.spaces else [],
        held_out=fit.held_out,
        zero_shot=fit.zero_shot,
        spaces=fit.spaces,
    )
