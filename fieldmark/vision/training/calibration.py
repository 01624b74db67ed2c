"""Fitting the fusion module and the unknown thresholds to photos that a head has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from fieldmark.data.base.settings import names_in
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.head.fusion import DEFAULT_WEIGHTS, Fusion, StreamScores, base_scores
from fieldmark.vision.head.minimise import minimise
from fieldmark.vision.head.novelty import TIERS, Novelty, Resemblance, resemblance, tiers
from fieldmark.vision.recipe import STREAMS, Recipe, stream_of

# How firmly weights are held to their defaults, against a loss that is summed over photos.
_PULL_ON_SHARPNESS = 3.0
_PULL_ON_BASE = 20.0
_PULL_ON_REFINERS = 20.0
# With nothing to calibrate on, a class has a single photo and no knowledge, and the defaults are too sure.
_CAUTION = 0.45
# Among the trained classes, the shares that a fit starts from and is pulled towards. The base has the rest.
_EXPECTED_SHARES = {"global": 0.4, "patch": 0.2}
_PHOTOS_FOR_A_THRESHOLD = 100


@dataclass(frozen=True)
class FoldScores:
    """A head's evidence on photos that it was not fitted on, with a column for every refiner of the model."""

    evidence: StreamScores
    photos: PhotoSet

    def only(self, rows: Tensor) -> "FoldScores":
        whole = self.evidence
        refiners = [scores[rows] for scores in whole.refiners]
        part = replace(whole, cosines=whole.cosines[rows], closeness=whole.closeness[rows], refiners=refiners)
        return FoldScores(part, self.photos[rows])

    def contenders(self) -> Tensor:
        """Mask the classes that have photos here. Any other could only ever be wrong, and be marked down."""
        return self.photos.counts(len(self.evidence.counts)) > 0

    def weights(self) -> Tensor:
        """Weigh the classes equally, with a total of about one per photo."""
        balanced = self.photos.balanced_weights()
        return balanced * self.photos.counts()[self.photos.counts() > 0].median()


def fit_fusion(trials: Sequence[FoldScores], classes: int, refiners: Sequence[str], recipe: Recipe) -> Fusion:
    fusion = Fusion(classes, len(refiners))
    trials = [trial for trial in trials if len(trial.photos)]
    if trials:
        fusion.weights = _fit_base(trials)
        expected = torch.tensor([[0.0] * len(refiners), [_EXPECTED_SHARES.get(name, 0) for name in refiners]])
        starts = torch.cat([1 - expected.sum(dim=1, keepdim=True), torch.zeros(2, 1), expected], dim=1)
        fusion.refiner_weights = torch.stack([_fit_refiners(trials, fusion, n, starts[n]) for n in range(2)])
    else:
        fusion.weights *= _CAUTION
    if recipe.fusion == "sum":
        counted = names_in(recipe.test_streams.lower()) or STREAMS
        summed = [recipe.weight_of(name) * (stream_of(name) in counted) for name in refiners]
        fusion.refiner_weights[1] = _fit_sharpness(trials, fusion, torch.tensor([0.0, 0.0, *summed]))
    return fusion


def _fit_base(trials: Sequence[FoldScores]) -> Tensor:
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


def _problems(trials: Sequence[FoldScores], fusion: Fusion, group_number: int) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Give each trial's (photos, classes, terms) scores within one group, with their labels and weights."""
    problems = []
    for whole in trials:
        group = whole.evidence.groups()[group_number]
        trial = whole.only(group[whole.photos.labels])
        if len(trial.photos):
            among = trial.contenders()
            streams = trial.evidence.within(group, base_scores(trial.evidence, fusion.weights))
            labels = (among.cumsum(dim=0) - 1)[trial.photos.labels]
            problems.append((torch.stack([scores[:, among] for scores in streams], dim=-1), labels, trial.weights()))
    return problems


def _cross_entropy(problems: Sequence[tuple[Tensor, Tensor, Tensor]], factors: Tensor) -> Tensor | int:
    return sum(F.cross_entropy(scores @ factors, labels, reduction="none") @ each for scores, labels, each in problems)


def _fit_sharpness(trials: Sequence[FoldScores], fusion: Fusion, factors: Tensor) -> Tensor:
    """Scale a fixed sum of the streams, which calibrates it and changes no ranking."""
    problems = _problems(trials, fusion, 1)
    found = minimise(lambda log: log.square().sum() + _cross_entropy(problems, log.exp() * factors), torch.zeros(1))
    return found.exp() * factors


def _fit_refiners(trials: Sequence[FoldScores], fusion: Fusion, group_number: int, start: Tensor) -> Tensor:
    problems = _problems(trials, fusion, group_number)
    if not problems:
        return fusion.refiner_weights[group_number]
    # In these units every stream's scores are as spread out as the base's, so one pull suits them all.
    spreads = torch.stack([scores.std(dim=1, correction=0).mean(dim=0) for scores, _, _ in problems]).mean(dim=0)
    units = torch.where(spreads > 1e-6, spreads[0] / spreads, 0)
    units[:2] = 1

    def loss(numbers: Tensor) -> Tensor:
        return _PULL_ON_REFINERS * (numbers - start).square().sum() + _cross_entropy(problems, numbers * units)

    least = torch.zeros_like(start).index_fill(0, torch.tensor(1), -torch.inf)  # Scarcity may count either way.
    return minimise(loss, start, least=least) * units


def fit_novelty(trials: Sequence[FoldScores], fusion: Fusion, *, rate: float) -> Novelty:
    found = [resemblance(fusion.scores(t.evidence), t.evidence.closeness, t.evidence.counts) for t in trials]
    owners = [tiers(trial.evidence.counts)[trial.photos.labels] for trial in trials]
    known = []
    for tier in range(TIERS):
        # The first trial is the most like the finished model, so the others only stand in for it.
        used = len(trials) if (owners[0] == tier).sum() < _PHOTOS_FOR_A_THRESHOLD else 1
        rows, is_mine = torch.cat([trial.photos.rows for trial in trials[:used]]), torch.cat(owners[:used]) == tier
        mine = list(
            {int(rows[index]): index for index in is_mine.nonzero()[:, 0].tolist()}.values()
        )  # Each photo once.
        known.append(Resemblance(*(torch.cat(part)[mine] for part in zip(*found[:used], strict=True))))
    novelty = Novelty()
    novelty.fit(known, rate=rate)
    return novelty
