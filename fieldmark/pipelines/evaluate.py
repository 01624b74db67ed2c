"""`evaluate`: a model's accuracy on photos that it was not fitted on."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
import torch
from torch import Tensor

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.files import PathLike, check_output
from fieldmark.data.base.progress import log, track
from fieldmark.data.classes.class_lists import ClassList
from fieldmark.data.classes.names import Names, misspelt_pairs
from fieldmark.data.classes.ranks import hierarchy
from fieldmark.data.photos.datasets import read_dataset
from fieldmark.data.photos.decoding import Unreadable
from fieldmark.data.photos.nesting import ClassFolders
from fieldmark.data.photos.samples import Sample
from fieldmark.pipelines.observer.pooling import pooled
from fieldmark.pipelines.shared.classifier import Classifier, load
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.pipelines.shared.query_options import QueryOptions
from fieldmark.pipelines.shared.settings import QuerySettings
from fieldmark.vision import figures as basic
from fieldmark.vision import metrics
from fieldmark.vision.encoder.outputs import Scores, averaged
from fieldmark.vision.features.store import FeatureStore, ScratchStore
from fieldmark.vision.figures import OutsideFigures
from fieldmark.vision.hardware import explaining_full_memory
from fieldmark.vision.head.stream_scores import StreamScores
from fieldmark.vision.ladder import FULL, IMAGE_TEXT, Passes
from fieldmark.vision.model import Model

_OUTSIDE = -1
_PHOTOS_AT_ONCE = 128
Columns = dict[str, np.ndarray]  # A value per photo, under each name.


class AnswerFigures(TypedDict):
    images: float  # The share of all photos.
    right: float  # Among those.


class PooledFigures(TypedDict):
    groups: int  # A photo that is in none counts as one.
    top1: float


class Evaluation(basic.Evaluation):
    answers: dict[str, AnswerFigures]  # Of `query`'s `answer`: at `any` rank, and then at each.
    ladder: NotRequired[dict[str, float]]  # The share of photos that each pass answers, if the model has several.
    pooled: NotRequired[PooledFigures]  # If some photos share a group.


@explaining_full_memory()
def evaluate(
    model: PathLike,
    data: PathLike,
    *,
    among: ClassList | None = None,
    prior: PathLike | None = None,
    report: PathLike | None = None,
    names: PathLike | None = None,
    device: str | None = None,
    settings: QuerySettings | None = None,
) -> Evaluation:
    """Measure a model on the data's test split, else its validation split, else all of it.

    Figures are in percent. `Evaluation` defines each key.

    Args:
        report: an HTML file in which to draw them too.
    """
    page = None if report is None else check_output(report, ".html")
    classifier = load(model, device=device, settings=settings)
    matcher = classifier.names(names)
    options = classifier.options(among=among, prior=prior, names=names)
    split, samples = read_dataset(data, matcher, ClassFolders(known=classifier.classes, may_ask=False)).for_evaluation()
    if not samples:
        raise InputError(f"{data}: holds no photos. Put each class's photos in a folder named after it.")
    models, known = classifier.models, set().union(*(model.fitted_photos for model in classifier.models))
    samples = _respelt(samples, classifier.classes, matcher, where=data)
    found = LabelledPhotos.read(samples, crop_to_box=classifier.crop_to_box)
    photos = found.without(known)
    fitted = [sample.path for sample, content in zip(found.samples, found.digests, strict=True) if content in known]
    if fitted and not photos.samples:
        raise InputError(
            f"{data}: the model was fitted on all {len(fitted)} of these photos, so they cannot measure it. "
            "Pass other photos, or go by the held-out accuracy that `train` printed."
        )
    if fitted:
        log.warning(
            "Left out %d photos that the model was fitted on, with labels or without: %s",
            len(fitted),
            listing(fitted, most=3),
        )

    shared = {s.site for s, content in zip(found.samples, found.digests, strict=True) if content in known} - {""}
    if shared := shared & {sample.site for sample in photos.samples}:
        log.warning("The model learned from other photos of %s, so expect less at new sites.", listing(sorted(shared)))

    number_of = {name: number for number, name in enumerate(classifier.classes) if options.allowed[number]}
    with ExitStack() as stack:
        # Every member fails on the same photos, so only the first one's list of them is kept.
        views = [photos, *(replace(photos, unreadable=[]) for _ in models[1:])]
        opened = [stack.enter_context(view.features(model.runtime)) for view, model in zip(views, models, strict=True)]
        rows, stores = opened[0][1], []
        for member, (store, _) in zip(models, opened, strict=True):
            small, every = member.small_extractor, range(len(photos.samples))
            stores.append(_Stores(store, stack.enter_context(photos.features_by(small, every)) if small else None))
        labels = np.array([number_of.get(photos.samples[row].label, _OUTSIDE) for row in rows])
        if (labels == _OUTSIDE).all():
            raise InputError(f"{data}: has no photos left of the classes that the model may name. Check --among.")
        pool = _Pool([photos.samples[row] for row in rows], options)
        columns = _columns(classifier, options, stores, torch.tensor(rows), labels, pool)
    inside = {name: values[columns["label"] != _OUTSIDE] for name, values in columns.items()}
    outside = {name: values[columns["label"] == _OUTSIDE] for name, values in columns.items()}
    figures = _figures(inside, classifier, split, len(fitted), photos.unreadable)
    if len(leaders := np.flatnonzero(inside["pooled"] >= 0)) < len(inside["label"]):
        is_right = inside["pooled"][leaders] == inside["label"][leaders]
        figures["pooled"] = {"groups": len(leaders), "top1": metrics.percent(is_right)}
    if strangers := {photos.samples[row].label for row in rows} - set(number_of):
        figures["outside"] = _outside_figures(inside, outside, strangers)
    if page:
        from fieldmark.report.evaluation_page import Outcomes, write_report  # matplotlib is slow to import.

        shown = [photos.shown[row] for row, label in zip(rows, labels, strict=True) if label != _OUTSIDE]
        write_report(
            page, figures, Outcomes(shown, inside["label"], inside["predicted"], inside["confidence"]), models[0]
        )
    return figures


def _respelt(samples: Sequence[Sample], classes: Sequence[str], names: Names, *, where: object) -> list[Sample]:
    labels = sorted({sample.label for sample in samples})
    matches = names.match(labels, classes)
    strangers = [label for label in labels if label not in matches]
    misspelt = [label for label, _ in misspelt_pairs(strangers, set(classes) - set(matches.values()))]
    names.resolve(misspelt if matches else strangers, classes, where=where)
    return [replace(sample, label=matches.get(sample.label, sample.label)) for sample in samples]


class _Stores(NamedTuple):
    """One model's features of the photos."""

    full: FeatureStore
    small: ScratchStore | None


