"""DFL-CNN's figures for one class, as one picture."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from fieldmark.report.canvas import ACCENT, bands, drawing, show, to_png
from fieldmark.report.overlays import hottest_of, with_heat


@dataclass(frozen=True)
class FilterFigures:
    name: str
    picture: Image.Image
    patches: np.ndarray  # (filters, few, side, side, 3)
    heat_maps: np.ndarray  # (filters, grid, grid), on `picture`.
    mean_peaks: np.ndarray  # Of every filter in the bank, over the photos.
    own: slice  # The class's filters among those.
    photos: int
    backbone_energy: list[np.ndarray]  # (grid, grid) before training, if that differs and is known, and after it.
    filter_energy: list[np.ndarray]


def filters_png(figures: FilterFigures) -> bytes:
    count, picture = len(figures.heat_maps), figures.picture
    heights = [1.25 * figures.patches.shape[1] + 0.6, 2.3 * -(-count // 5) + 0.3, 2.4, 3.0]
    with drawing(13, sum(heights) + 0.4) as figure:
        figure.suptitle(f"The filters of {figures.name}", size=15, weight="bold")
        patches, heat_maps, peaks, energies = bands(figure, heights)

        patches.suptitle(f"Each filter's top patches in {figures.photos} photos", weight="bold")
        for number, axes in enumerate(patches.subplots(1, count, squeeze=False)[0]):
            show(axes, np.concatenate(figures.patches[number]), f"Filter {number + 1}")

        heat_maps.suptitle("Each filter's response across one photo", weight="bold")
        for number, heat in enumerate(figures.heat_maps):
            axes = heat_maps.add_subplot(-(-count // 5), 5, number + 1)
            show(axes, with_heat(picture, heat, hottest=hottest_of([figures.heat_maps])), f"Filter {number + 1}")

        peaks.suptitle("The mean pooled response of every filter in the bank", weight="bold")
        _draw_peaks(peaks.subplots(), figures)

        energies.suptitle("Patch energy, before and after training", weight="bold")
        panels = {"The photo": picture}
        above_least = [energy - energy.min() for energy in figures.backbone_energy]
        for place, stages in (("In the backbone", above_least), ("In its filters", figures.filter_energy)):
            for when, energy in zip((", before", ", after") if len(stages) > 1 else ("",), stages, strict=True):
                panels[place + when] = with_heat(picture, energy, hottest=hottest_of(stages))
        for axes, (title, panel) in zip(energies.subplots(1, len(panels)), panels.items(), strict=True):
            show(axes, panel, title)
        return to_png(figure)


def _draw_peaks(axes: Axes, figures: FilterFigures) -> None:
    numbers = np.arange(len(figures.mean_peaks))
    axes.vlines(numbers, 0, figures.mean_peaks, color="#aab3ae", label="Other classes' filters")
    axes.vlines(numbers[figures.own], 0, figures.mean_peaks[figures.own], color=ACCENT, lw=2, label="Its own")
    axes.set(xlabel="Filter", ylabel="Response", xlim=(-2, len(numbers) + 1))
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
