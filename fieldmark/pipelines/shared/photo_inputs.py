"""The photos that a caller passes: paths, folders, files that list them, images and arrays."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from fieldmark.data.base.errors import InputError
from fieldmark.data.photos.boxes import Box, crops
from fieldmark.data.photos.decoding import Photo, find_photos
from fieldmark.data.photos.samples import Sighting
from fieldmark.data.photos.sightings import read_sightings

Photos = Photo | Iterable[Photo]


class NamedPhoto(NamedTuple):
    name: str
    shown: Photo  # What the model sees of it.
    box: Box | None = None  # As its table gives it.


Listed = list[tuple[NamedPhoto, Sighting | None]]  # The photos of one input, each with its row if it has one.


def named_photos(photos: Photos, crop_to_box: str) -> Iterator[NamedPhoto]:
    return (photo for source in sources(photos, crop_to_box) for photo, _ in source)


def sources(
    photos: Photos, crop_to_box: str, read: Callable[[Path], list[Sighting] | None] = read_sightings
) -> Iterator[Listed]:
    is_single = isinstance(photos, str | os.PathLike | bytes | Image.Image) or (
        isinstance(photos, np.ndarray) and photos.ndim < 4 and photos.dtype.kind not in "OU"
    )
    given: Iterable[object] = [photos] if is_single else photos  # type: ignore[assignment]
    for position, photo in enumerate(given):
        if isinstance(photo, bytes | Image.Image | np.ndarray):
            yield [(NamedPhoto(f"<photo {position}>", photo), None)]
        elif not isinstance(photo, str | os.PathLike):
            raise InputError(f"Photo {position} is a {type(photo).__name__}. Pass paths, PIL images or arrays.")
        elif (sightings := read(Path(photo))) is not None:
            yield listed(sightings, crop_to_box)
        elif Path(photo).is_dir():
            # An empty folder is passed on, to be reported as any unreadable photo is.
            yield [(NamedPhoto(str(path), path), None) for path in find_photos(Path(photo)) or [Path(photo)]]
        else:
            yield [(NamedPhoto(os.fspath(photo), photo), None)]


def listed(sightings: Sequence[Sighting], crop_to_box: str) -> Listed:
    pairs = zip(sightings, crops([each.region for each in sightings], crop_to_box), strict=True)
    return [(NamedPhoto(str(s.path), crop or s.path, s.region.box if s.region else None), s) for s, crop in pairs]
