"""Boxes and heat maps drawn over a photo."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fieldmark.data.photos.boxes import Box
from fieldmark.vision.explain.explanation import Mark

PICTURE_PIXELS = 560
MARK_COLOURS = ("#ffd60a", "#35d0ff", "#ff7ad9", "#8ff06b", "#ff9f45", "#c5b3ff")
STREAM_LABELS = {
    "prototype": "Overall look",
    "global": "Whole photo",
    "patch": "Small details",
    "side": "Its own details",
    "projection": "Fit to the guide",
    "facts": "Field marks",
    "image-text prototype": "A second look",
    "names": "Its name and text",
}
_HEAT_COLOURS = np.array([(40, 10, 90), (190, 40, 80), (250, 140, 20), (255, 250, 160)])
_BADGE_SHARE = 0.034  # A number's radius, against the picture's longer side.
_AROUND_A_BOX = np.array([(0, 0), (1, 0), (0, 1), (1, 1), (0.5, 0), (0.5, 1), (0, 0.5), (1, 0.5), (0.5, 0.5)])


class PlacedMark(NamedTuple):
    """A box and its number, in a picture's pixels."""

    number: int
    colour: str
    box: Box
    x: float
    y: float
    radius: float


def placed_marks(boxes: Sequence[Box], size: tuple[int, int]) -> list[PlacedMark]:
    """Put each box's number on its edge, where it covers no other number and, if it can, no other box."""
    radius, placed = _BADGE_SHARE * max(size), list[PlacedMark]()
    frames = np.reshape(boxes, (-1, 2, 2)) * size  # (boxes, corners, 2)
    for index, (start, end) in enumerate(frames):
        ring = start - radius / 2 + _AROUND_A_BOX * (end - start + radius)
        spots = np.clip(ring, radius, np.maximum(np.array(size) - radius, radius))
        clashes = sum(np.hypot(*(spots - (mark.x, mark.y)).T) < 2 * radius for mark in placed)
        covered = ((spots[:, None] > frames[:, 0]) & (spots[:, None] < frames[:, 1])).all(axis=2).any(axis=1)
        x, y = spots[np.argmin(2 * clashes + covered)].tolist()
        colour = MARK_COLOURS[index % len(MARK_COLOURS)]
        placed.append(PlacedMark(index + 1, colour, (*start.tolist(), *end.tolist()), x, y, radius))
    return placed


def with_marks(picture: Image.Image, marks: Sequence[Mark]) -> Image.Image:
    marked, placed = picture.copy(), placed_marks([mark.box for mark in marks], picture.size)
    pen = ImageDraw.Draw(marked)
    for mark in reversed(placed):
        left, top, right, bottom = mark.box
        pen.rectangle((left - 1, top - 1, right + 1, bottom + 1), outline="black", width=7)
        pen.rectangle(mark.box, outline=mark.colour, width=5)
    for mark in placed:
        pen.circle((mark.x, mark.y), mark.radius, fill=mark.colour, outline="black")
        pen.text((mark.x, mark.y), str(mark.number), "black", ImageFont.load_default(1.4 * mark.radius), anchor="mm")
    return marked


def with_subject(picture: Image.Image, box: Box | None) -> Image.Image:
    """Draw the localiser's box, if there is one."""
    if box is None:
        return picture
    marked = picture.copy()
    pen, font = ImageDraw.Draw(marked), ImageFont.load_default(20)
    left, top, right, bottom = (share * side for share, side in zip(box, picture.size * 2, strict=True))
    pen.rectangle((left - 1, top - 1, right + 1, bottom + 1), outline="black", width=5)
    pen.rectangle((left, top, right, bottom), outline="white", width=3)
    pen.text((left + 8, top + 6), "Localiser", fill="white", font=font, stroke_width=2, stroke_fill="black")
    return marked


def with_heat(picture: Image.Image, heat: np.ndarray, *, hottest: float) -> Image.Image:
    """Lay a grid of values over the photo in grey, from clear at 0 to pale yellow at `hottest`."""
    smooth = Image.fromarray(heat.astype(np.float32)).resize(picture.size, Image.Resampling.BICUBIC)
    level = np.clip(np.asarray(smooth) / max(hottest, 1e-9), 0, 1)
    stops = np.linspace(0, 1, len(_HEAT_COLOURS))
    colours = np.stack([np.interp(level, stops, channel) for channel in _HEAT_COLOURS.T], axis=-1)
    cover = np.minimum(1.6 * level, 0.7)[..., None]
    grey = 0.8 * np.asarray(picture.convert("L"))[..., None]
    return Image.fromarray((cover * colours + (1 - cover) * grey).astype(np.uint8))


def hottest_of(heats: Sequence[np.ndarray | None]) -> float:
    """Give one scale for several heat maps, so that they can be compared."""
    return max((float(heat.max()) for heat in heats if heat is not None), default=1)
