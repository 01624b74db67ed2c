"""Telling that a photo shows none of the classes."""

import torch
from torch import Tensor, nn

from fieldmark.vision.fusion import Evidence

TIERS = 3


def tiers(counts: Tensor) -> Tensor:
    """Sort classes into those with no photos, with 1 to 3, and with more."""
    return (counts > 0).long() + (counts > 3.5).long()


def resemblance(evidence: Evidence, log_probabilities: Tensor) -> Tensor:
    return evidence.cosines.amax(dim=1)


class Novelty(nn.Module):
    thresholds: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("thresholds", torch.zeros(TIERS))

    def forward(self, evidence: Evidence, log_probabilities: Tensor) -> Tensor:
        expected = log_probabilities.exp() @ self.thresholds[tiers(evidence.counts)]
        return resemblance(evidence, log_probabilities) - expected
