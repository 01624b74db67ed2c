"""Giving a trained head more classes and more photos, in closed form."""

from collections.abc import Mapping
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from fieldmark.data.classes.embeddings import Space
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.head.head import Head
from fieldmark.vision.head.whitening import class_means


@torch.no_grad()
def grow_head(
    head: Head, classes: int, spaces: Mapping[str, Space], added: tuple[Tensor, PhotoSet] | None = None
) -> Head:
    """Give a copy of a head with the new classes last. The whitening, the trust and the fusion stay as they are.

    Args:
        added: a vector for each row of a feature store, and the new photos among those rows.
    """
    grown = Head(replace(head.spec, classes=classes)).requires_grad_(False)
    for (_, target), source in zip(grown.state_dict().items(), head.state_dict().values(), strict=True):
        target.zero_()[: len(source)] = source  # Only what has a row per class is longer than before.
    prototypes = grown.prototypes
    if added:
        vectors, photos = added
        means, counts = class_means(grown.whitening(vectors[photos.rows]), photos.labels, photos.weights, classes)
        total = prototypes.counts + counts.round()
        prototypes.means.lerp_(means, F.normalize(torch.stack([counts, prototypes.counts]), p=1, dim=0)[0][:, None])
        prototypes.counts = total
    prototypes.infer(grown.set_knowledge(spaces))
    return grown
