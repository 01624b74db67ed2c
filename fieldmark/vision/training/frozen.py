"""From a frozen encoder's features to a finished, calibrated head."""

from torch import Tensor

from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.training.calibration import Fit, calibrate
from fieldmark.vision.training.head_builder import HeadBuilder
from fieldmark.vision.training.validation_folds import class_folds, fit_holdout_head


def fit_head(builder: HeadBuilder, photos: PhotoSet, log_prior: Tensor) -> Fit:
    """Train on every photo. Calibration and the estimates come from other heads, fitted on only some."""
    head, curves = builder.trained_head(photos, builder.recipe.head.streams, label="Training")
    kept, held = photos.hold_out(builder.recipe.calibration.held_out, builder.generator)
    holdout = fit_holdout_head(builder, kept, held) if len(held) else None
    return Fit(head, curves, calibrate(builder, head, photos, holdout, class_folds(builder, kept, held), log_prior))
