"""How sure the prototypes may be, before any held-out photo has tested them."""

import math

import torch.nn.functional as F
from torch import Tensor

# These were fitted to the cross-entropy and the overconfidence of about 2,000 models, of 2 to 200 classes with 1, 2
# or 4 photos each and with or without knowledge, on further training photos of birds, cars, dogs, groceries and crops.
_CONSTANT, _ON_LOG_CLASSES, _ON_INVERSE_CLASSES = -0.9, 0.135, -1.96
_ON_LOG_GAP_BY_PHOTO, _ON_EXPLAINED, _ON_EXPLAINED_BY_PHOTO = 0.56, 0.6, 2.15
_EXPLAINED_BY_CHANCE = 0.05
_LEAST_GAP, _MOST_EXPLAINED = 0.05, 0.4  # Beyond these the fit says nothing.


def expected_sharpness(means: Tensor, counts: Tensor, explained: float) -> float:
    """Give the factor on the prototypes' scores under which their probabilities should come true.

    Whitening makes any few classes look far apart. With few photos, most of what parts two classes that the
    backbone finds alike is pose and background, unless knowledge predicts it.

    Args:
        means: (C, D), the mean unit vector of each class that has photos.
        explained: the share of a class's look that the other classes predict through knowledge.
    """
    units = F.normalize(means, dim=1)
    gap = float(1 - (units @ units.T).fill_diagonal_(0).amax(dim=1).mean())
    explained = max(min(explained, _MOST_EXPLAINED) - _EXPLAINED_BY_CHANCE, 0)
    by_classes = _ON_LOG_CLASSES * math.log(len(counts)) + _ON_INVERSE_CLASSES / len(counts)
    by_photo = _ON_LOG_GAP_BY_PHOTO * math.log(max(gap, _LEAST_GAP)) + _ON_EXPLAINED_BY_PHOTO * explained
    return math.exp(_CONSTANT + by_classes + _ON_EXPLAINED * explained + by_photo * float(counts.reciprocal().mean()))
