"""The photos that a caller passes: paths, folders, tables, images and arrays."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import content_suffix
from fieldmark.data.photos.boxes import Box, crops
from fieldmark.data.photos.decoding import Photo, find_photos
from fieldmark.data.photos.samples import read_detections
from fieldmark.data.tables.reader import TABLE_SUFFIXES

Photos = Photo | Iterable[Photo]


class NamedPhoto(NamedTuple):
    name: str
    shown: Photo  # What the model sees of it.
    box: Box | None = None  # As its table gives it.


def named_photos(photos: Photos, crop_to_box: str) -> Iterator[NamedPhoto]:
    is_single = isinstance(photos, str | os.PathLike | bytes | Image.Image) or (
        isinstance(photos, np.ndarray) and photos.ndim < 4 and photos.dtype.kind not in "OU"
    )
    given: Iterable[object] = [photos] if is_single else photos  # type: ignore[assignment]
    for position, photo in enumerate(given):
        if isinstance(photo, bytes | Image.Image | np.ndarray):
            yield NamedPhoto(f"<photo {position}>", photo)
        elif not isinstance(photo, str | os.PathLike):
            raise InputError(f"Photo {position} is a {type(photo).__name__}. Pass paths, PIL images or arrays.")
        elif Path(photo).is_dir():
            # An empty folder is passed on, to be reported as any unreadable photo is.
            yield from (NamedPhoto(str(path), path) for path in find_photos(Path(photo)) or [Path(photo)])
        elif content_suffix(Path(photo)) in TABLE_SUFFIXES:
            paths, regions = read_detections(Path(photo))
            for path, region, crop in zip(paths, regions, crops(regions, crop_to_box), strict=True):
                yield NamedPhoto(str(path), crop or path, region.box if region else None)
        else:
            yield NamedPhoto(os.fspath(photo), photo)
