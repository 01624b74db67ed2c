"""Accuracy figures, in percent."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from fieldmark.vision.figures import BandFigures, ClassFigures, ConfusedPair

CALIBRATION_BINS = 15
_PHOTO_BANDS = {"0": 0, "1": 1, "2-4": 4, "5-19": 19, "20-99": 99, "100+": np.inf}


def percent(values: np.ndarray | float) -> float:
    return round(100 * float(np.mean(values)), 2)


def mean_per_class(labels: np.ndarray, right: np.ndarray) -> float:
    _, classes = np.unique(labels, return_inverse=True)
    return percent(np.bincount(classes, right) / np.bincount(classes))


def confidence_bins(confidence: np.ndarray) -> np.ndarray:
    return np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """Give the mean gap between confidence and accuracy, over bins of equal width: the ECE."""
    return percent(np.abs(np.bincount(confidence_bins(confidence), confidence - right)).sum() / len(right))


def auroc(higher: np.ndarray, lower: np.ndarray) -> float:
    """Give the chance that a value of `higher` is above one of `lower`, with a tie as half."""
    return percent(roc_auc_score([1] * len(higher) + [0] * len(lower), np.concatenate([higher, lower])))


def per_class(
    labels: np.ndarray, predicted: np.ndarray, classes: Sequence[str], photo_counts: np.ndarray
) -> list[ClassFigures]:
    """Describe each class that has test photos. One that is never predicted has a precision of 0."""
    tested = np.unique(labels)
    found = precision_recall_fscore_support(labels, predicted, labels=tested, zero_division=0)
    return [
        {
            "class": classes[number],
            "images": int(images),
            "training_photos": int(photo_counts[number]),
            "precision": percent(precision),
            "recall": percent(recall),
            "f1": percent(f1),
        }
        for number, precision, recall, f1, images in zip(tested, *found, strict=True)
    ]


def by_training_photos(
    labels: np.ndarray, right: np.ndarray, confidence: np.ndarray, unknown: np.ndarray, photo_counts: np.ndarray
) -> list[BandFigures]:
    bands = np.searchsorted(list(_PHOTO_BANDS.values()), photo_counts[labels])
    return [
        {
            "training_photos": name,
            "classes": len(np.unique(labels[rows])),
            "images": int(rows.sum()),
            "mean_per_class": mean_per_class(labels[rows], right[rows]),
            "confidence": percent(confidence[rows]),
            "unknown": percent(unknown[rows]),
        }
        for number, name in enumerate(_PHOTO_BANDS)
        if (rows := bands == number).any()
    ]


def confused_pairs(labels: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> list[ConfusedPair]:
    wrong = labels != predicted
    pairs = Counter(zip(labels[wrong].tolist(), predicted[wrong].tolist(), strict=True))
    return [{"class": classes[a], "taken_for": classes[b], "images": n} for (a, b), n in pairs.most_common(10)]
