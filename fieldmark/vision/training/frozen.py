"""From a run's features to a finished, calibrated head, with honest estimates of its accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from fieldmark.data.base.progress import track
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.head.head import Head
from fieldmark.vision.head.space_kernels import FEWEST_CLASSES
from fieldmark.vision.training.calibration import FoldScores, fit_fusion, fit_novelty
from fieldmark.vision.training.head_builder import HeadBuilder
from fieldmark.vision.training.loop import Curves
from fieldmark.vision.training.validation_folds import (
    examine,
    fit_holdout_head,
    plan_episodes,
    run_episode,
    without_own_class,
)


@dataclass(frozen=True)
class Estimate:
    """An accuracy on photos that nothing was fitted on, in percent."""

    accuracy: float
    standard_error: float
    photos: int
    among: int  # Classes.


@dataclass(frozen=True)
class SpaceReport:
    """Both are in percent, and None where too few classes have both photos and knowledge."""

    trust: float | None  # Its part in what knowledge gets right about a class that is left out.
    zero_shot: float | None  # With this space alone.


@dataclass(frozen=True)
class Fit:
    head: Head
    curves: Curves
    held_out: Estimate | None  # None where no class has a photo to spare.
    zero_shot: Estimate | None  # None where too few classes have both photos and knowledge.
    spaces: dict[str, SpaceReport]


def fit_head(builder: HeadBuilder, photos: PhotoSet) -> Fit:
    """Train on every photo. Calibration and the estimates come from other heads, fitted on only some."""
    recipe = builder.recipe
    head, curves = builder.trained_head(photos, recipe.stream_names(), label="Training")
    kept, held = photos.hold_out(recipe.held_out, builder.generator)
    rehearsals = [fit_holdout_head(builder, kept, held, head)] if len(held) else []
    plans = [caps for caps in plan_episodes(builder, kept) if len(held) or (caps == 0).any()]
    episodes = [run_episode(builder, kept, held, caps, head) for caps in track(plans, "Calibrating", unit="folds")]
    scored = _calibrate(builder, head, [*rehearsals, *(trial for trial, _ in episodes)], photos)
    held_out = _held_out(scored[: len(rehearsals)])
    if (builder.described & (photos.counts(builder.classes) > 0)).sum() < FEWEST_CLASSES:
        return Fit(head, curves, held_out, None, {name: SpaceReport(None, None) for name in builder.spaces})
    zero_shot = _estimate([(trial, scores, _withheld(trial)) for trial, scores in scored[len(rehearsals) :]])
    spaces = {}
    for number, (name, share) in enumerate(zip(builder.spaces, head.prototypes.shares(builder.kernels), strict=True)):
        alone = _estimate([(trial, scores[number], _withheld(trial)) for trial, scores in episodes])
        spaces[name] = SpaceReport(100 * share, alone.accuracy if alone else None)
    return Fit(head, curves, held_out, zero_shot, spaces)


def calibrate_tuned(builder: HeadBuilder, head: Head, curves: Curves, kept: PhotoSet, held: PhotoSet) -> Fit:
    """Calibrate a fine-tuned head on its validation photos.

    Its encoder has learned every class that has photos, so withholding one would flatter the spaces.
    """
    trials = [examine(builder, head, held)] if len(held) else []
    trials += [run_episode(builder, kept, held, caps, head)[0] for caps in plan_episodes(builder, kept) if len(held)]
    held_out = _held_out(_calibrate(builder, head, trials, kept)[:1])
    return Fit(head, curves, held_out, None, {name: SpaceReport(None, None) for name in builder.spaces})


def _calibrate(
    builder: HeadBuilder, head: Head, trials: Sequence[FoldScores], photos: PhotoSet
) -> list[tuple[FoldScores, Tensor]]:
    """Fit the head's fusion and thresholds. Score each half of the photos with a fusion fitted on the other half."""
    fit = partial(fit_fusion, classes=builder.classes, refiners=head.refiner_names, recipe=builder.recipe)
    fusion, rate = fit(trials), builder.recipe.unknown_rate
    novelty = fit_novelty(trials or [without_own_class(builder, head, photos)], fusion, rate=rate)
    head.fusion, head.novelty = fusion.to(builder.device), novelty.to(builder.device)
    for_even, for_odd = (fit([t.only(t.photos.bursts % 2 != half) for t in trials]) for half in (0, 1))
    return [
        (t, torch.where(t.photos.bursts[:, None] % 2 == 0, for_even(t.evidence), for_odd(t.evidence))) for t in trials
    ]


def _held_out(scored: Sequence[tuple[FoldScores, Tensor]]) -> Estimate | None:
    return _estimate([(trial, scores, torch.ones(scores.shape[1], dtype=torch.bool)) for trial, scores in scored])


def _withheld(trial: FoldScores) -> Tensor:
    return (trial.evidence.counts == 0) & trial.contenders()


def _estimate(tests: Sequence[tuple[FoldScores, Tensor, Tensor]]) -> Estimate | None:
    """Pool trials, each with its scores and the classes whose photos are judged, among those classes only."""
    hits = [
        (scores.masked_fill(~among, -torch.inf).argmax(dim=1) == trial.photos.labels)[among[trial.photos.labels]]
        for trial, scores, among in tests
    ]
    photos, right = sum(map(len, hits)), sum(int(part.sum()) for part in hits)
    if not photos:
        return None
    # Two successes and two failures are added, so that 10 right of 10 does not claim an error of 0.
    padded = (right + 2) / (photos + 4)
    error = (padded * (1 - padded) / (photos + 4)) ** 0.5
    among = round(sum(int(among.sum()) for _, _, among in tests) / len(tests))
    return Estimate(100 * right / photos, 100 * error, photos, among)
