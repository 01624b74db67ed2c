"""Training photos as the loop sees them: cropped and flipped at random, with their boxes in step."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.threads import overlapped
from fieldmark.data.photos.boxes import WHOLE, Box, Region
from fieldmark.data.photos.decoding import load_photo
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.hardware import send
from fieldmark.vision.recipe import Recipe
from fieldmark.vision.training.objective import Batch

_MOST_STRETCH = 4 / 3
_NO_BOX = (math.nan,) * 4


@dataclass(frozen=True)
class TrainingPhoto:
    """A training photo. Boxes are shares of it."""

    path: Path
    frame: Box = WHOLE  # The part that the model is shown.
    subject: Box | None = None


def random_window(frame: Box, least_area: float, rng: np.random.Generator) -> Box:
    """Pick a part of the frame that has at least `least_area` of it."""
    area = rng.uniform(least_area, 1)
    widest = min(math.log(_MOST_STRETCH), -math.log(area))  # Any more, and one side would not fit.
    stretch = math.exp(rng.uniform(-widest, widest))
    full = np.subtract(frame[2:], frame[:2])
    sides = full * np.sqrt([area * stretch, area / stretch])
    left, top = frame[:2] + rng.uniform(size=2) * (full - sides)
    return left, top, left + sides[0], top + sides[1]


def box_in_window(box: Box, window: Box, *, flipped: bool) -> Box:
    """Give the visible part of a box as x, y, width and height in shares of the window, or NaN if none is."""
    sides = np.tile(np.subtract(window[2:], window[:2]), 2)
    left, top, right, bottom = np.clip(np.subtract(box, window[:2] * 2) / sides, 0, 1)
    if left >= right or top >= bottom:
        return _NO_BOX
    return 1 - right if flipped else left, top, right - left, bottom - top


def augment(photo: TrainingPhoto, recipe: Recipe, rng: np.random.Generator) -> tuple[np.ndarray, Box]:
    window, flipped = (
        random_window(photo.frame, recipe.tuning.least_crop, rng),
        recipe.tuning.flip and rng.random() < 0.5,
    )
    try:
        pixels = load_photo(Region(photo.path, window, in_pixels=False), size=recipe.encoder.image_size)
    except InputError as error:
        raise InputError(f"{photo.path}: has changed during training, and now {error}") from error
    box = box_in_window(photo.subject, window, flipped=flipped) if photo.subject else _NO_BOX
    return pixels[:, ::-1] if flipped else pixels, box


def augmented_batches(
    sources: Sequence[TrainingPhoto], photos: PhotoSet, plan: Tensor, keys: Tensor, recipe: Recipe, device: torch.device
) -> Iterator[Batch]:
    """Yield a batch for each row of the plan, while the cores prepare the next two.

    Args:
        keys: a seed for each photo of the plan, which alone decides its crop and its flip.
    """
    rows = zip(photos.rows[plan].flatten().tolist(), keys.flatten().tolist(), strict=True)
    prepared = overlapped(
        lambda draw: augment(sources[draw[0]], recipe, np.random.default_rng(draw[1])), rows, ahead=2 * plan.shape[1]
    )
    for step in plan:
        pixels, boxes = zip(*(next(prepared) for _ in step), strict=True)
        targets = send(np.array(boxes, dtype=np.float32), device) if recipe.encoder.localiser == "boxes" else None
        yield Batch(send(np.stack(pixels), device), send(photos.labels[step].numpy(), device), targets)
