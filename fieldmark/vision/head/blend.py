"""Weighing the small encoder's answer with the image-text model's."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from fieldmark.vision.head.stream_scores import StreamScores

SOURCES = ("small encoder", "image-text prototype", "names")
# For each source, and last for a constant: its weight, and what scarcity and having no photos add to that.
# They were fitted to 360 models of 3 to 100 classes, on training photos of birds, cars, dogs, groceries and crops.
_DEFAULTS = ((0.66, -0.45, -0.1), (0.72, 0.77, -0.71), (0.55, 0.19, 0.12), (0.0, 0.52, 0.09))
# Where the names gave every label, the prototypes mostly repeat them. These were set on the same photos.
_TAUGHT_BY_NAMES = (0.25, 0.25, 0.9)
NO_TEXT = 1e4  # The doubt of a class of which nothing can be said.


def default_blend() -> Tensor:
    return torch.tensor(_DEFAULTS)


def without_labels(*, has_pool: bool) -> Tensor:
    """Give the weights of a model that has no labelled photos."""
    weights = torch.zeros_like(default_blend())
    weights[: len(SOURCES), 0] = torch.tensor(_TAUGHT_BY_NAMES if has_pool else (0, 0, 1))
    return weights


def evidence(fused: Tensor, scores: StreamScores) -> Tensor:
    """Give (B, C, sources + 1): the log of how many times likelier than chance each source makes each class.

    A class's text may mislead, as a misspelt or invented name does. So far as that is likely, the class gets the
    names' average, and they neither help nor harm it. One with no text at all gets their best, since some name always
    fits a photo better than the rest do, even where none is right.
    """
    assert scores.image_text
    own, chance = scores.image_text, -math.log(fused.shape[1])
    small, similar = fused.log_softmax(dim=1), own.prototypes.log_softmax(dim=1)
    sound, misleading = F.logsigmoid(-own.doubts), F.logsigmoid(own.doubts)
    odds = ((small + similar) / 2 + sound).log_softmax(dim=1)
    average = (odds + own.names).logsumexp(dim=1, keepdim=True).clamp_min(-20)
    names = torch.stack([sound + own.names, misleading + average]).logsumexp(dim=0)
    names = torch.where(own.doubts >= NO_TEXT, own.names.amax(dim=1, keepdim=True), names)
    return torch.stack([small - chance, similar - chance, names, torch.ones_like(fused)], dim=-1)


def class_weights(weights: Tensor, counts: Tensor) -> Tensor:
    """Give (C, sources + 1) weights, by each class's number of photos."""
    return torch.stack([torch.ones_like(counts), 1 / (1 + counts), (counts == 0).float()], dim=1) @ weights.T


def blended(found: Tensor, weights: Tensor, counts: Tensor) -> Tensor:
    return (found * class_weights(weights, counts)).sum(dim=-1)
