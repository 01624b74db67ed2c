"""Trials: heads fitted with photos or whole classes withheld, and then shown what they missed."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor

from fieldmark.vision.calibration import Trial
from fieldmark.vision.fusion import Evidence
from fieldmark.vision.head import Head
from fieldmark.vision.photo_set import PhotoSet
from fieldmark.vision.trust import FEWEST_CLASSES, equal_trust
from fieldmark.vision.workshop import Workshop

FOLDS = 5
_FEWEST_TO_WITHHOLD_ONE = 3
_FEW_PHOTOS = (1, 2, 1, 4)
# A trial's memory grows as photos times classes, so its photos are thinned to about this many scores.
_SCORES_IN_AN_EPISODE = 400_000
_SCORES_IN_THE_REHEARSAL = 8_000_000


def rehearse(workshop: Workshop, kept: PhotoSet, held: PhotoSet, model: Head) -> Trial:
    """Train a head like the model's without the held-out photos."""
    head, _ = workshop.trained_head(kept, model.spec.streams, label="Rehearsing")
    return examine(workshop, head, held)


def examine(workshop: Workshop, head: Head, held: PhotoSet) -> Trial:
    return gather(workshop, head, _thinned(workshop, held, _SCORES_IN_THE_REHEARSAL), head.refiner_names)


def plan_episodes(workshop: Workshop, photos: PhotoSet) -> list[Tensor]:
    """Give, for each fold, the most photos that each class may keep: none for some, and a few for others."""
    seen = photos.counts(workshop.classes) > 0
    # The folds follow from the seed alone. With few classes, other folds would move the estimates by many points.
    order = seen.nonzero()[torch.randperm(int(seen.sum()), generator=torch.Generator().manual_seed(workshop.seed)), 0]
    known = order[workshop.described[order]]
    can_withhold = len(known) >= _FEWEST_TO_WITHHOLD_ONE
    # Judging the spaces takes two classes a fold. One will do for weighing its photos against the others'.
    folds = min(FOLDS, len(known) // 2) if len(known) >= FEWEST_CLASSES else len(known) if can_withhold else FOLDS
    plans = []
    for fold in range(folds):
        caps = torch.full((workshop.classes,), len(photos))
        few = order[(fold + 1) % folds :: folds]
        caps[few] = torch.tensor(_FEW_PHOTOS)[(torch.arange(len(few)) + fold) % len(_FEW_PHOTOS)]
        if can_withhold:
            caps[known[fold::folds]] = 0
        plans.append(caps)
    return plans


def run_episode(
    workshop: Workshop, kept: PhotoSet, held: PhotoSet, caps: Tensor, model: Head
) -> tuple[Trial, list[Tensor]]:
    """Fit the prototypes and projections within the caps. Also give the scores under each space alone."""
    is_used = kept.ranks(workshop.generator) < caps[kept.labels]
    is_frozen = not workshop.recipe.fine_tune
    streams = ["projections"] if is_frozen and model.projected_spaces and (caps == 0).any() else []
    head, _ = workshop.trained_head(kept[is_used], streams, label="Training the projections")
    # A fine-tuned encoder has learned every kept photo, so those are no test of it.
    tests = _thinned(workshop, held + kept[~is_used] if is_frozen else held, _SCORES_IN_AN_EPISODE)
    whitened = head.whitening(workshop.store.vectors[tests.rows].to(workshop.device))
    alone, scores = deepcopy(head.prototypes), []
    alone.trust = equal_trust(1)
    for pair in workshop.kernels:
        alone.infer([pair])
        scores.append(alone(whitened)[0].cpu())
    return gather(workshop, head, tests, model.refiner_names), scores


def without_own_class(workshop: Workshop, model: Head, photos: PhotoSet) -> Trial:
    """Show the model its own photos with their class hidden.

    With no photo to hold out, this is the only sign of how well a photo of the right kind should fit.
    """
    trial = gather(workshop, model, _thinned(workshop, photos, _SCORES_IN_AN_EPISODE), model.refiner_names)
    own = trial.photos.labels[:, None]
    closeness = trial.evidence.closeness
    hidden = replace(
        trial.evidence,
        cosines=trial.evidence.cosines.scatter(1, own, -1),
        closeness=closeness.scatter(1, own, float(closeness.min())),
    )
    return Trial(hidden, trial.photos)


def gather(workshop: Workshop, head: Head, photos: PhotoSet, refiners: Sequence[str]) -> Trial:
    """Collect a head's evidence on the CPU, with empty scores for those of the refiners that it lacks."""
    store, device = workshop.store, workshop.device
    parts = [head.evidence(encoded) for encoded in store.batches(photos.rows, device, patches=head.reads_patches)]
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
        first.crowding.cpu(),
        first.trained.cpu(),
        [own.get(name, empty)[0] for name in refiners],
        [own.get(name, empty)[1] for name in refiners],
    )
    return Trial(evidence, photos)


def _thinned(workshop: Workshop, photos: PhotoSet, scores: int) -> PhotoSet:
    return photos.at_most(max(1, scores // workshop.classes**2), workshop.generator)
