"""Choosing the photos whose labels would settle the most doubt."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fieldmark.vision.features.bursts import Looks
from fieldmark.vision.features.store import FeatureStore
from fieldmark.vision.head.head import Head

_NEIGHBOURS = 20
_MOST_CANDIDATES, _ROWS_AT_ONCE = 8000, 2048
_DOUBT_OF_THE_UNKNOWN = 0.8  # It may be of a missing class, but may as well be an empty frame.


def doubts(head: Head, store: FeatureStore, rows: Tensor) -> Tensor:
    """Give, for each row, 1 less the lead of its likeliest class over the next."""
    found = []
    for part in rows.split(_ROWS_AT_ONCE):
        log_probabilities, familiarity = head.answers(store, part)
        first, second = log_probabilities.topk(2).values.exp().unbind(dim=1)
        found.append(torch.where(familiarity < 0, _DOUBT_OF_THE_UNKNOWN, 1 - first + second))
    return torch.cat(found)


def most_worth_labelling(head: Head, store: FeatureStore, rows: Tensor, count: int) -> Tensor:
    """Pick rows in turn, each for the doubt of its neighbours that no earlier pick has covered."""
    if not len(rows):
        return rows
    doubt, places = doubts(head, store, rows).topk(min(len(rows), max(_MOST_CANDIDATES, 2 * count)))
    rows = rows[places]
    units, looks = unit_vectors(head, store, rows), Looks.of(store.vectors[rows], store.thumbnails[rows])
    blocks = [(block @ units.T).topk(min(1 + _NEIGHBOURS, len(rows))) for block in units.split(_ROWS_AT_ONCE)]
    likeness, neighbours = (torch.cat(part) for part in zip(*blocks, strict=True))
    covered, is_open = torch.zeros(len(rows)), torch.ones(len(rows), dtype=torch.bool)
    picked: list[int] = []
    while len(picked) < count and is_open.any():
        gains = (doubt[neighbours] * (likeness - covered[neighbours]).clamp_min(0)).sum(dim=1)
        picked.append(best := int(gains.where(is_open, -1).argmax()))
        covered[neighbours[best]] = covered[neighbours[best]].maximum(likeness[best])
        is_open &= ~looks.at(torch.tensor([best])).alike(looks)[0]
        is_open[best] = False
    return rows[picked]


def unit_vectors(head: Head, store: FeatureStore, rows: Tensor) -> Tensor:
    """Give the photos as the prototypes see them, with each encoder counting equally."""
    device, paired = head.classifier_classes.device, head.prototypes_with(store)
    parts = [F.normalize(prototypes.whitening(vectors[rows].to(device)), dim=1) for prototypes, vectors in paired]
    return F.normalize(torch.cat(parts, dim=1), dim=1).cpu()
