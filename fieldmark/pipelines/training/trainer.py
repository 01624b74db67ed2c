"""From a plan and its photos' features to a model, with the image-text model or without."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch

from fieldmark.data.base.settings import override
from fieldmark.data.base.version import __version__
from fieldmark.data.classes.embeddings import NAME_SPACE, Embeddings
from fieldmark.data.classes.priors import log_prior
from fieldmark.data.model_folder import INT8_SMALL, TRAINING
from fieldmark.data.photos.samples import Sample
from fieldmark.data.photos.unlabelled import UNLABELLED
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.pipelines.training.class_texts import with_text
from fieldmark.pipelines.training.classes import check_pictured, usable_classes
from fieldmark.pipelines.training.fine_tuning import run_identity, split_for_tuning, training_photos
from fieldmark.pipelines.training.image_text import with_name_space
from fieldmark.pipelines.training.plan import Plan
from fieldmark.pipelines.training.report import PoolReport, TrainReport
from fieldmark.vision.explain.exemplars import training_exemplars
from fieldmark.vision.explain.field_marks import FieldMarks
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.features.pool import distinct, thinned
from fieldmark.vision.features.store import FeatureStore
from fieldmark.vision.head.head import Head
from fieldmark.vision.image_text.towers import Towers
from fieldmark.vision.model import POOLED, Model
from fieldmark.vision.record import Estimates, ImageTextEstimate, TrainingRecord
from fieldmark.vision.runtime.encoder_runtime import EncoderRuntime
from fieldmark.vision.streams.class_space import class_spaces
from fieldmark.vision.streams.filter_stream import FilterStream
from fieldmark.vision.training.calibration import Fit
from fieldmark.vision.training.distributed import ProcessGroup
from fieldmark.vision.training.fine_tune import Run, fine_tune
from fieldmark.vision.training.frozen import fit_head
from fieldmark.vision.training.head_builder import HeadBuilder
from fieldmark.vision.training.ladder_limits import fit_ladder, trial_photos
from fieldmark.vision.training.tune_blocks import tune_blocks
from fieldmark.vision.training.validation_folds import FoldScores


class Trained(NamedTuple):
    model: Model
    report: TrainReport
    folds: Sequence[FoldScores] = ()

    def having_tried(self, image_text: ImageTextEstimate) -> "Trained":
        return self._replace(report=replace(self.report, image_text=image_text))


@dataclass(frozen=True)
class Trainer:
    plan: Plan
    out: Path
    resume: bool
    processes: ProcessGroup
    runtime: EncoderRuntime
    photos: LabelledPhotos
    store: FeatureStore
    readable: list[int]  # The store's rows.

    def photo_counts(self) -> list[float]:
        """Count the bursts of every class that has photos, knowledge or a name in words."""
        known = self.plan.known
        usable = {*self.classes_without_names(), *with_text(known)}
        counts = self._photo_set(known.classes).counts(len(known.classes)).tolist()
        return [count for name, count in zip(known.classes, counts, strict=True) if name in usable]

    def classes_without_names(self) -> set[str]:
        """Give the classes that a model can know with no image-text model."""
        return {*self.plan.known.described(), *(self.photos.samples[row].label for row in self._fitted)}

    def with_ladder(self, trained: Trained) -> Trained:
        """Let cheap passes answer where they are sure, if held-out photos can show where that is."""
        model, report, folds = trained
        graphs, small = model.runtime.int8_graphs, None
        if not (self.plan.recipe.calibration.ladder and graphs and folds):
            return trained
        tried = trial_photos(folds[0], self.plan.seed)
        with ExitStack() as stack:
            if INT8_SMALL in graphs:
                extractor = model.runtime.small_extractor()
                small = stack.enter_context(self.photos.features_by(extractor, tried.rows.tolist()))
            ladder = fit_ladder(model.head, folds, tried, self.store, small)
        return Trained(replace(model, ladder=ladder), replace(report, ladder={r.name: r.share for r in ladder}))

    def fit(self, towers: Towers | None) -> Trained:
        plan, photos, store, recipe, runtime = self.plan, self.photos, self.store, self.plan.recipe, self.runtime
        samples = [photos.samples[row] for row in self._fitted]
        if plan.samples:
            check_pictured(samples)
        known = _model_embeddings(plan, samples, towers)
        classes, training, validation = known.classes, self._photo_set(known.classes), None
        pool = thinned(store, self._distinct, training, len(classes), plan.seed)
        if towers:
            vectors = photos.add_image_text(store, _with_tower(runtime, towers), [*self._rows, *pool.tolist()])
            known = with_name_space(known, towers, (vectors, training))
        kept = towers if recipe.encoder.keep_language_model else None
        spaces, device = class_spaces(known.spaces), self.processes.device
        builder = HeadBuilder(
            store, len(classes), spaces, recipe, plan.seed, device, pool if len(pool) else None, bool(kept)
        )
        if recipe.tunes_everything:
            training, validation = split_for_tuning(builder, photos, training)
        counts = dict(zip(classes, training.counts(len(classes)).long().tolist(), strict=True))
        prior = torch.from_numpy(log_prior(plan.prior, counts, plan.names))
        if not recipe.fine_tune:
            fit = fit_head(builder, training, prior)
        else:
            run = Run(self.out / TRAINING, run_identity(builder, photos, known), self.resume, self.processes)
            if validation is None:
                fit = tune_blocks(builder, training, prior, run)
            else:
                fit = fine_tune(builder, training_photos(photos, training, recipe), training, validation, prior, run)
        fitted = {photos.digests[row]: POOLED for row in self._unlabelled if len(fit.pooled)}
        fitted |= photos.fitted(self._fitted, classes)
        runtime = _with_tower(runtime, kept) if kept else runtime
        model = Model(runtime, fit.head, known, fitted, _record(plan, classes, fit, kept))
        if plan.keep_patches and (filters := fit.head.stream(FilterStream)):
            model.exemplars = training_exemplars(filters.banks[0], fit.head, store, training + fit.pooled, photos.shown)
        report = replace(
            _report(model, self.out),
            photos=len(training),
            cropped=sum(photos.shown[row] is photos.samples[row].region for row in training.rows.tolist()),
            validation_photos=None if validation is None else len(validation),
            encoded=store.encoded,
            unreadable=photos.unreadable,
            in_one_scene=[classes[number] for number in training.in_one_scene().nonzero()[:, 0].tolist()],
            pool=self._pool_report(classes, fit) if plan.pool else None,
        )
        return Trained(model, report, fit.folds)

    def _pool_report(self, classes: list[str], fit: Fit) -> PoolReport:
        learned = {name: n for name, n in zip(classes, fit.pooled.labels.bincount().tolist(), strict=False) if n}
        return PoolReport(len(self._unlabelled), len(self._unlabelled) - len(self._distinct), learned, fit.pool_gain)

    @cached_property
    def _unlabelled(self) -> list[int]:
        return [row for row in self.readable if self.photos.samples[row].split == UNLABELLED]

    @cached_property
    def _rows(self) -> list[int]:
        """The labelled photos that can be used."""
        return self.photos.without_conflicts([r for r in self.readable if self.photos.samples[r].split != UNLABELLED])

    @cached_property
    def _distinct(self) -> torch.Tensor:
        """The unlabelled photos that repeat no other photo."""
        labelled, contents = {self.photos.contents[row] for row in self._rows}, self.photos.contents
        once = {contents[row]: row for row in self._unlabelled if contents[row] not in labelled}
        rows, known = (torch.tensor(each, dtype=torch.long) for each in (sorted(once.values()), self._rows))
        return distinct(self.store, rows, known) if once and self.plan.recipe.data.bursts == "similarity" else rows

    @property
    def _fitted(self) -> list[int]:
        return [row for row in self._rows if self.photos.samples[row].split != "val"]

    def _photo_set(self, classes: list[str]) -> PhotoSet:
        usable, by_similarity = set(classes), self.plan.recipe.data.bursts == "similarity"
        rows = [row for row in self._rows if self.photos.samples[row].label in usable]
        return self.photos.photo_set(self.store, rows, classes, by_similarity=by_similarity)


def train_on_names(plan: Plan, out: Path, runtime: EncoderRuntime, towers: Towers) -> Trained:
    """Make a model that has no photos."""
    known = with_name_space(_model_embeddings(plan, [], towers), towers, None)
    rejects = bool(plan.recipe.calibration.unknown_rate)
    head = Head.of_names(runtime.encoder.width, class_spaces(known.spaces)[NAME_SPACE], rejects=rejects)
    head.set_prior(torch.from_numpy(log_prior(plan.prior, dict.fromkeys(known.classes, 0), plan.names)))
    record = _record(plan, known.classes, Fit(head, {}, Estimates()), towers)
    model = Model(_with_tower(runtime, towers), head, known, {}, record)
    return Trained(model, _report(model, out))


def _with_tower(runtime: EncoderRuntime, towers: Towers) -> EncoderRuntime:
    return replace(runtime, image_tower=towers.image_graph(runtime.encoder.spec.image_size))


def _model_embeddings(plan: Plan, samples: list[Sample], towers: Towers | None) -> Embeddings:
    """Keep the usable classes, and fix each space's centre for the model's life."""
    classes = usable_classes(plan.known, samples, always=with_text(plan.known) if towers else ())
    known = plan.known.arranged({name: name for name in sorted(classes)})
    known = known.centred_on({name: space.centre() for name, space in known.spaces.items()})
    return replace(known, record=known.record | {"aliases": dict(plan.names.aliases)})


def _record(plan: Plan, classes: list[str], fit: Fit, towers: Towers | None) -> TrainingRecord:
    # The model names no folder of the machine that trained it.
    weights = Path(plan.recipe.encoder.backbone_weights).name
    recipe = override(plan.recipe, {"backbone_weights": weights, "language_model": towers.name if towers else "off"})
    prior = str(plan.prior) if plan.prior in ("uniform", "train") else "table"
    pooled = {name: worth for name, worth in zip(classes, fit.pooled.counts().tolist(), strict=False) if worth}
    settings = recipe, plan.seed, plan.shots, plan.withheld, prior
    return TrainingRecord(__version__, *settings, fit.curves, fit.estimates, pooled=pooled)


def _report(model: Model, out: Path) -> TrainReport:
    """Give what the model itself shows."""
    given = model.embeddings.without_space(NAME_SPACE)
    described, stream = set(given.described()), model.head.image_text
    return TrainReport(
        out=out,
        photo_counts=model.photo_counts(),
        without_knowledge=[name for name in model.classes if name not in described] if given.spaces else [],
        language_model=model.training.recipe.encoder.language_model if stream else None,
        doubted_names=[model.classes[number] for number in stream.doubted()] if stream else [],
        visible_facts=FieldMarks(model).listed(),
        **vars(model.training.estimates),
    )
