"""Fitting the fusion module to photos that a head has not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fieldmark.vision.head.fusion import TERMS, WITH_ENOUGH, WITHOUT_PHOTOS, Fusion, default_weights, prototype_scores
from fieldmark.vision.head.head import Head
from fieldmark.vision.minimise import minimise
from fieldmark.vision.recipe import STREAMS, Recipe, kind_of
from fieldmark.vision.streams.margin_loss import SOFTNESS
from fieldmark.vision.training.blend_weights import fit_blend
from fieldmark.vision.training.validation_folds import FoldScores

# How firmly weights are held to their defaults, against a loss that is summed over photos.
_PULL_ON_SHARPNESS = 3.0
_PULL_ON_TERMS = 20.0
_PULL_ON_STREAMS = 20.0
_LEAST_SPREAD = 1.0
# The shares within each group that a fit starts from and is pulled towards. The prototypes have the rest.
_EXPECTED_SHARES: dict[int, dict[str, float]] = {WITHOUT_PHOTOS: {}, WITH_ENOUGH: {"global": 0.4, "patch": 0.2}}


class _Ranking(NamedTuple):
    """One fold's photos within one group."""

    inputs: Tensor  # (photos, classes, inputs)
    labels: Tensor
    weights: Tensor


def fit_fusion(head: Head, folds: Sequence[FoldScores], recipe: Recipe) -> Fusion:
    fusion = Fusion(head.spec.classes, head.fusion.learned_streams, blends=bool(head.image_text))
    folds = [fold for fold in folds if len(fold.photos)]
    if folds:
        fusion.weights = _fit_terms(folds)
    for group in (WITHOUT_PHOTOS, WITH_ENOUGH):
        rankings = _rankings(folds, fusion, group)
        if recipe.calibration.fusion == "sum":
            fusion.group_weights[group] = _fit_sum(rankings, fusion.by_input(_summed(fusion, group, recipe)))
        elif rankings:
            fusion.group_weights[group] = _fit_streams(rankings, fusion, _EXPECTED_SHARES[group])
    if head.image_text and folds:
        fusion.blend_weights = fit_blend(folds, fusion)
    return fusion


def _fit_terms(folds: Sequence[FoldScores]) -> Tensor:
    default = default_weights()
    # The folds share their photos, so together they count for about two.
    prepared = [(fold, fold.tested().float().log(), fold.weights() * min(1, 2 / len(folds))) for fold in folds]
    # Folds that leave most classes one photo or none are too unlike the model to correct its sharpness.
    is_alike = bool(folds[0].labelled[folds[0].photos.labels].median() >= 2)
    free = torch.tensor([is_alike or "no photos" in name for name in TERMS])

    def weights_of(numbers: Tensor) -> Tensor:
        return (numbers[0] * is_alike).exp() * (default + numbers[1:] * free)

    def loss(numbers: Tensor) -> Tensor:
        total = _PULL_ON_SHARPNESS * numbers[0].square() + _PULL_ON_TERMS * numbers[1:].square().sum()
        for fold, untested, weights in prepared:
            scores = prototype_scores(fold.streams, weights_of(numbers)) + untested
            total = total + F.cross_entropy(scores, fold.photos.labels, reduction="none") @ weights
        return total

    return weights_of(minimise(loss, torch.zeros(1 + len(default))))


def _rankings(folds: Sequence[FoldScores], fusion: Fusion, group: int) -> list[_Ranking]:
    rankings = []
    for whole in folds:
        members = whole.streams.groups()[group]
        fold = whole[members[whole.photos.labels]]
        if len(fold.photos):
            among = fold.tested()
            inputs = fusion.within(fold.streams, members, prototype_scores(fold.streams, fusion.weights))
            rankings.append(_Ranking(inputs[:, among], (among.cumsum(dim=0) - 1)[fold.photos.labels], fold.weights()))
    return rankings


def _cross_entropy(rankings: Sequence[_Ranking], factors: Tensor) -> Tensor | int:
    return sum(F.cross_entropy(r.inputs @ factors, r.labels, reduction="none") @ r.weights for r in rankings)


def _summed(fusion: Fusion, group: int, recipe: Recipe) -> dict[str, float]:
    """Give the papers' weights. Only the prototypes and the projections can rank classes that have no photos."""
    counted = recipe.calibration.test_streams or STREAMS
    weights = {name: recipe.loss.weight_of(name) for name in fusion.learned_streams if kind_of(name) in counted}
    if group == WITH_ENOUGH:
        return weights
    # The soft margin loss takes π over its softness for a logit, which puts it on the prototypes' scale.
    return {"prototype": 1} | {name: 1 / SOFTNESS for name in weights if kind_of(name) == "projections"}


def _fit_sum(rankings: Sequence[_Ranking], factors: Tensor) -> Tensor:
    """Scale a fixed sum of the streams, which calibrates it and changes no ranking."""
    found = minimise(lambda log: log.square().sum() + _cross_entropy(rankings, log.exp() * factors), torch.zeros(1))
    return found.exp() * factors


def _fit_streams(rankings: Sequence[_Ranking], fusion: Fusion, expected: dict[str, float]) -> Tensor:
    learned = fusion.by_input(dict.fromkeys(fusion.learned_streams, 1)).bool()
    start = fusion.by_input(expected | {"prototype": 1 - float(fusion.by_input(expected).sum())})
    # In these units every stream's scores are as spread out as the prototypes', so one pull suits them all.
    spreads = torch.stack([ranking.inputs.std(dim=1, correction=0).mean(dim=0) for ranking in rankings]).mean(dim=0)
    # Prototypes that know nothing are flat, which must not hold down a stream that knows more.
    usual = spreads[fusion.inputs.index("prototype")].clamp_min(_LEAST_SPREAD)
    units = torch.where(spreads > 1e-6, usual / spreads, 0).where(learned, 1)

    def loss(numbers: Tensor) -> Tensor:
        return _PULL_ON_STREAMS * (numbers - start).square().sum() + _cross_entropy(rankings, numbers * units)

    return minimise(loss, start, least=fusion.by_input({"scarcity": -torch.inf})) * units
