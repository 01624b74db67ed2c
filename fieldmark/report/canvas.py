"""What the matplotlib pictures share."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import font_manager, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from PIL import Image

from fieldmark.data.base.provenance import PRODUCER

ACCENT, MUTED, WARNING = "#1d6b4f", "#5b6660", "#b3441e"
_WIDER_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
)


@contextmanager
def drawing(width: float, height: float, *, layout: str = "constrained") -> Iterator[Figure]:
    """Give a figure on which text stays text: a name with two dollar signs is no formula."""
    installed = set(font_manager.get_font_names())
    style: Any = {
        "text.parse_math": False,
        "font.family": ["DejaVu Sans", *(font for font in _WIDER_FONTS if font in installed)],
        "font.size": 10,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure(figsize=(width, height), dpi=110, layout=layout)  # type: ignore[arg-type]


def bands(figure: Figure, heights: list[float]) -> list[SubFigure]:
    """Cut a figure into rows of these relative heights."""
    grid = figure.add_gridspec(len(heights), height_ratios=heights)
    return [figure.add_subfigure(grid[row]) for row in range(len(heights))]


def to_png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", metadata={"Software": PRODUCER})
    return file.getvalue()


def show(axes: Axes, picture: Image.Image | np.ndarray, title: str = "") -> None:
    axes.imshow(picture)
    axes.set_title(title, color=MUTED)
    axes.set_anchor("N")
    axes.set_axis_off()
