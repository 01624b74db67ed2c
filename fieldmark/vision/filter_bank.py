"""The DFL module of Wang et al. (2018): a bank of 1×1 filters, each a detector of one class's patches."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldmark.vision.whitening import Whitening

_KMEANS_ROUNDS = 10


def global_max_pool(responses: Tensor) -> Tensor:
    """Reduce (B, patches, filters) responses to each filter's peak. The gradient goes to that one patch."""
    return responses.max(dim=1).values if responses.requires_grad else responses.amax(dim=1)


def cross_channel_pool(peaks: Tensor, *, filters_per_class: int) -> Tensor:
    """Score each class by the mean peak of its own k filters: the side branch.

    score[b, c] = (1 / k) · Σ_{j < k} peaks[b, c · k + j]
    """
    return peaks.unflatten(1, (-1, filters_per_class)).mean(dim=2)


def kmeans_filters(patches: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Cluster one class's (N, P) unit patches by direction, and give `count` centres of unit length."""
    # k-means++: each further centre is drawn from the patches that the earlier ones fit worst.
    gaps = torch.ones(len(patches))
    seeds = []
    for _ in range(count):
        seeds.append(patches[int(torch.multinomial(gaps + 1e-9, 1, generator=generator))])
        gaps = gaps.minimum((1 - patches @ seeds[-1]).clamp_min(0).cpu())
    centres = torch.stack(seeds)
    for _ in range(_KMEANS_ROUNDS):
        nearest = (patches @ centres.T).argmax(dim=1)
        # The trace of the old centre keeps a cluster that has lost all its patches.
        centres = F.normalize(F.one_hot(nearest, count).T.to(patches) @ patches + 1e-6 * centres, dim=1)
    return centres


class FilterBank(nn.Module):
    """Filters over whitened patches of unit length. A class owns `filters_per_class` adjacent filters."""

    starts: Tensor

    def __init__(self, width: int, classes: int, filters_per_class: int) -> None:
        super().__init__()
        self.filters_per_class = filters_per_class
        self.whitening = Whitening(width)
        self.filters = nn.Parameter(torch.zeros(classes * filters_per_class, width))
        self.register_buffer("starts", self.filters.detach().half())  # As they were before training, to draw.

    def own(self, output: int) -> slice:
        """Give the filters behind one of the classifiers' outputs."""
        return slice(output * self.filters_per_class, (output + 1) * self.filters_per_class)

    def respond(self, patches: Tensor, which: slice = slice(None)) -> Tensor:
        """Turn (B, K, P) patches into (B, K, filters) responses."""
        return self.prepare(patches) @ self.filters[which].T

    def prepare(self, patches: Tensor) -> Tensor:
        return F.normalize(self.whitening(patches), dim=-1)

    def forward(self, patches: Tensor) -> Tensor:
        """Turn (B, K, P) patches into (B, filters) peak responses."""
        return global_max_pool(self.respond(patches)).float()
