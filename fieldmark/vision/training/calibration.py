"""Finishing a trained head: its fusion, its test for unknown photos, its prior and its estimates."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.head.blend import without_labels
from fieldmark.vision.head.fusion import Fusion
from fieldmark.vision.head.head import Head
from fieldmark.vision.head.novelty import TIERS, Novelty, Resemblance, resemblance, tiers
from fieldmark.vision.record import Curves, Estimates
from fieldmark.vision.training.estimates import estimate
from fieldmark.vision.training.fusion_weights import fit_fusion
from fieldmark.vision.training.head_builder import HeadBuilder
from fieldmark.vision.training.validation_folds import FoldScores

_PHOTOS_FOR_A_THRESHOLD = 100


class Fit(NamedTuple):
    head: Head
    curves: Curves
    estimates: Estimates
    pooled: PhotoSet = PhotoSet.empty()  # The unlabelled photos that it learned from.
    pool_gain: float | None = None  # In points of held-out accuracy.
    folds: Sequence[FoldScores] = ()  # If photos were held out: their fold, and then those that withhold classes.


def calibrate(
    builder: HeadBuilder,
    head: Head,
    photos: PhotoSet,
    holdout: FoldScores | None,
    class_folds: Sequence[FoldScores],
    log_prior: Tensor,
) -> Estimates:
    """Calibrate a head that was fitted on `photos`, and estimate its accuracy."""
    folds, rate = [holdout, *class_folds] if holdout else class_folds, builder.recipe.calibration.unknown_rate
    fusion, novelty = fit_fusion(head, folds, builder.recipe), Novelty()
    labelled = photos.labelled()
    if head.image_text and not len(labelled):
        fusion.blend_weights = without_labels(has_pool=True)
    known = labelled if len(labelled) else photos.at_full_worth()
    novelty.fit_similarity(builder.store.vectors[known.rows], known, rate=rate)
    if len(builder.tuned_on):
        tested = (holdout.streams.similarity, holdout.photos) if holdout else (torch.zeros(0), PhotoSet.empty())
        novelty.allow_for_tuning(*tested, rate=rate)
    if folds:
        novelty.fit_thresholds(_known_photos(folds, fusion), rate=rate)
    head.adopt(fusion, novelty)
    head.set_prior(log_prior)
    return estimate(builder, head, labelled.counts(builder.classes) > 0, holdout, class_folds)


def _known_photos(folds: Sequence[FoldScores], fusion: Fusion) -> list[Resemblance]:
    """Give, for each tier, how the folds' photos of its classes fared."""
    found = [resemblance(fusion(fold.streams), fold.streams) for fold in folds]
    owners = [tiers(fold.streams.counts)[fold.photos.labels] for fold in folds]
    known = []
    for tier in range(TIERS):
        # The first fold is the most like the finished model, so the others only stand in for it.
        used = len(folds) if (owners[0] == tier).sum() < _PHOTOS_FOR_A_THRESHOLD else 1
        rows, is_own = torch.cat([fold.photos.rows for fold in folds[:used]]), torch.cat(owners[:used]) == tier
        each_once = list({int(rows[index]): index for index in is_own.nonzero()[:, 0].tolist()}.values())
        known.append(Resemblance(*(torch.cat(part)[each_once] for part in zip(*found[:used], strict=True))))
    return known
