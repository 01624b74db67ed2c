import numpy as np

from fieldmark.vision import metrics


def test_hand_worked_metrics():
    labels, predicted = np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1])
    right = labels == predicted
    assert metrics.mean_per_class(labels, right) == 83.33
    # Two photos at 0.9 are both right, and of two at 0.7 one is: (2 × 0.1 + 2 × 0.2) / 4.
    assert metrics.calibration_error(np.array([0.9, 0.9, 0.7, 0.7]), right) == 15
    assert metrics.auroc(np.array([3, 2]), np.array([2, 1])) == 87.5
    rows = metrics.per_class(labels, predicted, ["a", "b"], np.array([5, 0]))
    assert [(row["precision"], row["recall"], row["f1"]) for row in rows] == [(100, 66.67, 80), (50, 100, 66.67)]
    assert metrics.confused_pairs(labels, predicted, ["a", "b"]) == [{"class": "a", "taken_for": "b", "images": 1}]
