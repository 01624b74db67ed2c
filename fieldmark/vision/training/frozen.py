"""From a frozen encoder's features to a finished, calibrated head."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from fieldmark.data.base.errors import InputError
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.training.calibration import Fit, calibrate
from fieldmark.vision.training.head_builder import HeadBuilder
from fieldmark.vision.training.validation_folds import class_folds, fit_holdout_head, judge_facts


class EmptyPool(InputError):
    """With no labelled photos, a pool gave too little to train on."""


def fit_head(
    builder: HeadBuilder, photos: PhotoSet, log_prior: Tensor, split: tuple[PhotoSet, PhotoSet] | None = None
) -> Fit:
    """Train on every photo. Calibration and the estimates come from other heads, fitted on only some.

    Args:
        split: the photos for those heads and the photos to hold out, if these have been chosen already.
    """
    gain, helps = _try_pool(builder, photos)
    builder = builder if helps else replace(builder, pool=None)
    pooled = builder.pseudo_labelled(photos)
    if len((photos + pooled).labels.unique()) < 2:
        raise EmptyPool("The unlabelled photos seem to show fewer than two of the classes. Check the folder.")
    head, curves = builder.trained_head(photos + pooled, builder.recipe.head.streams, label="Training")
    holdout, folds = None, []
    if len(photos):
        kept, held = split or photos.hold_out(builder.recipe.calibration.held_out, builder.generator)
        holdout = fit_holdout_head(builder, kept, held) if len(held) else None
        found = pooled.counts(builder.classes)[photos.counts(builder.classes) == 0] > 0
        folds = class_folds(builder, kept, held, in_pool=int(found.sum()) / max(1, len(found)))
    estimates = calibrate(builder, head, photos + pooled, holdout, folds, log_prior)
    judge_facts(builder, head, folds)
    return Fit(head, curves, estimates, pooled, gain, [holdout, *folds] if holdout else ())


def _try_pool(builder: HeadBuilder, photos: PhotoSet) -> tuple[float | None, bool]:
    """Give the points of accuracy that the pool adds on held-out photos, and whether it is to be used."""
    if builder.pool is None or not len(photos):
        return None, True
    kept, held = photos.hold_out(builder.recipe.calibration.held_out, torch.Generator().manual_seed(builder.seed))
    if not len(held):
        return None, True
    heads = (builder.started_head(each, ()) for each in (kept, kept + builder.pseudo_labelled(kept)))
    before, after = (head.answers(builder.store, held.rows)[0] for head in heads)
    right_before, right_after = ((each.argmax(dim=1) == held.labels).float().mean() for each in (before, after))
    is_surer = F.nll_loss(after, held.labels) < F.nll_loss(before, held.labels)
    # No held-out photo can show what a class without labels gains.
    helps = right_after > right_before or is_surer or not photos.counts(builder.classes).all()
    return 100 * float(right_after - right_before), bool(helps)
