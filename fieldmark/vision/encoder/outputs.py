"""What an encoder makes of one photo, and what a model then says of it, as plain arrays."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from PIL import Image

from fieldmark.data.base.errors import InputError
from fieldmark.data.photos.decoding import Photo, load_photo

THUMBNAIL_SIZE = 8


class PhotoFeatures(NamedTuple):
    vector: np.ndarray  # (D,) float32
    places: np.ndarray  # (K, 2): the centres of the first scale's patches, as shares of the width and the height.
    thumbnail: np.ndarray  # (8, 8, 3) bytes, by which bursts are found.
    patches: tuple[np.ndarray, ...]  # (K, P) for each scale.
    image_text: np.ndarray | None = None  # (E,): its unit vector by the image-text model, if there is one.


class Scores(NamedTuple):
    """Of one photo or, with a leading axis, of a batch."""

    log_probabilities: np.ndarray  # (C,)
    familiarity: np.ndarray  # Below 0 for an unknown photo.


def averaged(members: Sequence[Scores]) -> Scores:
    """Give an ensemble's scores: the mean of its members' probabilities, and of their familiarities."""
    logs, familiarities = zip(*members, strict=True)
    return Scores(np.logaddexp.reduce(logs) - np.log(len(members)), np.mean(familiarities, axis=0))


class Extractor(Protocol):
    """An encoder, and a way to run it."""

    @property
    def description(self) -> str:
        """Say where and how precisely it runs."""

    def fingerprint(self) -> str:
        """Digest the weights, and what is done with them."""

    def features(self, photos: Iterable[Photo]) -> Iterator[PhotoFeatures | InputError]:
        """Yield, in order, each photo's features or the reason that it has none."""


class Scorer(Protocol):
    """A whole model, and a way to run it."""

    def scores(self, photos: Iterable[Photo], bias: np.ndarray | None = None) -> Iterator[Scores | InputError]:
        """Yield, in order, each photo's scores or the reason that it has none.

        Args:
            bias: what the caller will add to them, which bears on how hard a ladder looks.
        """


def decode(photo: Photo, size: int) -> np.ndarray | InputError:
    try:
        return load_photo(photo, size=size)
    except InputError as error:
        return error


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(pixels).resize((THUMBNAIL_SIZE,) * 2, Image.Resampling.BOX))
