"""`evaluate`: a model's accuracy on photos that it was not fitted on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fieldmark.data.class_lists import ClassList
from fieldmark.data.datasets import Sample, read_dataset
from fieldmark.data.errors import InputError, listing
from fieldmark.data.files import PathLike, check_output
from fieldmark.data.names import Names, misspelt_pairs
from fieldmark.data.progress import log, track
from fieldmark.data.ranks import hierarchy
from fieldmark.pipelines.labelled_photos import LabelledPhotos
from fieldmark.pipelines.query import Classifier, Question, load
from fieldmark.vision import metrics
from fieldmark.vision.encoder import Encoded

_OUTSIDE = -1
Columns = dict[str, np.ndarray]  # A value per photo, under each name.


def evaluate(
    model: PathLike,
    data: PathLike,
    *,
    among: ClassList | None = None,
    prior: PathLike | None = None,
    report: PathLike | None = None,
    names: PathLike | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Measure a model on the data's test split, else its validation split, else all of it.

    Figures are in percent. docs/commands.md defines each key.

    Args:
        report: an HTML file in which to draw them too.
    """
    page = None if report is None else check_output(report, ".html")
    classifier = load(model, device=device)
    matcher = classifier.names(names)
    question = classifier.question(among=among, prior=prior, names=names)
    split, samples = read_dataset(data, matcher).for_evaluation()
    if not samples:
        raise InputError(f"{data}: holds no photos. Put each class's photos in a folder named after it.")
    found = LabelledPhotos.read(_respelt(samples, classifier.classes, matcher, where=data))
    photos = found.without(classifier.model.fitted_photos)
    fitted = [s.path for s, d in zip(found.samples, found.digests, strict=True) if d in classifier.model.fitted_photos]
    if fitted and not photos.samples:
        raise InputError(
            f"{data}: the model was fitted on all {len(fitted)} of these photos, so they cannot measure it. "
            "Pass other photos, or go by the held-out accuracy that `train` printed."
        )
    if fitted:
        log.warning("Left out %d photos that the model was fitted on: %s", len(fitted), listing(fitted, most=3))

    number_of = {name: number for number, name in enumerate(classifier.classes) if question.allowed[number]}
    encoder = classifier.model.encoder
    with photos.features(encoder, classifier.model.record["recipe"]["precision"]) as (store, rows):
        labels = torch.tensor([number_of.get(photos.samples[row].label, _OUTSIDE) for row in rows])
        if (labels == _OUTSIDE).all():
            raise InputError(f"{data}: has no photos left of the classes that the model may name. Check --among.")
        unseen = classifier.model.head.prototypes.counts.cpu() == 0
        unseen &= torch.isin(torch.arange(len(unseen)), labels)
        ranks = {rank: classifier.grouping(rank)[1] for rank in hierarchy(classifier.model.embeddings)}
        parts = defaultdict(list)
        for batch in track(torch.arange(len(rows)).split(128), "Scoring", unit="batches"):
            encoded = store.take(torch.tensor(rows)[batch], encoder.mean.device)
            for name, values in _score(classifier, question, encoded, labels[batch], unseen, ranks).items():
                parts[name].append(values.numpy())
    columns = {name: np.concatenate(values) for name, values in parts.items()}
    inside = {name: values[columns["label"] != _OUTSIDE] for name, values in columns.items()}
    outside = {name: values[columns["label"] == _OUTSIDE] for name, values in columns.items()}
    figures = {
        "split": split,
        **_figures(inside, classifier),
        **_outside_figures(inside, outside, {photos.samples[row].label for row in rows} - set(number_of)),
        "left_out_as_fitted": len(fitted),
        "unreadable": [asdict(photo) for photo in photos.unreadable],
    }
    if page:
        from fieldmark.report.evaluation_page import Outcomes, write_report  # matplotlib is slow to import.

        paths = [photos.samples[row].path for row, label in zip(rows, labels, strict=True) if label != _OUTSIDE]
        write_report(
            page, figures, Outcomes(paths, inside["label"], inside["predicted"], inside["confidence"]), classifier.model
        )
    return figures


