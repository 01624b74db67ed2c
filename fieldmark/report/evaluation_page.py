"""`evaluate --report`: one page that needs no other file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fieldmark.data.base.files import replacing
from fieldmark.data.classes.readable import readable_names
from fieldmark.data.photos.boxes import Region
from fieldmark.data.photos.decoding import load_picture
from fieldmark.report import charts
from fieldmark.report.class_maps import SIDE, class_maps
from fieldmark.report.pages import render
from fieldmark.vision.model import Model

_THUMBNAIL_PIXELS = 280
_SUSPECTS_SHOWN = 12
_SURE = 0.9


@dataclass(frozen=True)
class Outcomes:
    """A value for each evaluated photo."""

    photos: Sequence[Path | Region]
    labels: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray


def write_report(out: Path, figures: Mapping[str, Any], outcomes: Outcomes, model: Model) -> None:
    labels, predicted, confidence = outcomes.labels, outcomes.predicted, outcomes.confidence
    right, classes = labels == predicted, model.classes

    def surest(mask: np.ndarray, count: int) -> list[dict[str, Any]]:
        rows = np.flatnonzero(mask)[np.argsort(-confidence[mask], kind="stable")[:count]]
        return [
            {
                "picture": load_picture(outcomes.photos[row], longest=_THUMBNAIL_PIXELS),
                "file": Path(str(outcomes.photos[row])).name,
                "label": classes[labels[row]],
                "predicted": classes[predicted[row]],
                "confidence": confidence[row],
            }
            for row in rows.tolist()
        ]

    pairs = []
    for pair in figures["confused"]:
        own, other = classes.index(pair["class"]), classes.index(pair["taken_for"])
        photos = {
            "mistaken": surest((labels == own) & (predicted == other), 3),
            "genuine": surest(right & (labels == other), 2),
        }
        pairs.append(pair | photos)
    names = readable_names(classes)
    page = render(
        "report.html",
        figures=figures,
        training=model.training,
        curves=charts.training_curves(model.training.curves),
        names=names,
        reliability=charts.reliability(confidence, right),
        pairs=pairs,
        suspects=surest(~right & (confidence > _SURE), _SUSPECTS_SHOWN),
        maps=class_maps(model.embeddings, names),
        map_side=SIDE,
        photo_counts=model.photo_counts(),
    )
    with replacing(out) as file:
        file.write(page.encode(errors="replace"))
