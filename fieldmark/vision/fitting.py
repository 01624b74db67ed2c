"""From a run's features to a finished head: rehearse on part of the photos, calibrate, then train on all."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor

from fieldmark.data.progress import track
from fieldmark.vision.calibration import Trial, fit_fusion, fit_thresholds
from fieldmark.vision.fusion import Evidence
from fieldmark.vision.head import Head
from fieldmark.vision.loop import train_head
from fieldmark.vision.photo_set import PhotoSet
from fieldmark.vision.start import Workshop
from fieldmark.vision.trust import FEWEST_CLASSES, equal_trust

FOLDS = 5
_FEW_PHOTOS = (1, 2, 1, 4)
_SCORES_IN_A_TRIAL = 400_000


@dataclass(frozen=True)
class Estimate:
    """An accuracy on photos that nothing was fitted on, in percent."""

    accuracy: float
    standard_error: float
    photos: int
    among: int  # Classes.


@dataclass(frozen=True)
class SpaceReport:
    trust: float  # Its share, in percent, of the weight on all spaces.
    zero_shot: float | None  # With this space alone.


@dataclass(frozen=True)
class Fit:
    head: Head
    held_out: Estimate | None  # None where no class has a photo to spare.
    zero_shot: Estimate | None  # None where too few classes have both photos and knowledge.
    spaces: dict[str, SpaceReport]


def fit_head(workshop: Workshop, photos: PhotoSet) -> Fit:
    recipe, streams = workshop.recipe, workshop.recipe.stream_names()
    head = _trained(workshop, photos, streams, "Training")
    kept, held = photos.hold_out(recipe.held_out, workshop.generator)
    tested = held.at_most(_photos_per_class(workshop, 20 * _SCORES_IN_A_TRIAL), workshop.generator)
    ordinary = [_trial(workshop, _trained(workshop, kept, streams, "Rehearsing"), tested, head)] if len(held) else []
    episodes = [
        _episode(workshop, kept, held, caps, head)
        for caps in track(_photo_caps(workshop, kept), "Withholding classes", unit="folds")
    ]
    trials = [*ordinary, *(trial for trial, _ in episodes)]

    refiners = len(head.refiner_names)
    fusion = fit_fusion(trials, workshop.classes, refiners)
    head.novelty.thresholds.copy_(fit_thresholds(trials, fusion, recipe.unknown_rate))
    head.fusion = fusion.to(workshop.device)

    # Each half of the photos is scored by a fusion that was fitted on the other half.
    halves = [
        fit_fusion([t.only(t.photos.bursts % 2 != half) for t in trials], workshop.classes, refiners) for half in (0, 1)
    ]
    scores = [
        torch.where(t.photos.bursts[:, None] % 2 == 0, halves[0](t.evidence), halves[1](t.evidence)) for t in trials
    ]
    held_out = _estimate([_outcome(ordinary[0], scores[0], torch.ones_like(workshop.described))]) if ordinary else None
    withheld = zip(trials[len(ordinary) :], scores[len(ordinary) :], strict=True)
    zero_shot = _estimate([_outcome(trial, found, _withheld(trial)) for trial, found in withheld])

    shares = head.prototypes.trust[:-1].view(-1, 2).sum(dim=1)
    spaces = {}
    for number, name in enumerate(workshop.spaces):
        alone = _estimate([outcomes[number] for _, outcomes in episodes])
        spaces[name] = SpaceReport(float(100 * shares[number] / shares.sum()), alone.accuracy if alone else None)
    return Fit(head, held_out, zero_shot, spaces)


@dataclass(frozen=True)
class _Outcome:
    right: Tensor
    weights: Tensor
    among: int


def _trained(workshop: Workshop, photos: PhotoSet, streams: Sequence[str], label: str) -> Head:
    head = workshop.start_head(photos, streams)
    train_head(head, workshop.store, photos, workshop.recipe, workshop.generator, label=label)
    return head.requires_grad_(False)


def _photo_caps(workshop: Workshop, photos: PhotoSet) -> list[Tensor]:
    """Plan, for each fold, the most photos that each class may keep: none for some, and a few for others."""
    seen = photos.counts(workshop.classes) > 0
    order = seen.nonzero()[torch.randperm(int(seen.sum()), generator=workshop.generator), 0]
    known = order[workshop.described[order]]
    folds = min(FOLDS, len(known) // 2) if len(known) >= FEWEST_CLASSES else FOLDS
    plans = []
    for fold in range(min(folds, len(order))):
        caps = torch.full((workshop.classes,), len(photos))
        few = order[(fold + 1) % folds :: folds]
        caps[few] = torch.tensor(_FEW_PHOTOS)[(torch.arange(len(few)) + fold) % len(_FEW_PHOTOS)]
        if len(known) >= FEWEST_CLASSES:
            caps[known[fold::folds]] = 0
        plans.append(caps)
    return plans


def _episode(
    workshop: Workshop, kept: PhotoSet, held: PhotoSet, caps: Tensor, model: Head
) -> tuple[Trial, list[_Outcome]]:
    """Fit the prototypes and projections with photos withheld. Also judge each space alone on those classes."""
    is_used = kept.ranks(workshop.generator) < caps[kept.labels]
    streams = ["projections"] if workshop.recipe.uses("projections") and (caps == 0).any() else []
    head = _trained(workshop, kept[is_used], streams, "Training the projections")
    spare = kept[~is_used]
    tests = PhotoSet(*(torch.cat([getattr(held, part), getattr(spare, part)]) for part in ("rows", "labels", "bursts")))
    trial = _trial(
        workshop, head, tests.at_most(_photos_per_class(workshop, _SCORES_IN_A_TRIAL), workshop.generator), model
    )

    whitened = head.whitening(workshop.store.take(trial.photos.rows, workshop.device, patches=False).vectors)
    outcomes = []
    for pair in workshop.kernels:
        alone = deepcopy(head.prototypes)
        alone.trust = equal_trust(1)
        alone.infer([pair])
        outcomes.append(_outcome(trial, alone(whitened)[0].cpu(), _withheld(trial)))
    return trial, outcomes


def _photos_per_class(workshop: Workshop, scores: int) -> int:
    """Bound a trial's memory, which grows as photos times classes."""
    return max(1, scores // workshop.classes**2)


def _trial(workshop: Workshop, head: Head, photos: PhotoSet, model: Head) -> Trial:
    """Gather a head's evidence, with empty scores for any of the model's refiners that it lacks."""
    store, device = workshop.store, workshop.device
    parts = [head.evidence(store.take(rows, device, patches=head.reads_patches)) for rows in photos.rows.split(128)]
    first = parts[0]
    cosines = torch.cat([part.cosines for part in parts]).cpu()
    own = {
        name: (torch.cat([part.refiners[number] for part in parts]).cpu(), first.reaches[number].cpu())
        for number, name in enumerate(head.refiner_names)
    }
    empty = torch.zeros_like(cosines), torch.zeros(workshop.classes, dtype=torch.bool)
    evidence = Evidence(
        cosines,
        torch.cat([part.closeness for part in parts]).cpu(),
        first.counts.cpu(),
        first.spreads.cpu(),
        first.trained.cpu(),
        [own.get(name, empty)[0] for name in model.refiner_names],
        [own.get(name, empty)[1] for name in model.refiner_names],
    )
    return Trial(evidence, photos)


def _withheld(trial: Trial) -> Tensor:
    return (trial.evidence.counts == 0) & trial.contenders()


def _outcome(trial: Trial, scores: Tensor, among: Tensor) -> _Outcome:
    """Judge the photos of some classes, choosing among those classes only."""
    counted = among[trial.photos.labels]
    right = scores.masked_fill(~among, -torch.inf).argmax(dim=1) == trial.photos.labels
    return _Outcome(right[counted].float(), trial.photos.weights[counted], int(among.sum()))


def _estimate(outcomes: Sequence[_Outcome]) -> Estimate | None:
    photos = round(sum(float(outcome.weights.sum()) for outcome in outcomes))
    if not photos:
        return None
    accuracy = sum(float(outcome.right @ outcome.weights) for outcome in outcomes) / photos
    # Two successes and two failures are added, so that 10 right of 10 does not claim an error of 0.
    padded = (accuracy * photos + 2) / (photos + 4)
    error = (padded * (1 - padded) / (photos + 4)) ** 0.5
    among = round(sum(outcome.among for outcome in outcomes) / len(outcomes))
    return Estimate(100 * accuracy, 100 * error, photos, among)
