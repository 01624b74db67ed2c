"""Fitting the blend to photos that a head has not seen, and judging whether the image-text model helps them."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from fieldmark.vision.head import blend
from fieldmark.vision.head.fusion import Fusion
from fieldmark.vision.head.novelty import tiers
from fieldmark.vision.minimise import minimise
from fieldmark.vision.record import ImageTextEstimate
from fieldmark.vision.training.validation_folds import FoldScores

_PULL = 10.0  # Towards the defaults, against a loss that is summed over photos.
_FEWEST_TO_JUDGE = 30
_LEAST_FALL_IN_LOSS = 0.1


def fit_blend(folds: Sequence[FoldScores], fusion: Fusion) -> Tensor:
    default = blend.default_blend()
    found = [blend.evidence(fusion(fold.streams), fold.streams) for fold in folds]
    prepared = [(fold, fold.tested().float().log(), fold.weights() * min(1, 2 / len(folds))) for fold in folds]

    def loss(numbers: Tensor) -> Tensor:
        total = _PULL * numbers.square().sum()
        for evidence, (fold, untested, weights) in zip(found, prepared, strict=True):
            scores = blend.blended(evidence, default + numbers.view_as(default), fold.streams.counts) + untested
            total = total + F.cross_entropy(scores, fold.photos.labels, reduction="none") @ weights
        return total

    return default + minimise(loss, torch.zeros(default.numel())).view_as(default)


def judge_blend(scored: Sequence[tuple[FoldScores, Tensor]], fusion: Fusion, counts: Tensor) -> ImageTextEstimate:
    """Set the folds' blended scores beside the small encoder's own, for classes like the model's.

    Args:
        counts: the photos of each of the model's classes.
    """
    columns = [_outcomes(fold, scores, fusion) for fold, scores in scored]
    if not columns:
        return ImageTextEstimate(None, None, True)
    tier, gain, plain_loss, loss, parts = map(torch.cat, zip(*columns, strict=True))
    like = [tier == each for each in tiers(counts).unique()]
    # One kind of class that gains is enough, and so is one whose gain cannot be measured.
    helps = any(
        rows.sum() < _FEWEST_TO_JUDGE or loss[rows].mean() < (1 - _LEAST_FALL_IN_LOSS) * plain_loss[rows].mean()
        for rows in like
    )
    judged = torch.stack(like).any(dim=0)
    leads = parts[judged if judged.any() else ~judged].mean(dim=0).clamp_min(0)
    shares = dict(zip(blend.SOURCES, (100 * leads / leads.sum().clamp_min(1e-9)).tolist(), strict=True))
    return ImageTextEstimate(shares, 100 * float(gain[judged].mean()) if judged.any() else None, helps)


def _outcomes(fold: FoldScores, scores: Tensor, fusion: Fusion) -> tuple[Tensor, ...]:
    """Give each photo's tier, what it gains, its loss without and with, and each source's part in its class's lead."""
    assert fusion.blend_weights is not None
    labels, plain = fold.photos.labels, fusion(fold.streams)
    gain = (scores.argmax(dim=1) == labels).float() - (plain.argmax(dim=1) == labels).float()
    # The blend also rescales the small encoder's scores. What that alone gains is not the image-text model's doing.
    scale = minimise(lambda log: F.cross_entropy(log.exp() * plain, labels) + 0.01 * log @ log, torch.zeros(1)).exp()
    losses = (F.cross_entropy(each, labels, reduction="none") for each in (scale * plain, scores))
    weighed = blend.evidence(plain, fold.streams) * blend.class_weights(fusion.blend_weights, fold.streams.counts)
    rows, rivals = torch.arange(len(labels)), scores.scatter(1, labels[:, None], -torch.inf).argmax(dim=1)
    parts = (weighed[rows, labels] - weighed[rows, rivals])[:, : len(blend.SOURCES)]
    return tiers(fold.streams.counts)[labels], gain, *losses, parts
