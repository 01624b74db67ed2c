"""Boxes around a photo's subject, and the columns that tables give them in."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fieldmark.data.base.errors import InputError
from fieldmark.data.classes.names import name_key
from fieldmark.data.tables.quantities import decimal_mark, read_quantity
from fieldmark.data.tables.reader import Table

Box = tuple[float, float, float, float]  # Left, top, right and bottom.
WHOLE: Box = (0, 0, 1, 1)

# In this order, because beside corners `width` and `height` are the photo's.
_LAYOUTS = [
    ("corners", ("xmin", "ymin", "xmax", "ymax")),
    ("corners", ("x1", "y1", "x2", "y2")),
    ("corners", ("x0", "y0", "x1", "y1")),
    ("corners", ("left", "top", "right", "bottom")),
    *(
        (form, (*start, *size))
        for form, start in (
            ("centre", ("xcenter", "ycenter")),
            ("centre", ("xcentre", "ycentre")),
            ("centre", ("cx", "cy")),
            ("size", ("x", "y")),
            ("size", ("left", "top")),
            ("size", ("xmin", "ymin")),
        )
        for size in (("w", "h"), ("width", "height"))
    ),
]


@dataclass(frozen=True)
class Region:
    """A box in a photo that has been turned upright."""

    photo: Any  # A path, or whatever else `load_photo` takes.
    box: Box
    in_pixels: bool = True  # Otherwise in shares of the width and the height.
    is_annotation: bool = field(default=False, compare=False)  # Of a public data set, whose custom is not to crop.
    footer: int = 0  # Rows of pixels at the bottom that are no part of the photo.

    def __str__(self) -> str:
        return str(self.photo) if isinstance(self.photo, str | os.PathLike) else "The photo"

    def shares(self, width: int, height: int) -> Box:
        """Give the box as shares of a photo of this size. Any part of it beyond the edge is cut off."""
        sides = (width, height) * 2 if self.in_pixels else (1,) * 4
        left, top, right, bottom = (min(max(edge / side, 0), 1) for edge, side in zip(self.box, sides, strict=True))
        bottom = min(bottom, 1 - self.footer / height)
        if left >= right or top >= bottom:
            raise InputError(
                f"is {width} by {height} when upright, and its box {self.box} lies outside that. "
                "Give boxes for the photo as a viewer shows it, after its EXIF rotation."
            )
        return left, top, right, bottom


def crops(regions: Sequence[Region | None], crop_to_box: str) -> list[Region | None]:
    """Keep the boxes that a model is shown in place of the whole photo. This is the one rule of every command.

    Several boxes in one photo are kept whatever the setting, since they could not otherwise be told apart.
    """
    boxes = Counter(name for name, _ in {(str(region), region.box) for region in regions if region})

    def is_kept(region: Region) -> bool:
        return crop_to_box == "yes" or (crop_to_box == "auto" and not region.is_annotation) or boxes[str(region)] > 1

    return [region if region and is_kept(region) else None for region in regions]


def in_box(photo: Any, box: str | Sequence[float] | None, crop_to_box: str) -> Any:
    """Give what a model is shown of a photo that comes with the left, top, right and bottom of a box, or none."""
    if box is None:
        return photo
    cells = _split(box) if isinstance(box, str) else [str(edge) for edge in box]
    corners = _box("corners", cells, ".", where="--box")
    return crops([Region(photo, corners, _in_pixels([corners]))], crop_to_box)[0] or photo


def from_size(x: float, y: float, width: float, height: float) -> Box:
    return x, y, x + width, y + height


def in_shares(photo: Path, numbers: Sequence[Any]) -> Region:
    """Read a box's left, top, width and height as shares of the photo's sides, as camera-trap formats give them."""
    sizes = [float(number) for number in numbers]
    if len(sizes) != 4 or not all(-0.5 < size < 1.5 for size in sizes):
        raise ValueError(f"the box {list(numbers)} is not four numbers from 0 to 1")
    left, top, right, bottom = (round(edge, 6) for edge in from_size(*sizes))
    return Region(photo, (left, top, right, bottom), in_pixels=False)


def read_regions(table: Table, paths: Sequence[Path]) -> list[Region | None]:
    """Give each row's box, or None where it has none. Boxes are shares if none of them goes far past 1."""
    form, cells = _box_cells(table)
    decimal = decimal_mark((cell for row in cells for cell in row), otherwise=table.usual_decimal)
    boxes = [
        _box(form, texts, decimal, where=f"{table.path}:{row.line}") if any(texts) else None
        for row, texts in zip(table.rows, cells, strict=True)
    ]
    in_pixels = _in_pixels(boxes)
    return [box and Region(path, box, in_pixels) for path, box in zip(paths, boxes, strict=True)]


def box_columns(table: Table) -> list[int]:
    return _box_layout(table)[1]


def _in_pixels(boxes: Sequence[Box | None]) -> bool:
    return any(max(box) > 1.5 for box in boxes if box)


def _split(cell: str) -> list[str]:
    return re.split(r"[\s,;]+", cell.strip("[]() "))


def _box_cells(table: Table) -> tuple[str, list[list[str]]]:
    form, columns = _box_layout(table)
    if len(columns) == 1:
        return form, [_split(cell) for cell in table.column(columns[0])]
    return form, [[row.cells[column] for column in columns] for row in table.rows]


def _box_layout(table: Table) -> tuple[str, list[int]]:
    keys = [name_key(cell).replace(" ", "") for cell in table.header]
    # The columns `box_width` and `box_height` come before a plain `width` and `height`.
    columns = {key: index for index, key in enumerate(keys)}
    columns |= {re.sub("^b?box", "", key): index for index, key in enumerate(keys) if re.match("b?box", key)}
    for form, names in _LAYOUTS:
        if all(name in columns for name in names):
            return form, [columns[name] for name in names]
    if "" in columns and keys[columns[""]]:
        return "size", [columns[""]]
    if partial := [name for name in ("xmin", "xmax", "x1", "x2", "xcenter") if name in columns]:
        raise InputError(f"{table.path}: has the column {partial[0]}, but no whole box. Use xmin, ymin, xmax and ymax.")
    return "size", []


def _box(form: str, cells: Sequence[str], decimal: str, *, where: str) -> Box:
    amounts = [read_quantity(cell, decimal=decimal) for cell in cells]
    numbers = [amount.low for amount in amounts if amount and amount.unit in ("", "px")]
    if len(numbers) != 4 or len(cells) != 4:
        raise InputError(f"{where}: a box takes four numbers, but got {list(cells)}. Complete it, or empty its cells.")
    a, b, c, d = numbers
    box = {"corners": (a, b, c, d), "size": from_size(a, b, c, d), "centre": from_size(a - c / 2, b - d / 2, c, d)}[
        form
    ]
    if box[0] >= box[2] or box[1] >= box[3]:
        raise InputError(f"{where}: the box {list(cells)} has no area. Check the order of its columns.")
    return box
