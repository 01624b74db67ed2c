"""Running many photos through the encoder, with decoding overlapped."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from fieldmark.data.errors import InputError
from fieldmark.data.photos import Photo, load_photo
from fieldmark.vision.encoder import Encoder, View

THUMBNAIL_SIZE = 8


class PhotoFeatures(NamedTuple):
    vector: np.ndarray  # (D,) float32
    patches: np.ndarray  # (K, P) float16
    places: np.ndarray  # (K, 2): each patch's centre, as shares of the width and the height.
    thumbnail: np.ndarray  # (8, 8, 3) bytes, by which bursts are found.


def encode_batches(
    encoder: Encoder, photos: Iterable[Photo], *, precision: torch.dtype
) -> Iterator[list[PhotoFeatures | InputError]]:
    """Yield, in order and a batch at a time, each photo's features or the reason that it has none."""
    batch_size = 8 if encoder.mean.device.type == "cpu" else 64
    pending: deque[Future[np.ndarray | InputError]] = deque()
    with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as decoders:
        for photo in photos:
            pending.append(decoders.submit(_decode, photo, encoder.spec.image_size))
            if len(pending) == 2 * batch_size:
                yield _encode(encoder, [pending.popleft().result() for _ in range(batch_size)], precision)
        while pending:
            count = min(batch_size, len(pending))
            yield _encode(encoder, [pending.popleft().result() for _ in range(count)], precision)


def look(encoder: Encoder, batch: list[np.ndarray], precision: torch.dtype) -> View:
    """Run decoded photos through the backbone."""
    device = encoder.mean.device
    with torch.inference_mode(), torch.autocast(device.type, precision, enabled=precision != torch.float32):
        return encoder(torch.from_numpy(np.stack(batch)).to(device))


def _decode(photo: Photo, size: int) -> np.ndarray | InputError:
    try:
        return load_photo(photo, size=size)
    except InputError as error:
        return error


def _encode(
    encoder: Encoder, batch: list[np.ndarray | InputError], precision: torch.dtype
) -> list[PhotoFeatures | InputError]:
    readable = [pixels for pixels in batch if not isinstance(pixels, InputError)]
    features = iter(_features(encoder, readable, precision) if readable else ())
    return [item if isinstance(item, InputError) else next(features) for item in batch]


def _features(encoder: Encoder, batch: list[np.ndarray], precision: torch.dtype) -> list[PhotoFeatures]:
    view = look(encoder, batch, precision)
    vectors, patches = view.encoded()
    thumbnails = [
        np.asarray(Image.fromarray(pixels).resize((THUMBNAIL_SIZE,) * 2, Image.Resampling.BOX)) for pixels in batch
    ]
    return list(
        map(PhotoFeatures, *(part.cpu().numpy() for part in (vectors, patches.half(), view.places())), thumbnails)
    )
