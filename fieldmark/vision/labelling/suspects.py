"""Finding labelled photos that look mislabelled."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.features.store import FeatureStore
from fieldmark.vision.head.head import Head
from fieldmark.vision.labelling.picking import unit_vectors
from fieldmark.vision.training.pseudo_labels import left_out_cosines

_FEWEST_OF_A_CLASS = 3
_LEAST_LEAD = 0.2  # In cosine.
_ROWS_AT_ONCE = 2048


def suspects(head: Head, store: FeatureStore, photos: PhotoSet) -> tuple[Tensor, Tensor]:
    """Give the rows that are much nearer to another class than to the rest of their own, the worst first.

    The head has learned their labels, so its own answers would hide them. Also give that other class of each.
    """
    classes, units = head.spec.classes, unit_vectors(head, store, photos.rows)
    sums, counts = units.new_zeros(classes, units.shape[1]).index_add(0, photos.labels, units), photos.counts(classes)
    leads, rivals = [], []
    for part, labels in zip(units.split(_ROWS_AT_ONCE), photos.labels.split(_ROWS_AT_ONCE), strict=True):
        cosines = left_out_cosines(part, sums, F.one_hot(labels, classes).float())
        best = cosines.masked_fill(counts == 0, -1).max(dim=1)
        leads.append((best.values - cosines.gather(1, labels[:, None])[:, 0]) * (counts[labels] >= _FEWEST_OF_A_CLASS))
        rivals.append(best.indices)
    lead, order = torch.cat(leads).sort(descending=True)
    return photos.rows[order[lead > _LEAST_LEAD]], torch.cat(rivals)[order[lead > _LEAST_LEAD]]