def _respelt(samples: Sequence[Sample], classes: Sequence[str], names: Names, *, where: object) -> list[Sample]:
    labels = sorted({sample.label for sample in samples})
    matches = names.match(labels, classes)
    strangers = [label for label in labels if label not in matches]
    misspelt = [label for label, _ in misspelt_pairs(strangers, set(classes) - set(matches.values()))]
    names.resolve(misspelt if matches else strangers, classes, where=where)
    return [replace(sample, label=matches.get(sample.label, sample.label)) for sample in samples]


def _score(
    classifier: Classifier,
    question: Question,
    encoded: Encoded,
    labels: Tensor,
    unseen: Tensor,
    ranks: dict[str, Tensor],
) -> dict[str, Tensor]:
    """Reduce a batch to a few numbers a photo, so that memory does not grow as photos times classes."""
    head = classifier.model.head
    evidence = head.evidence(encoded)
    judgement = question.judge(*head.decide(evidence))
    probabilities = judgement.probabilities

    def is_right(scores: Tensor, among: Tensor) -> Tensor:
        among = among.cpu() & question.allowed
        return (scores.cpu().masked_fill(~among, -torch.inf).argmax(dim=1) == labels) & among[labels]

    columns = {
        "label": labels,
        "predicted": probabilities.argmax(dim=1),
        "confidence": probabilities.amax(dim=1),
        "top5": (probabilities.topk(min(5, len(unseen))).indices == labels[:, None]).any(dim=1),
        "zero_shot": is_right(probabilities, unseen),
        "unknown": judgement.unknown,
        "familiarity": judgement.familiarity,
        "stream/prototype": is_right(evidence.cosines, question.allowed),
    }
    for name, scores, reach in zip(head.refiner_names, evidence.refiners, evidence.reaches, strict=True):
        columns[f"stream/{name}"] = is_right(scores, reach)
    for rank, members in ranks.items():
        totals = torch.zeros_like(probabilities).index_add_(1, members, probabilities)
        columns[f"rank/{rank}"] = totals.argmax(dim=1) == members[labels]
    return columns


def _figures(columns: Columns, classifier: Classifier) -> dict[str, Any]:
    labels, predicted, confidence = columns["label"], columns["predicted"], columns["confidence"]
    right = labels == predicted
    counts = np.array(list(classifier.model.photo_counts().values()))
    classes = metrics.per_class(labels, predicted, classifier.classes, counts)

    def under(prefix: str) -> dict[str, float]:
        return {k.removeprefix(prefix): metrics.percent(v) for k, v in columns.items() if k.startswith(prefix)}

    figures: dict[str, Any] = {
        "images": len(labels),
        "top1": metrics.percent(right),
        "top5": metrics.percent(columns["top5"]),
        "mean_per_class": metrics.mean_per_class(labels, right),
        "macro_f1": round(float(np.mean([row["f1"] for row in classes])), 2),
        "ece": metrics.calibration_error(confidence, right),
        "unknown": metrics.percent(columns["unknown"]),
    }
    is_unseen = counts[labels] == 0
    if is_unseen.any():
        unseen = metrics.mean_per_class(labels[is_unseen], right[is_unseen])
        seen = None if is_unseen.all() else metrics.mean_per_class(labels[~is_unseen], right[~is_unseen])
        harmonic = None if seen is None else round(2 * seen * unseen / max(seen + unseen, 1e-9), 2)
        zero_shot = metrics.mean_per_class(labels[is_unseen], columns["zero_shot"][is_unseen])
        figures |= {"zero_shot": zero_shot, "seen": seen, "unseen": unseen, "harmonic": harmonic}
    return figures | {
        "streams": under("stream/"),
        "ranks": under("rank/"),
        "by_training_photos": metrics.by_training_photos(labels, right, confidence, columns["unknown"], counts),
        "confused": metrics.confused_pairs(labels, predicted, classifier.classes),
        "classes": classes,
    }


def _outside_figures(inside: Columns, outside: Columns, classes: set[str]) -> dict[str, Any]:
    """Describe the photos of classes that the model may not name, for which "unknown" is the right answer."""
    if not classes:
        return {}
    figures = {
        "classes": sorted(classes),
        "images": len(outside["label"]),
        "unknown": metrics.percent(outside["unknown"]),
        "auroc": metrics.auroc(inside["familiarity"], outside["familiarity"]),
        "auroc_of_top_probability": metrics.auroc(inside["confidence"], outside["confidence"]),
    }
    return {"outside": figures}
