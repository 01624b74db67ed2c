"""Choosing a model's rungs, and how sure each must be, on held-out photos."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fieldmark.vision.encoder.outputs import Scores
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.features.store import FeatureStore
from fieldmark.vision.head.head import Head
from fieldmark.vision.head.novelty import tiers
from fieldmark.vision.ladder import FULL, IMAGE_TEXT, SMALL, Rung
from fieldmark.vision.sureness import DOUBTFUL, lead
from fieldmark.vision.training.validation_folds import FoldScores

_MOST_PHOTOS = 600  # Each is encoded once more, at the small size.
# As shares of the photos. They leave some room, under the 0.3 points that a ladder may cost, for chance.
_MOST_ACCURACY_LOST, _MOST_UNKNOWN_MISSED = 0.002, 0.002
_LEADS = math.log(DOUBTFUL / (1 - DOUBTFUL)) + np.arange(0, 10, 0.1)
_TIMES = {SMALL: 0.35, FULL: 1, IMAGE_TEXT: 1.9}  # As measured on CPUs, against the full size.


class Trial(NamedTuple):
    """What every pass says of held-out photos of one tier of classes, by heads that were not fitted on them."""

    by_rung: dict[str, Scores]
    last: Scores
    weight: float  # The share of the model's classes that are of this tier.


def trial_photos(holdout: FoldScores, seed: int) -> PhotoSet:
    order = torch.randperm(len(holdout.photos), generator=torch.Generator().manual_seed(seed))
    return holdout.photos[order[:_MOST_PHOTOS]]


def fit_ladder(
    head: Head, folds: Sequence[FoldScores], photos: PhotoSet, store: FeatureStore, small: FeatureStore | None
) -> list[Rung]:
    """Give the quickest ladder that is about as good as the last pass alone, for every tier of the model's classes.

    Args:
        folds: the hold-out, and then those that withhold classes.
        small: the photos' features at the small size, in their order, if the model has such a graph.
    """
    present, trials = tiers(head.prototypes.counts).cpu(), []
    for tier in present.unique():
        own = [(fold.head, tiers(fold.streams.counts)[photos.labels] == tier) for fold in folds]
        # The hold-out is the most like the model, so the other folds only stand in for it.
        own = own[:1] if own[0][1].float().mean() > 0.5 else [pair for pair in own if pair[1].any()]
        if not own:
            return []
        places = [(trial, is_own.nonzero()[:, 0]) for trial, is_own in own]
        rows = [(trial, photos.rows[each]) for trial, each in places]
        by_rung = {SMALL: _scores(head, small, places)} if small else {}
        by_rung |= {FULL: _scores(head, store, rows, image_text=False)} if head.image_text else {}
        trials.append(Trial(by_rung, _scores(head, store, rows), float((present == tier).float().mean())))
    return quickest(trials)


@torch.no_grad()
def _scores(head: Head, store: FeatureStore, rows: Sequence[tuple[Head, Tensor]], *, image_text: bool = True) -> Scores:
    """Score rows by their trial head's streams, and by the model's own calibration."""
    found = [
        head.decide(trial.stream_scores(batch if image_text else batch._replace(image_text=None)))
        for trial, own in rows
        for batch in store.batches(own, head.classifier_classes.device, patches=trial.reads_patches)
    ]
    return Scores(*(torch.cat(part).cpu().numpy() for part in zip(*found, strict=True)))


def quickest(trials: Sequence[Trial]) -> list[Rung]:
    """Try every choice of rungs. A small size that settles few photos only adds to the time."""
    possible = list(trials[0].by_rung)
    choices = (names for count in range(len(possible) + 1) for names in combinations(possible, count))

    def time(rungs: list[Rung]) -> float:
        shares = {rung.name: rung.share / 100 for rung in rungs}
        left = 1 - shares.get(SMALL, 0)
        of_image_text = _TIMES[IMAGE_TEXT] * (left - shares.get(FULL, 0)) * (FULL in possible)
        return _TIMES[SMALL] * (SMALL in shares) + _TIMES[FULL] * left + of_image_text

    return min((_rungs(trials, names) for names in choices), key=time)


def _rungs(trials: Sequence[Trial], names: Sequence[str]) -> list[Rung]:
    """Give each rung the lowest limit at which it keeps within its part of what the ladder may cost."""
    rungs, left = [], [np.ones(len(trial.last.familiarity), dtype=bool) for trial in trials]
    for name in names:
        # (limits, photos) for each tier.
        settled = [(lead(*t.by_rung[name]) >= _LEADS[:, None]) & own for t, own in zip(trials, left, strict=True)]
        costs = np.max([_cost(t, name, own) for t, own in zip(trials, settled, strict=True)], axis=0)
        if (allowed := np.flatnonzero(costs <= 1 / len(names))).size:
            share = sum(t.weight * own[allowed[0]].mean() for t, own in zip(trials, settled, strict=True))
            rungs.append(Rung(name, round(float(_LEADS[allowed[0]]), 3), round(100 * float(share), 1)))
            left = [before & ~own[allowed[0]] for before, own in zip(left, settled, strict=True)]
    return rungs


def _cost(trial: Trial, name: str, settled: np.ndarray) -> np.ndarray:
    """Give the harm of answering the (limits, photos) `settled` cheaply, as a share of what is allowed.

    A few hundred labels cannot show a loss of 0.3 points, so the last pass's calibrated probabilities stand in for
    them. One more photo is assumed to lie just at the limit, which keeps that high where there are few.

    A larger size mostly agrees with a smaller one, but an image-text model can overrule even the surest answers, and
    a few held-out photos may not show it. So before that model, yet another is assumed to be overruled if settled.
    """
    cheap, last = trial.by_rung[name], trial.last
    assumed = 1 / (1 + np.exp(_LEADS)) + settled.mean(axis=1) * (FULL in trial.by_rung)
    probabilities, photos = np.exp(last.log_probabilities), len(last.familiarity)
    losses = probabilities.max(axis=1) - probabilities[np.arange(photos), cheap.log_probabilities.argmax(axis=1)]
    lost = (settled @ losses + assumed) / (photos + 1)
    missed = (settled & (last.familiarity < 0)).mean(axis=1)
    return np.maximum(lost / _MOST_ACCURACY_LOST, missed / _MOST_UNKNOWN_MISSED)
