"""The charts of an evaluation report, as PNG."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from fieldmark.report.canvas import ACCENT, MUTED, drawing, to_png
from fieldmark.vision.metrics import confidence_bins


def training_curves(curves: Mapping[str, Sequence[float]]) -> bytes:
    is_projection = {name: name.startswith("projection:") for name in curves}
    with drawing(9.6, 3.3) as figure:
        kinds = sorted(set(is_projection.values()))
        for axes, kind in zip(figure.subplots(1, len(kinds), squeeze=False)[0], kinds, strict=True):
            for name, losses in curves.items():
                if is_projection[name] == kind:
                    axes.plot(range(1, len(losses) + 1), losses, marker=".", label=name.removeprefix("projection:"))
            axes.set(xlabel="Epoch", ylabel="Projections' margin loss" if kind else "Classifiers' cross-entropy")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        return to_png(figure)


def accuracy_by_photos(bands: Sequence[Mapping[str, Any]]) -> bytes:
    with drawing(4.8, 3.6) as figure:
        axes = figure.subplots()
        labels = [f"{band['training_photos']}\n({band['classes']})" for band in bands]
        axes.bar_label(axes.bar(labels, [band["mean_per_class"] for band in bands], 0.6, color=ACCENT), fmt="%.1f")
        axes.set(xlabel="Training photos (classes)", ylabel="Mean per-class accuracy, %", ylim=(0, 108))
        axes.set_xlim(len(bands) / 2 - 0.5 - max(3, len(bands)) / 2, len(bands) / 2 - 0.5 + max(3, len(bands)) / 2)
        return to_png(figure)


def reliability(confidence: np.ndarray, right: np.ndarray) -> bytes:
    _, bins, sizes = np.unique(confidence_bins(confidence), return_inverse=True, return_counts=True)
    claimed, found = (100 * np.bincount(bins, values) / sizes for values in (confidence, right))
    with drawing(4.8, 3.6) as figure:
        axes = figure.subplots()
        axes.plot([0, 100], [0, 100], color=MUTED, lw=1, ls="--")
        axes.scatter(claimed, found, s=12 + 250 * sizes / sizes.max(), color=ACCENT, alpha=0.8, clip_on=False)
        axes.set(xlabel="Confidence, %", ylabel="Accuracy, %", xlim=(0, 104), ylim=(0, 106))
        return to_png(figure)
