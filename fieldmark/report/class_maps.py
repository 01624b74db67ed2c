"""Each class space laid out on a plane."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.manifold import TSNE

from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.ranks import hierarchy
from fieldmark.data.classes.readable import readable

# Each can be seen on a light page and on a dark one.
_COLOURS = ("#2f9e6e", "#e08a2e", "#4c82e6", "#db5f9a", "#9a6fd6", "#a8921f", "#1fb0bd", "#e0483a")
_OTHER = "#8f9993"
SIDE = 340  # About a phone's width, so that the map's text is shown at its own size.
_MARGIN = 14
_LETTER, _LINE = 7, 14  # The room that a label takes.
_LEADER = 19  # From a point to its label.
_MOST_LABELS = 30


@dataclass(frozen=True)
class Point:
    name: str
    x: float  # From 0 to SIDE, as is y.
    y: float
    colour: str


@dataclass(frozen=True)
class Label:
    text: str
    x: float  # Of its centre.
    y: float
    point: Point

    @property
    def reach(self) -> float:
        return _LETTER * len(self.text) / 2

    def overlaps(self, other: "Label") -> bool:
        return abs(self.x - other.x) < self.reach + other.reach + _LETTER and abs(self.y - other.y) < _LINE


@dataclass(frozen=True)
class ClassMaps:
    rank: str  # What the colours stand for, if anything.
    legend: dict[str, str]
    points: dict[str, list[Point]]  # By space.
    labels: dict[str, list[Label]]


def class_maps(embeddings: Embeddings, names: Mapping[str, str]) -> ClassMaps:
    """Lay out every space. `names` has each class's readable name."""
    ranks = hierarchy(embeddings)
    # Colour by the rank whose largest groups, one to a colour, are the most even.
    rank = max(ranks, key=lambda name: sum(n**0.5 for _, n in _largest(ranks[name]) if n > 1), default="")
    group_of = ranks.get(rank, {})
    legend = {group: colour for (group, _), colour in zip(_largest(group_of), _COLOURS, strict=False)}
    points = {}
    for name, space in embeddings.spaces.items():
        classes = [label for label, covered in zip(embeddings.classes, space.covered, strict=True) if covered]
        if len(classes) > 2:
            places = (_MARGIN + (SIDE - 2 * _MARGIN) * _flatten(space.directions()[space.covered])).round(1).tolist()
            colours = [legend.get(group_of.get(label, ""), _OTHER) for label in classes]
            points[name] = [Point(c, x, y, colour) for c, (x, y), colour in zip(classes, places, colours, strict=True)]
    labels = {space: labels_that_fit(each, names) for space, each in points.items()}
    return ClassMaps(rank, {readable(group): colour for group, colour in legend.items()}, points, labels)


def labels_that_fit(points: Sequence[Point], names: Mapping[str, str]) -> list[Label]:
    """Name each point just above or below it, unless that would cover another name or another point."""
    placed: list[Label] = []
    places = np.array([(point.x, point.y) for point in points])
    for point in points:
        for y in (point.y - _LEADER, point.y + _LEADER):
            label = Label(names[point.name], point.x, y, point)
            label = replace(label, x=min(max(point.x, label.reach), SIDE - label.reach))
            covered = (np.abs(places - (label.x, y)) < (label.reach + 3, _LINE / 2 + 3)).all(axis=1)
            is_inside = 2 * label.reach <= SIDE and _LINE / 2 <= y <= SIDE - _LINE / 2
            if is_inside and not covered.any() and not any(map(label.overlaps, placed)):
                placed.append(label)
                break
        if len(placed) == _MOST_LABELS:
            break
    return placed


def _largest(group_of: dict[str, str]) -> list[tuple[str, int]]:
    return Counter(group_of.values()).most_common(len(_COLOURS))


def _flatten(directions: np.ndarray) -> np.ndarray:
    distances = np.sqrt(np.maximum(2 - 2 * directions @ directions.T, 0))
    perplexity = min(15, (len(directions) - 1) / 3)
    places = TSNE(
        metric="precomputed", init="random", perplexity=perplexity, max_iter=400, random_state=0
    ).fit_transform(distances)
    return (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
