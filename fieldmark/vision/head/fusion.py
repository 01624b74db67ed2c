"""The fusion module: one calibrated probability per class, from all the streams."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

# Before any fitting: the weights of the cosine and of the closeness, and then the offsets.
DEFAULT_WEIGHTS = (0.89, -0.11, 0.67, 0.79, 0.09, -0.05, 0.14, 0.46, 0.49, -0.38, -0.44, 0.88)
_TERM_SCALES = (30.0, 30.0, 3.0, 10.0, 10.0, 1.0, 10.0, 1.0, 10.0, 10.0, 10.0, 5.0)
_SCARCITY_SCALE = 20.0
# A doubtful class is credited for its spread. Where classes are tight, as after fine-tuning, a spread can pass 100,
# and that much credit would take photos from the classes that they plainly show.
_WIDEST_SPREAD = 4.0
_ABSENT = -1e9


@dataclass(frozen=True)
class StreamScores:
    """What the streams say of B photos and C classes."""

    cosines: Tensor  # (B, C)
    closeness: Tensor  # (B, C)
    counts: Tensor  # (C,) photos.
    spreads: Tensor  # (C,)
    crowding: Tensor  # (C, 2): the nearness of the seen classes, and the logarithm of the prototype's length.
    trained: Tensor  # (C,) bool: the classes that the G-stream, the P-stream and the side branch rank.
    refiners: Sequence[Tensor]  # (B, C) for each of those streams and each projection.
    reaches: Sequence[Tensor]  # (C,) bool for each refiner: the classes that it can score.

    def terms(self) -> Tensor:
        """Give (3, C) factors on each weight: a constant, the scarcity of photos, and their absence."""
        return torch.stack([torch.ones_like(self.counts), 1 / (1 + self.counts), (self.counts == 0).float()])

    def groups(self) -> Tensor:
        """Give (2, C) masks of the classes that the refiners rank: those with no photos, and the trained."""
        return torch.stack([self.counts == 0, self.trained])

    def within(self, group: Tensor, base: Tensor) -> list[Tensor]:
        """Give the (B, C) terms that rank a group: the base, the scarcity of photos, and then the refiners.

        A refiner's scores are taken around their mean in the group, and are 0 for a class that it cannot score.
        """
        centred = [base, _SCARCITY_SCALE * self.terms()[1].expand_as(base)]
        for scores, reach in zip(self.refiners, self.reaches, strict=True):
            mask = (group & reach).float()
            centred.append((scores - (scores @ mask / mask.sum().clamp_min(1))[:, None]) * mask)
        return centred


def base_scores(evidence: StreamScores, weights: Tensor) -> Tensor:
    """Score every class on one scale, whatever its number of photos."""
    on_cosine, on_closeness, offsets = (weights * weights.new_tensor(_TERM_SCALES)).split([3, 3, 6])
    terms, (nearness, length) = evidence.terms(), evidence.crowding.unbind(1)
    offset = offsets[:2] @ terms[1:] + offsets[2] * evidence.spreads.clamp_max(_WIDEST_SPREAD).log()
    offset = offset + offsets[3] * terms[2] * nearness + offsets[4:] @ terms[1:] * length
    offset = offset - offset.logsumexp(dim=0)  # Keeps the total comparable between heads, for `Novelty`.
    return (on_cosine @ terms) * evidence.cosines + (on_closeness @ terms) * evidence.closeness + offset


class Fusion(nn.Module):
    """Weighs and calibrates the streams by photo count.

    The prototype streams can score any class, so they decide how much probability goes to the classes with
    no photos, to those with few, and to the trained ones. Within the first group and the last, the other
    streams then share that probability out again. So a stream that has never seen a class cannot crowd it out.
    """

    weights: Tensor
    refiner_weights: Tensor
    log_prior: Tensor

    def __init__(self, classes: int, refiners: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.tensor(DEFAULT_WEIGHTS))
        self.register_buffer("refiner_weights", torch.eye(1, 2 + refiners).repeat(2, 1))  # The base alone.
        self.register_buffer("log_prior", torch.zeros(classes))

    def forward(self, evidence: StreamScores) -> Tensor:
        """Give (B, C) log-probabilities."""
        return self.normalise(self.scores(evidence))

    def normalise(self, scores: Tensor) -> Tensor:
        return (scores + self.log_prior).log_softmax(dim=1)

    def scores(self, evidence: StreamScores) -> Tensor:
        base = scores = base_scores(evidence, self.weights)
        for group, weights in zip(evidence.groups(), self.refiner_weights, strict=True):
            refined = torch.stack(evidence.within(group, base), dim=-1) @ weights
            mass, total = (s.masked_fill(~group, _ABSENT).logsumexp(dim=1, keepdim=True) for s in (base, refined))
            scores = torch.where(group, refined - total + mass, scores)
        return scores
