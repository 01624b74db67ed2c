"""The DFL module of Wang et al. (2018): a bank of 1×1 filters, each a detector of one class's patches."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldmark.vision.streams.linear_classifier import SCALE, CosineClassifier, PlainClassifier
from fieldmark.vision.streams.whitening import Scaling, Whitening


class _PeakResponse(torch.autograd.Function):
    """A filter's gradient concerns one patch of each photo, so the backward pass skips the others' zeros."""

    @staticmethod
    def forward(context: Any, patches: Tensor, filters: Tensor) -> Tensor:
        responses = patches @ filters.T  # (B, K, F)
        if responses.is_cpu:  # There, this kernel is vectorised and `max` is not.
            pooled = F.adaptive_max_pool2d(responses[:, :, None].permute(0, 3, 1, 2), 1, return_indices=True)
            peaks, winners = (part.flatten(1) for part in pooled)
        else:
            peaks, winners = responses.max(dim=1)
        context.save_for_backward(patches, filters, winners)
        return peaks.to(filters.dtype)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        patches, filters, winners = context.saved_tensors
        flat = patches.flatten(0, 1).to(filters.dtype)
        rows = winners + patches.shape[1] * torch.arange(len(patches), device=patches.device)[:, None]
        to_filters = F.embedding_bag(rows.T, flat, per_sample_weights=gradient.T.contiguous(), mode="sum")
        if not context.needs_input_grad[0]:
            return None, to_filters
        to_patches = torch.zeros_like(flat).index_add_(0, rows.flatten(), (gradient[..., None] * filters).flatten(0, 1))
        return to_patches.view(patches.shape).to(patches.dtype), to_filters


def global_max_pool(patches: Tensor, filters: Tensor) -> Tensor:
    """peak[b, f] = max_k patches[b, k] · filters[f], from (B, K, P) patches and (F, P) filters."""
    if torch.is_grad_enabled() and filters.requires_grad:
        return _PeakResponse.apply(patches, filters)
    return (patches @ filters.T).amax(dim=1)


def cross_channel_pool(peaks: Tensor, *, filters_per_class: int) -> Tensor:
    """Score each class by the mean peak of its own k filters: the side branch.

    score[b, c] = (1 / k) · Σ_{j < k} peaks[b, c · k + j]
    """
    return peaks.unflatten(1, (-1, filters_per_class)).mean(dim=2)


class FilterBank(nn.Module):
    """conv6, pool6, the P-stream's classifier and the side branch. A class owns adjacent filters.

    A plain bank reads the patches as the paper's does, but for a fixed shift and scale. Any other whitens them
    and gives them unit length, so that a response is a cosine.
    """

    starts: Tensor

    def __init__(self, width: int, classes: int, filters_per_class: int, *, plain: bool, pooling: str) -> None:
        super().__init__()
        self.filters_per_class, self.plain, self.pooling = filters_per_class, plain, pooling
        self.inlet = Scaling(width) if plain else Whitening(width)
        self.filters = nn.Parameter(torch.zeros(classes * filters_per_class, width))
        self.classifier = (PlainClassifier if plain else CosineClassifier)(len(self.filters), classes)
        self.register_buffer("starts", self.filters.detach().half())  # As they were before training, to draw.

    def own(self, output: int) -> slice:
        """Give the filters behind one of the classifiers' outputs."""
        return slice(output * self.filters_per_class, (output + 1) * self.filters_per_class)

    def prepare(self, patches: Tensor) -> Tensor:
        return self.inlet(patches) if self.plain else F.normalize(self.inlet(patches), dim=-1)

    def respond(self, patches: Tensor, which: slice = slice(None)) -> Tensor:
        """Turn (B, K, P) patches into (B, K, filters) responses."""
        return self.prepare(patches) @ self.filters[which].T

    def pool(self, patches: Tensor) -> Tensor:
        """Turn (B, K, P) patches into (B, filters) responses of the whole photo."""
        if self.pooling == "average":
            return (self.prepare(patches).mean(dim=1) @ self.filters.T).float()
        return global_max_pool(self.prepare(patches), self.filters).float()

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Give the P-stream's (B, classes) scores, and the side branch's."""
        pooled = self.pool(patches)
        side = cross_channel_pool(pooled, filters_per_class=self.filters_per_class)
        return self.classifier(pooled), side if self.plain else SCALE * side
