"""Cutting a heap of unlabelled photos down to those that can add something."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fieldmark.vision.features.bursts import Looks, find_bursts
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.features.store import FeatureStore
from fieldmark.vision.streams.whitening import class_means

_ROWS_AT_ONCE = 4096
# More of a class add nothing. With many classes it gets fewer, because memory grows as photos times classes.
_MOST_OF_A_CLASS, _FEWEST_OF_A_CLASS, _MOST_SCORES = 150, 10, 20_000_000


def distinct(store: FeatureStore, rows: Tensor, known: Tensor) -> Tensor:
    """Keep one photo of each burst, and none of the bursts of the `known` rows.

    A burst's photos are usually neighbours by name. They are sought only among those, so that time grows linearly.
    """
    blocks = torch.arange(len(rows)) // _ROWS_AT_ONCE
    rows = rows[find_bursts(store.vectors[rows], store.thumbnails[rows], blocks).unique()] if len(rows) else rows
    for others in known.split(_ROWS_AT_ONCE):
        looks = Looks.of(store.vectors[others], store.thumbnails[others])
        parts = [(part, Looks.of(store.vectors[part], store.thumbnails[part])) for part in rows.split(_ROWS_AT_ONCE)]
        rows = torch.cat([part[~own.alike(looks).any(dim=1)] for part, own in parts])
    return rows


def thinned(store: FeatureStore, rows: Tensor, labelled: PhotoSet, classes: int, seed: int) -> Tensor:
    """Keep a random part of the photos around each labelled class, so that the common ones lose most."""
    most = min(_MOST_OF_A_CLASS, max(_FEWEST_OF_A_CLASS, _MOST_SCORES // classes**2))
    if len(rows) <= most * classes:
        return rows
    owners, places = torch.zeros_like(rows), torch.arange(len(rows))
    present, labels = labelled.labels.unique(return_inverse=True)
    if len(present):
        units = F.normalize(store.vectors[labelled.rows], dim=1)
        means = F.normalize(class_means(units, labels, labelled.weights, len(present))[0], dim=1)
        owners = torch.cat([(store.vectors[part] @ means.T).argmax(dim=1) for part in rows.split(_ROWS_AT_ONCE)])
    quota = most * classes // max(1, len(present))
    return PhotoSet(rows, owners, places, places).at_most(quota, torch.Generator().manual_seed(seed)).rows
