"""Why a model scored a photo as it did, read off its own computation."""

import math
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fieldmark.data.classes.fact_text import Difference, describe, differences
from fieldmark.data.photos.boxes import Box, from_size
from fieldmark.data.photos.decoding import Photo, load_photo
from fieldmark.vision.encoder.encoder import Encoded
from fieldmark.vision.explain.exemplars import BOX_SIDE, box_around
from fieldmark.vision.explain.field_marks import FieldMarks, SeenFact
from fieldmark.vision.head.stream_scores import StreamScores
from fieldmark.vision.model import Model
from fieldmark.vision.streams.class_space import class_spaces
from fieldmark.vision.streams.stream import Responses

MARKS_SHOWN = 3
_WEAKEST_MARK = 0.3  # As a share of the strongest. Every filter peaks somewhere, if only on the background.
_CONTRIBUTORS_SHOWN = 4
_FACTS_SHOWN = 8


@dataclass(frozen=True)
class Mark:
    """A patch on which one of a class's filters fired."""

    box: Box
    response: float  # A cosine, unless the recipe has plain layers.
    exemplars: Sequence[np.ndarray]  # The training patches that the filter likes most, if the model keeps them.


@dataclass(frozen=True)
class Case:
    """The case for one class."""

    name: str
    probability: float
    photos: int
    shares: dict[str, float]  # Each stream's share of the lead over the average class. They sum to 1 in size.
    marks: list[Mark]
    heat: np.ndarray | None  # On the backbone's grid: how far its filters lead its rival's at each patch.
    facts: dict[str, str]
    borrowed: dict[str, float]  # With no photos: the seen classes that its prototype is mostly made of.
    seen: list[SeenFact] = field(default_factory=list)  # The most telling first.


@dataclass(frozen=True)
class Explanation:
    cases: list[Case]  # The leading class first.
    unknown: bool
    runner_up: str | None
    differences: list[Difference]  # Between the leading class and the runner-up.
    subject: Box | None = None  # Where the localiser finds it.

    def summary(self) -> dict[str, Any]:
        """Give all but the pictures, as JSON can hold it."""
        classes = [
            {
                "class": case.name,
                "probability": case.probability,
                "photos": case.photos,
                "shares": case.shares,
                "marks": [{"box": mark.box, "response": mark.response} for mark in case.marks],
                "facts": case.facts,
                "borrowed": case.borrowed,
                "seen": [each._asdict() for each in case.seen],
            }
            for case in self.cases
        ]
        differences = [difference._asdict() for difference in self.differences]
        verdict = {"unknown": self.unknown, "runner_up": self.runner_up, "subject": self.subject}
        return {"classes": classes, **verdict, "differences": differences}


class Explainer:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._field_marks = FieldMarks(model)

    def case(self, encoded: Encoded, scores: StreamScores, number: int, rival: int, probability: float) -> Case:
        model, name = self.model, self.model.classes[number]
        photos, parts = model.photo_counts()[name], model.head.fusion.contributions(scores, number)
        marks, heat = self._marks(encoded, number, rival, parts)
        borrowed = {}
        if not scores.counts[number] and model.head.spec.classifier_classes:
            weights, classes = self._contributing_classes[number].topk(min(_CONTRIBUTORS_SHOWN, len(model.classes)))
            borrowed = {
                model.classes[c]: w for w, c in zip(weights.tolist(), classes.tolist(), strict=True) if w > 0.01
            }
        facts = dict(list(describe(model.embeddings.facts.get(name, [])).items())[:_FACTS_SHOWN])
        return Case(
            name,
            probability,
            photos,
            _shares(parts),
            marks,
            heat,
            facts,
            borrowed,
            self._field_marks.seen(encoded, number, rival),
        )

    def differences(self, name: str, runner_up: str | None) -> list[Difference]:
        """Keep to the facts that can be seen, if training found any."""
        visible = self._field_marks.listed()
        own, other = (self.model.embeddings.facts.get(each or "", []) for each in (name, runner_up))
        return differences([f for f in own if not visible or f.relation.removeprefix("has ") in visible], other)

    def subject(self, photo: Photo) -> Box | None:
        """Give the localiser's box, if it was trained on boxes."""
        if self.model.training.recipe.encoder.localiser != "boxes":
            return None
        boxes = self.model.runtime.in_torch().look([load_photo(photo, size=self.model.encoder.spec.image_size)]).boxes
        assert boxes is not None
        x, y, width, height = boxes[0].tolist()
        left, top, right, bottom = np.clip(from_size(x, y, max(width, 0), max(height, 0)), 0, 1).tolist()
        return left, top, right, bottom

    @cached_property
    def _contributing_classes(self) -> Tensor:
        spaces = class_spaces(self.model.embeddings.spaces)
        return self.model.head.prototypes.contributing_classes([space.kernels for space in spaces.values()])

    def _marks(
        self, encoded: Encoded, number: int, rival: int, parts: Container[str]
    ) -> tuple[list[Mark], np.ndarray | None]:
        """Ask only the streams that have a part in the class's score."""
        head, exemplars = self.model.head, self.model.exemplars
        counted = [stream for stream in head.learned_streams if any(name in parts for name in stream.names)]

        def responses(of: int) -> Responses | None:
            output = head.output_of(of)
            return None if output is None else next(filter(None, (s.responses(encoded, output) for s in counted)), None)

        shown, against = responses(number), responses(rival)
        if shown is None:
            return [], None
        assert encoded.places is not None
        places, side = encoded.places[0].cpu(), self.model.encoder.grid_side
        heat, (columns, rows) = torch.zeros(side, side), (places * side).long().T
        # Look-alikes' filters fire on the same parts, so only the lead over the rival tells their maps apart.
        heat[rows, columns] = (shown.values.amax(dim=1) - (against.values.amax(dim=1).relu() if against else 0)).relu()
        peaks, patches = shown.values.max(dim=0)
        marks: list[Mark] = []
        for index in peaks.argsort(descending=True).tolist():
            box = box_around(places[patches[index]].tolist())
            is_apart = all(math.dist(box[:2], mark.box[:2]) > BOX_SIDE / 2 for mark in marks)
            is_strong = not marks or peaks[index] > _WEAKEST_MARK * marks[0].response
            if is_apart and is_strong and len(marks) < MARKS_SHOWN:
                liked = [] if exemplars is None else list(exemplars[shown.filters][index])
                marks.append(Mark(box, float(peaks[index]), liked))
        return marks, heat.numpy()


def _shares(parts: Mapping[str, float]) -> dict[str, float]:
    """Join the scales of one stream, and the spaces of the projections."""
    joined: dict[str, float] = defaultdict(float)
    for name, part in parts.items():
        joined[name.partition(":")[0]] += part
    total = sum(map(abs, joined.values()))
    return {name: part / total for name, part in joined.items() if part}
