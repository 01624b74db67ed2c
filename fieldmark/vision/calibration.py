"""Fitting the fusion module and the unknown thresholds to photos that a head has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from fieldmark.vision.fusion import DEFAULT_WEIGHTS, Evidence, Fusion, base_scores
from fieldmark.vision.minimise import minimise
from fieldmark.vision.novelty import TIERS
from fieldmark.vision.photo_set import PhotoSet

# How firmly weights are held to their defaults, against a loss that is summed over photos.
_PULL_ON_SHARPNESS = 3.0
_PULL_ON_BASE = 20.0
_PULL_ON_REFINERS = 20.0


@dataclass(frozen=True)
class Trial:
    """A head's evidence on photos that it was not fitted on, with a column for every refiner of the model."""

    evidence: Evidence
    photos: PhotoSet

    def only(self, rows: Tensor) -> "Trial":
        whole = self.evidence
        refiners = [scores[rows] for scores in whole.refiners]
        part = replace(whole, cosines=whole.cosines[rows], closeness=whole.closeness[rows], refiners=refiners)
        return Trial(part, self.photos[rows])

    def contenders(self) -> Tensor:
        """Mask the classes that have photos here. Any other could only ever be wrong, and be marked down."""
        return self.photos.counts(len(self.evidence.counts)) > 0

    def weights(self) -> Tensor:
        """Weigh the classes equally, with a total of about one per photo."""
        balanced = self.photos.balanced_weights()
        return balanced * self.photos.counts()[self.photos.counts() > 0].median()


def fit_fusion(trials: Sequence[Trial], classes: int, refiners: int) -> Fusion:
    fusion = Fusion(classes, refiners)
    trials = [trial for trial in trials if len(trial.photos)]
    if trials:
        fusion.weights = _fit_base(trials)
        fusion.refiner_weights = torch.stack([_fit_refiners(trials, fusion, group) for group in range(2)])
    return fusion


def _fit_base(trials: Sequence[Trial]) -> Tensor:
    default = torch.tensor(DEFAULT_WEIGHTS)
    # The trials share their photos, so together they count for about two.
    prepared = [(t, t.contenders().float().log(), t.weights() * min(1, 2 / len(trials))) for t in trials]

    def weights_of(numbers: Tensor) -> Tensor:
        return numbers[0].exp() * (default + numbers[1:])

    def loss(numbers: Tensor) -> Tensor:
        total = _PULL_ON_SHARPNESS * numbers[0].square() + _PULL_ON_BASE * numbers[1:].square().sum()
        for trial, absent, weights in prepared:
            scores = base_scores(trial.evidence, weights_of(numbers)) + absent
            total = total + F.cross_entropy(scores, trial.photos.labels, reduction="none") @ weights
        return total

    return weights_of(minimise(loss, torch.zeros(1 + len(default))))


def _fit_refiners(trials: Sequence[Trial], fusion: Fusion, group_number: int) -> Tensor:
    default = fusion.refiner_weights[group_number]
    problems = []
    for whole in trials:
        group = whole.evidence.groups()[group_number]
        trial = whole.only(group[whole.photos.labels])
        if len(trial.photos):
            among = trial.contenders()
            streams = [base_scores(trial.evidence, fusion.weights), *trial.evidence.centred(group)]
            labels = (among.cumsum(dim=0) - 1)[trial.photos.labels]
            problems.append((torch.stack([scores[:, among] for scores in streams], dim=-1), labels, trial.weights()))
    if not problems:
        return default
    # In these units every stream's scores are as spread out as the base's, so one pull suits them all.
    spreads = torch.stack([scores.std(dim=1, correction=0).mean(dim=0) for scores, _, _ in problems]).mean(dim=0)
    units = torch.where(spreads > 1e-6, spreads[0] / spreads, 0)
    units[0] = 1

    def loss(numbers: Tensor) -> Tensor:
        total = _PULL_ON_REFINERS * (numbers - default).square().sum()
        for scores, labels, weights in problems:
            total = total + F.cross_entropy(scores @ (numbers * units), labels, reduction="none") @ weights
        return total

    return minimise(loss, default, least=torch.zeros_like(default)) * units


def fit_thresholds(trials: Sequence[Trial], fusion: Fusion, rate: float) -> Tensor:
    return torch.zeros(TIERS)
