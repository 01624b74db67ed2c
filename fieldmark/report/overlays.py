"""Boxes and heat maps drawn over a photo."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fieldmark.data.photos.boxes import Box
from fieldmark.vision.explain.explanation import Mark

PICTURE_PIXELS = 560
MARK_COLOURS = ("#ffd60a", "#35d0ff", "#ff7ad9")
STREAM_LABELS = {
    "prototype": "Class prototype",
    "global": "Whole photo (G)",
    "patch": "Patches (P)",
    "side": "Own filters (side)",
    "projection": "Projections",
    "image-text prototype": "Image-text prototype",
    "names": "Its name and text",
}
_HEAT_COLOURS = np.array([(40, 10, 90), (190, 40, 80), (250, 140, 20), (255, 250, 160)])


def with_marks(picture: Image.Image, marks: Sequence[Mark]) -> Image.Image:
    marked = picture.copy()
    pen, font = ImageDraw.Draw(marked), ImageFont.load_default(24)
    for number, mark in reversed(list(enumerate(marks))):
        left, top, right, bottom = (share * side for share, side in zip(mark.box, picture.size * 2, strict=True))
        pen.rectangle((left - 1, top - 1, right + 1, bottom + 1), outline="black", width=7)
        pen.rectangle((left, top, right, bottom), outline=MARK_COLOURS[number], width=5)
        pen.rectangle((left, top, left + 22, top + 26), fill=MARK_COLOURS[number])
        pen.text((left + 11, top + 13), str(number + 1), fill="black", font=font, anchor="mm")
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
