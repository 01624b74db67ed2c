"""Each class space laid out on a plane."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from sklearn.manifold import TSNE

from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.ranks import hierarchy

_COLOURS = ("#1d6b4f", "#d9822b", "#3b6fd4", "#c23b6b", "#7b52ab", "#8a6d1d", "#1aa3a3", "#d13b2e")
_OTHER = "#9aa39e"


@dataclass(frozen=True)
class Point:
    name: str
    x: float  # From 0 to 1, as is y.
    y: float
    colour: str


@dataclass(frozen=True)
class ClassMaps:
    rank: str  # What the colours stand for, if anything.
    legend: dict[str, str]
    points: dict[str, list[Point]]  # By space.


def class_maps(embeddings: Embeddings) -> ClassMaps:
    ranks = hierarchy(embeddings)
    # Colour by the rank whose largest groups, one to a colour, are the most even.
    rank = max(ranks, key=lambda name: sum(n**0.5 for _, n in _largest(ranks[name]) if n > 1), default="")
    group_of = ranks.get(rank, {})
    legend = {group: colour for (group, _), colour in zip(_largest(group_of), _COLOURS, strict=False)}
    points = {}
    for name, space in embeddings.spaces.items():
        classes = [label for label, covered in zip(embeddings.classes, space.covered, strict=True) if covered]
        if len(classes) > 2:
            places = _flatten(space.directions()[space.covered]).tolist()
            colours = [legend.get(group_of.get(label, ""), _OTHER) for label in classes]
            points[name] = [Point(c, x, y, colour) for c, (x, y), colour in zip(classes, places, colours, strict=True)]
    return ClassMaps(rank, legend, points)


def _largest(group_of: dict[str, str]) -> list[tuple[str, int]]:
    return Counter(group_of.values()).most_common(len(_COLOURS))


def _flatten(directions: np.ndarray) -> np.ndarray:
    distances = np.sqrt(np.maximum(2 - 2 * directions @ directions.T, 0))
    perplexity = min(15, (len(directions) - 1) / 3)
    places = TSNE(
        metric="precomputed", init="random", perplexity=perplexity, max_iter=400, random_state=0
    ).fit_transform(distances)
    return (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
