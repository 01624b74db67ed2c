"""Why a model scored a photo as it did, read off its own computation."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fieldmark.data.classes.fact_text import Difference, describe
from fieldmark.data.photos.boxes import Box, from_size
from fieldmark.data.photos.decoding import Photo, load_photo
from fieldmark.vision.encoder.encoder import Encoded
from fieldmark.vision.explain.exemplars import BOX_SIDE, box_around
from fieldmark.vision.head.fusion import StreamScores, base_scores
from fieldmark.vision.model import Model

MARKS_SHOWN = 3
_WEAKEST_MARK = 0.3  # As a share of the strongest. Every filter peaks somewhere, if only on the background.
_LENDERS_SHOWN = 4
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
    heat: np.ndarray | None  # On the backbone's grid: the filters' best response at each patch that they saw.
    facts: dict[str, str]
    borrowed: dict[str, float]  # With no photos: the seen classes that its prototype is mostly made of.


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
            }
            for case in self.cases
        ]
        differences = [difference._asdict() for difference in self.differences]
        verdict = {"unknown": self.unknown, "runner_up": self.runner_up, "subject": self.subject}
        return {"classes": classes, **verdict, "differences": differences}


class Explainer:
    def __init__(self, model: Model) -> None:
        self.model, self.extractor = model, model.runtime.extractor(steady=True)

    def case(self, encoded: Encoded, evidence: StreamScores, number: int, probability: float) -> Case:
        model, name = self.model, self.model.classes[number]
        photos = round(float(evidence.counts[number]))
        marks, heat = self._marks(encoded, number)
        borrowed = {}
        if not photos:
            weights, lenders = self._lenders[number].topk(min(_LENDERS_SHOWN, len(model.classes)))
            borrowed = {
                model.classes[c]: w for w, c in zip(weights.tolist(), lenders.tolist(), strict=True) if w > 0.01
            }
        facts = dict(list(describe(model.embeddings.facts.get(name, [])).items())[:_FACTS_SHOWN])
        return Case(name, probability, photos, self._shares(evidence, number), marks, heat, facts, borrowed)

    def subject(self, photo: Photo) -> Box | None:
        """Give the localiser's box, if it was trained on boxes."""
        if self.model.record["recipe"]["localiser"] != "boxes":
            return None
        boxes = self.model.runtime.in_torch().look([load_photo(photo, size=self.model.encoder.spec.image_size)]).boxes
        assert boxes is not None
        x, y, width, height = boxes[0].tolist()
        left, top, right, bottom = np.clip(from_size(x, y, max(width, 0), max(height, 0)), 0, 1).tolist()
        return left, top, right, bottom

    @cached_property
    def _lenders(self) -> Tensor:
        head = self.model.head
        return head.prototypes.lenders(head.set_knowledge(self.model.embeddings.spaces))

    def _marks(self, encoded: Encoded, number: int) -> tuple[list[Mark], np.ndarray | None]:
        head, exemplars = self.model.head, self.model.exemplars
        own = head.filters_of(number)
        if own is None:
            return [], None
        assert encoded.places is not None
        places, side = encoded.places[0].cpu(), self.model.encoder.grid_side
        responses = head.bank_list()[0].respond(encoded.patches[0], own)[0].cpu()  # (K, filters)
        heat, (columns, rows) = torch.zeros(side, side), (places * side).long().T
        heat[rows, columns] = responses.amax(dim=1).clamp_min(0)
        peaks, patches = responses.max(dim=0)
        marks: list[Mark] = []
        for index in peaks.argsort(descending=True).tolist():
            box = box_around(places[patches[index]].tolist())
            is_apart = all(math.dist(box[:2], mark.box[:2]) > BOX_SIDE / 2 for mark in marks)
            is_strong = not marks or peaks[index] > _WEAKEST_MARK * marks[0].response
            if is_apart and is_strong and len(marks) < MARKS_SHOWN:
                marks.append(Mark(box, float(peaks[index]), [] if exemplars is None else list(exemplars[own][index])))
        return marks, heat.numpy()

    def _shares(self, evidence: StreamScores, number: int) -> dict[str, float]:
        head = self.model.head
        base = base_scores(evidence, head.fusion.weights)
        parts: dict[str, float] = defaultdict(float, prototype=float(base[0, number] - base.mean()))
        for group, weights in zip(evidence.groups(), head.fusion.refiner_weights.tolist(), strict=True):
            if group[number]:
                parts["prototype"] *= weights[0]
                refiners = zip(head.refiner_names, weights[2:], evidence.within(group, base)[2:], strict=True)
                for name, weight, scores in refiners:
                    if weight:
                        parts[name.partition(":")[0]] += weight * float(scores[0, number])
        total = sum(map(abs, parts.values())) or 1
        return {name: part / total for name, part in parts.items() if part}