class _Pool:
    """Keeps the scores of a group's photos until its last has come."""

    def __init__(self, samples: Sequence[Sample], options: QueryOptions) -> None:
        self._keys = [(sample.label, sample.group or row) for row, sample in enumerate(samples)]
        self._sizes, self._options = Counter(self._keys), options
        self._waiting: dict[object, list[Scores]] = defaultdict(list)

    def add(self, row: int, scores: Scores) -> int:
        """Give the group's leading class if this photo is its last, and otherwise −1."""
        self._waiting[key := self._keys[row]].append(scores)
        if len(self._waiting[key]) < self._sizes[key]:
            return -1
        return int(self._options.judge(pooled(self._waiting.pop(key)))[0].argmax())


def _columns(
    classifier: Classifier,
    options: QueryOptions,
    stores: Sequence[_Stores],
    rows: Tensor,
    labels: np.ndarray,
    pool: _Pool,
) -> Columns:
    """Reduce each photo to a few numbers, so that memory does not grow as photos times classes."""
    counts = np.array(list(classifier.photo_counts.values()))
    unseen = (counts == 0) & np.isin(np.arange(len(counts)), labels)
    ranks = {rank: classifier.grouping(rank)[1] for rank in hierarchy(classifier.embeddings)}
    parts = defaultdict(list)
    for start in track(range(0, len(rows), _PHOTOS_AT_ONCE), "Scoring", unit="batches"):
        batch, truth = rows[start : start + _PHOTOS_AT_ONCE], labels[start : start + _PHOTOS_AT_ONCE]
        members = [_run(model, store, batch) for model, store in zip(classifier.models, stores, strict=True)]
        scores = averaged([passes.answer(options.bias) for passes, _ in members])
        probabilities, unknown = options.judge(scores)
        # As `query` would answer with only those classes as --among.
        only_unseen = np.where(unseen, options.bias, -np.inf)
        of_unseen = averaged([passes.answer(only_unseen if unseen.any() else None) for passes, _ in members])
        columns = {
            "label": truth,
            "predicted": probabilities.argmax(axis=1),
            "confidence": probabilities.max(axis=1),
            "top5": (np.argsort(-probabilities, axis=1, kind="stable")[:, :5] == truth[:, None]).any(axis=1),
            "zero_shot": _is_right(of_unseen.log_probabilities + only_unseen, truth),
            "unknown": unknown,
            "familiarity": scores.familiarity,
        }
        if (first := members[0][0]).rungs:
            columns["pass"] = first.answering(options.bias)
        each = list(map(Scores, *scores))
        columns["pooled"] = np.array([pool.add(row, own) for row, own in enumerate(each, start)])
        said = map(options.choose, probabilities, scores.familiarity, unknown)
        outcomes = [
            (choice.level.rank, choice.level.members[label] == choice.group) if choice else ("", False)
            for choice, label in zip(said, truth, strict=True)
        ]
        columns["answer_rank"], columns["answer_right"] = map(np.array, zip(*outcomes, strict=True))
        for number, (_, streams) in enumerate(members, start=1):
            prefix = f"stream/{number}:" if len(members) > 1 else "stream/"
            for name, alone in streams.items():
                columns[prefix + name] = _is_right(np.where(options.allowed, alone, -np.inf), truth)
        for rank, groups in ranks.items():
            totals = np.array([np.bincount(groups, row) for row in probabilities])
            columns[f"rank/{rank}"] = totals.argmax(axis=1) == groups[truth]
        for name, values in columns.items():
            parts[name].append(values)
    return {name: np.concatenate(values) for name, values in parts.items()}


