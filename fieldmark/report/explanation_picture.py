"""An explanation as one picture: a row for each leading class, and then the facts that separate the first two."""

from collections.abc import Iterable
from itertools import count

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.patches import Rectangle
from PIL import Image

from fieldmark.data.photos.boxes import Box
from fieldmark.report.canvas import ACCENT, MUTED, WARNING, bands, drawing, show, to_png
from fieldmark.report.overlays import MARK_COLOURS, STREAM_LABELS, hottest_of, with_heat, with_marks, with_subject
from fieldmark.report.pages import as_percent
from fieldmark.vision.explain.exemplars import CROP_PIXELS, crop
from fieldmark.vision.explain.explanation import MARKS_SHOWN, Case, Explanation, Mark

_ROW_INCHES, _LINE_INCHES = 3.4, 0.26


def explanation_png(explanation: Explanation, picture: Image.Image) -> bytes:
    cases, differences = explanation.cases, explanation.differences
    # The facts take the place of the class's own patches, which get a row more if there are training patches to show.
    drawn = [
        (case, is_more)
        for case in cases
        for is_more in (False, True)
        if not is_more or (case.seen and any(len(mark.exemplars) for mark in case.marks))
    ]
    heights = [0.45 if explanation.unknown else 0.05, *[_ROW_INCHES] * len(drawn)]
    heights.append((len(differences) + 2.5) * _LINE_INCHES if differences else 0.05)
    with drawing(12.5, sum(heights), layout="none") as figure:
        top, *rows, bottom = bands(figure, heights)
        if explanation.unknown:
            text = "Unknown: this photo looks like none of the classes. These are only the nearest."
            top.text(0.015, 0.35, text, color=WARNING, size=13, weight="bold")
        for row, (case, is_more) in zip(rows, drawn, strict=True):
            if is_more:
                _draw_marks(row, row.add_axes((0.26, 0.03, 0.235, 0.74)), case, picture, None)
            else:
                _draw_case(row, case, picture, explanation.subject, hottest_of([each.heat for each in cases]))
        if differences:
            table = [("What separates them", cases[0].name, explanation.runner_up or ""), *differences]
            for line, cells in enumerate(table):
                for left, cell in zip((0.015, 0.26, 0.62), cells, strict=True):
                    height = 1 - (line + 1.2) / (len(table) + 1.5)
                    bottom.text(
                        left, height, _cut(cell, 30 if left < 0.1 else 46), size=11, weight="normal" if line else "bold"
                    )
        return to_png(figure)


def _draw_case(row: SubFigure, case: Case, picture: Image.Image, subject: Box | None, hottest: float) -> None:
    source = f"trained on {case.photos} photo{'s' * (case.photos != 1)}" if case.photos else "no training photos"
    row.text(0.015, 0.9, f"{_cut(case.name, 60)}: {as_percent(case.probability)}", size=14, weight="bold")
    row.text(0.985, 0.9, source, color=MUTED, ha="right")
    first, second = (row.add_axes((left, 0.03, 0.235, 0.74)) for left in (0.015, 0.26))
    picture_with_subject, lenders = with_subject(picture, subject), [f"{w:.2f}  {n}" for n, w in case.borrowed.items()]
    if case.heat is not None:
        show(second, with_heat(picture, case.heat, hottest=hottest), "What speaks for it")
    if case.seen:
        found = [Mark(each.box, 0, []) for each in case.seen if each.box]
        show(first, with_marks(picture_with_subject, found), "Field marks")
        _draw_seen(row, case)
        if case.heat is None:
            _draw_lines(second, "Its look is borrowed from", lenders)
    elif case.heat is None:
        show(first, picture_with_subject)
        _draw_lines(second, "Its facts", (f"{relation}: {text}" for relation, text in case.facts.items()))
        _draw_lines(row.add_axes((0.51, 0.03, 0.22, 0.74)), "Its look is borrowed from", lenders)
    else:
        _draw_marks(row, first, case, picture, subject)
    _draw_shares(row.add_axes((0.85, 0.1, 0.13, 0.67)), case.shares)


def _draw_seen(row: SubFigure, case: Case) -> None:
    numbers = count()
    for line, each in enumerate(case.seen):
        height, (fact, _, verdict) = 0.79 - 0.1 * line, each.in_words().rpartition(": ")
        row.text(0.53, height, _cut(fact, 32), size=10.5, va="center")
        row.text(
            0.53, height - 0.045, verdict, size=9, va="center", color=MUTED if each.expected == each.found else WARNING
        )
        if each.box:
            number = next(numbers)
            badge = {"boxstyle": "circle", "facecolor": MARK_COLOURS[number % len(MARK_COLOURS)], "linewidth": 0.5}
            row.text(0.515, height - 0.02, str(number + 1), size=9, ha="center", va="center", bbox=badge)


def _draw_marks(row: SubFigure, frame: Axes, case: Case, picture: Image.Image, subject: Box | None) -> None:
    show(frame, with_marks(with_subject(picture, subject), case.marks), "Where its own filters fired")
    for number, mark in enumerate(case.marks):
        for column, patch in enumerate([np.asarray(crop(picture, mark.box)), *mark.exemplars]):
            left = 0.51 + 0.066 * column + 0.01 * bool(column)
            axes = row.add_axes((left, 0.77 - 0.25 * (number + 1) + 0.015, 0.063, 0.7 / MARKS_SHOWN))
            show(axes, patch)
            if not column:
                edge = Rectangle((-0.5, -0.5), CROP_PIXELS, CROP_PIXELS, fill=False, color=MARK_COLOURS[number], lw=7)
                axes.add_patch(edge)
    row.text(0.5415, 0.795, "Here", color=MUTED, ha="center")
    if any(len(mark.exemplars) for mark in case.marks):
        row.text(0.65, 0.795, "In training", color=MUTED, ha="center")


def _draw_lines(axes: Axes, title: str, lines: Iterable[str]) -> None:
    axes.set_axis_off()
    for number, line in enumerate(lines):
        axes.set_title(title, color=MUTED, loc="left")
        axes.text(0, 0.92 - 0.115 * number, _cut(line, 38))


def _draw_shares(axes: Axes, shares: dict[str, float]) -> None:
    values = list(shares.values())
    axes.barh(
        [STREAM_LABELS.get(name, name) for name in shares],
        values,
        0.6,
        color=[ACCENT if v > 0 else WARNING for v in values],
    )
    for position, value in enumerate(values):
        axes.text(max(value, 0) + 0.04, position, f"{value:z.0%}", va="center")
    axes.set(xlim=(min(0, *values), 1.35), ylim=(len(STREAM_LABELS) - 0.5, -0.5), xticks=[])
    axes.set_title("Share of its score", color=MUTED, loc="left")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"
