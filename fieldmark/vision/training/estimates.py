"""The accuracy that a model should have on new photos, from its validation folds."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor

from fieldmark.vision.head.head import Head
from fieldmark.vision.record import Estimate, Estimates, SpaceReport
from fieldmark.vision.streams.space_kernels import FEWEST_CLASSES
from fieldmark.vision.training.blend_weights import judge_blend
from fieldmark.vision.training.fusion_weights import fit_fusion
from fieldmark.vision.training.head_builder import HeadBuilder
from fieldmark.vision.training.validation_folds import FoldScores


class _Outcomes(NamedTuple):
    """Of the judged photos of one fold."""

    right: Tensor
    labels: Tensor
    scenes: Tensor
    among: int


def estimate(
    builder: HeadBuilder, head: Head, pictured: Tensor, holdout: FoldScores | None, folds: Sequence[FoldScores]
) -> Estimates:
    """Score each half of the folds' photos with a fusion that was fitted on the other half, and the head's prior.

    Args:
        pictured: masks the classes that have labelled photos.
    """
    every = [holdout, *folds] if holdout else folds
    for_even, for_odd = (
        fit_fusion(head, [fold[fold.photos.bursts % 2 != half] for fold in every], builder.recipe) for half in (0, 1)
    )

    def fused(fold: FoldScores) -> Tensor:
        is_even = fold.photos.bursts[:, None] % 2 == 0
        even, odd = (fusion.blended(fusion(fold.streams), fold.streams) for fusion in (for_even, for_odd))
        return torch.where(is_even, even, odd) + head.fusion.log_prior.cpu()

    anything = torch.ones(builder.classes, dtype=torch.bool)
    held_out = _by_photo([_judge(holdout, fused(holdout), anything, anything)]) if holdout else None
    unjudged = {name: SpaceReport(None, None) for name in builder.spaces}
    if builder.new_to_encoder(pictured) is None:  # Its encoder has learned every class that could be withheld.
        return Estimates(held_out, spaces=unjudged)
    scored, unseen = [(fold, fused(fold)) for fold in folds], None
    image_text = None
    if head.image_text:
        without_prior = [(fold, fused(fold) - head.fusion.log_prior.cpu()) for fold in every]
        image_text = judge_blend(without_prior, deepcopy(head.fusion).cpu(), head.prototypes.counts.cpu())
    if not pictured.all():
        # A withheld class stands in for those that have no photos, so it takes their prior.
        shift = head.fusion.log_prior.cpu()[~pictured].mean() - head.fusion.log_prior.cpu()
        outcomes = [_judge(f, scores + shift * f.withheld(), f.withheld(), anything) for f, scores in scored]
        unseen = _by_class(outcomes, new_classes=int((~pictured).sum()))
    if (builder.described & pictured).sum() < FEWEST_CLASSES:
        return Estimates(held_out, unseen, spaces=unjudged, image_text=image_text)
    spaces, shares = {}, head.prototypes.shares([space.kernels for space in builder.spaces.values()])
    for name, share in zip(builder.spaces, shares, strict=True):
        alone = _by_photo([_judge(fold, fold.by_space[name], fold.withheld(), fold.withheld()) for fold in folds])
        spaces[name] = SpaceReport(100 * share, alone.accuracy if alone else None)
    zero_shot = _by_photo([_judge(fold, scores, fold.withheld(), fold.withheld()) for fold, scores in scored])
    return Estimates(held_out, unseen, zero_shot, spaces, image_text)


def _judge(fold: FoldScores, scores: Tensor, judged: Tensor, among: Tensor) -> _Outcomes:
    """Name the photos of the `judged` classes, choosing `among` some."""
    labels, rows = fold.photos.labels, judged[fold.photos.labels]
    right = scores.masked_fill(~among, -torch.inf).argmax(dim=1) == labels
    return _Outcomes(right[rows].float(), labels[rows], fold.photos.separable().bursts[rows], int(among.sum()))


def _by_photo(outcomes: Sequence[_Outcomes]) -> Estimate | None:
    """Pool the photos. Those of one scene fare alike, so the scenes decide the error."""
    photos, scenes = (sum(len(each.right) for each in outcomes), sum(len(each.scenes.unique()) for each in outcomes))
    if not photos:
        return None
    accuracy = sum(float(each.right.sum()) for each in outcomes) / photos
    # Two successes and two failures are added, so that 10 right of 10 does not claim an error of 0.
    padded = (accuracy * scenes + 2) / (scenes + 4)
    error = (padded * (1 - padded) / (scenes + 4)) ** 0.5
    return Estimate(100 * accuracy, 100 * error, photos, round(sum(each.among for each in outcomes) / len(outcomes)))


def _by_class(outcomes: Sequence[_Outcomes], *, new_classes: int) -> Estimate | None:
    """Predict other classes' mean accuracy from these classes'.

    Knowledge suits some classes and fails others outright, so the error comes from the number of classes on both
    sides, far more than from the number of photos.
    """
    accuracies = [each.right[each.labels == label].mean() for each in outcomes for label in each.labels.unique()]
    if not accuracies:
        return None
    variance = float(torch.tensor([*accuracies, 0, 1]).var())  # As above, a success and a failure are added.
    error = (variance * (1 / len(accuracies) + 1 / new_classes)) ** 0.5
    photos = sum(len(each.right) for each in outcomes)
    return Estimate(100 * float(torch.stack(accuracies).mean()), 100 * error, photos, outcomes[0].among)
