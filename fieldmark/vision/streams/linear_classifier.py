"""The classifier of the G-stream and of the P-stream."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldmark.vision.streams.whitening import class_means

SCALE = 16.0


class CosineClassifier(nn.Module):
    """score = SCALE · W · unit(x − centre) + b"""

    centre: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(classes, width))
        self.bias = nn.Parameter(torch.zeros(classes))
        self.register_buffer("centre", torch.zeros(width))

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(SCALE * F.normalize(features - self.centre, dim=-1), self.weight, self.bias)

    @torch.no_grad()
    def start(self, features: Tensor, labels: Tensor, weights: Tensor, generator: torch.Generator) -> None:
        """Start as the nearest-mean classifier."""
        means, _ = class_means(features, labels, weights, len(self.bias))
        self.centre.copy_(means.mean(dim=0))
        self.weight.copy_(F.normalize(means - self.centre, dim=-1))


class PlainClassifier(CosineClassifier):
    """score = W · (x − centre) + b, from a random start: the papers' fully connected layer."""

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(features - self.centre, self.weight, self.bias)

    @torch.no_grad()
    def start(self, features: Tensor, labels: Tensor, weights: Tensor, generator: torch.Generator) -> None:
        self.centre.copy_(features.mean(dim=0))
        self.weight.copy_(0.1 * torch.randn(self.weight.shape, generator=generator) / features.shape[1] ** 0.5)