def _run(model: Model, stores: _Stores, rows: Tensor) -> tuple[Passes, Columns]:
    """Give a model's scores, and each stream's own in the last pass, which are −∞ for a class that it cannot score."""
    found, batches = [], []
    for encoded in stores.full.batches(rows, device := model.encoder.device):
        own, rows = rows.tensor_split([len(encoded.vectors)])
        last, streams = model.score(encoded)
        found.append(model.passes(last, encoded, stores.small.take(own, device) if stores.small else None).scores)
        batches.append(streams)
    scores = [Scores(*map(np.concatenate, zip(*each, strict=True))) for each in zip(*found, strict=True)]
    alone = StreamScores.joined(batches).alone()
    return Passes(model.rungs, scores), {name: each.numpy() for name, each in alone.items()}


def _is_right(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return (scores.argmax(axis=1) == labels) & (scores.max(axis=1) > -np.inf)


def _figures(
    columns: Columns, classifier: Classifier, split: str, fitted: int, unreadable: Sequence[Unreadable]
) -> Evaluation:
    labels, predicted, confidence = columns["label"], columns["predicted"], columns["confidence"]
    right = labels == predicted
    counts = np.array(list(classifier.photo_counts.values()))
    classes = metrics.per_class(labels, predicted, classifier.classes, counts)

    def under(prefix: str) -> dict[str, float]:
        return {k.removeprefix(prefix): metrics.percent(v) for k, v in columns.items() if k.startswith(prefix)}

    figures: Evaluation = {
        "split": split,
        "images": len(labels),
        "top1": metrics.percent(right),
        "top5": metrics.percent(columns["top5"]),
        "mean_per_class": metrics.mean_per_class(labels, right),
        "macro_f1": round(float(np.mean([row["f1"] for row in classes])), 2),
        "ece": metrics.calibration_error(confidence, right),
        "unknown": metrics.percent(columns["unknown"]),
        "streams": under("stream/"),
        "ranks": under("rank/"),
        "answers": _answer_figures(columns["answer_rank"], columns["answer_right"]),
        "by_training_photos": metrics.by_training_photos(labels, right, confidence, columns["unknown"], counts),
        "confused": metrics.confused_pairs(labels, predicted, classifier.classes),
        "classes": classes,
        "left_out_as_fitted": fitted,
        "unreadable": [{"image": photo.image, "error": photo.error} for photo in unreadable],
    }
    if "pass" in columns:
        model = classifier.models[0]
        names = [*(rung.name for rung in model.rungs), IMAGE_TEXT if model.head.image_text else FULL]
        figures["ladder"] = {name: metrics.percent(columns["pass"] == number) for number, name in enumerate(names)}
    is_unseen = counts[labels] == 0
    if is_unseen.any():
        unseen = metrics.mean_per_class(labels[is_unseen], right[is_unseen])
        seen = None if is_unseen.all() else metrics.mean_per_class(labels[~is_unseen], right[~is_unseen])
        harmonic = None if seen is None else round(2 * seen * unseen / max(seen + unseen, 1e-9), 2)
        zero_shot = metrics.mean_per_class(labels[is_unseen], columns["zero_shot"][is_unseen])
        figures.update({"zero_shot": zero_shot, "seen": seen, "unseen": unseen, "harmonic": harmonic})
    return figures


def _answer_figures(ranks: np.ndarray, right: np.ndarray) -> dict[str, AnswerFigures]:
    masks = {"any": ranks != ""} | {rank: ranks == rank for rank, _ in Counter(ranks.tolist()).most_common() if rank}
    return {r: {"images": metrics.percent(m), "right": metrics.percent(right[m])} for r, m in masks.items() if m.any()}


def _outside_figures(inside: Columns, outside: Columns, classes: set[str]) -> OutsideFigures:
    return {
        "classes": sorted(classes),
        "images": len(outside["label"]),
        "unknown": metrics.percent(outside["unknown"]),
        "auroc": metrics.auroc(inside["familiarity"], outside["familiarity"]),
        "auroc_of_top_probability": metrics.auroc(inside["confidence"], outside["confidence"]),
    }
