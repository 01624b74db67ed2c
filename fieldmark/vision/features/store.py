"""A run's photo features, by row: kept on disk or, where they are too large for that, encoded when asked for."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.progress import track
from fieldmark.data.base.scratch import ScratchFile
from fieldmark.data.base.threads import overlapped
from fieldmark.data.photos.decoding import Photo, load_photo
from fieldmark.vision.encoder.encoder import Encoded
from fieldmark.vision.encoder.outputs import THUMBNAIL_SIZE, PhotoFeatures, decode, thumbnail
from fieldmark.vision.runtime.torch_runner import TorchExtractor

_ROWS_AT_ONCE = 128


class FeatureStore(ABC):
    vectors: Tensor  # (N, D)
    patch_widths: tuple[int, ...]
    image_text: Tensor | None = None  # (N, E): the vectors by the image-text model.

    def __init__(self, rows: int) -> None:
        self.thumbnails = torch.zeros(rows, THUMBNAIL_SIZE, THUMBNAIL_SIZE, 3, dtype=torch.uint8)
        self.failures: dict[int, str] = {}
        self.encoded = 0  # The photos that no cache held.

    def batches(self, rows: Tensor, device: torch.device | None = None, *, patches: bool = True) -> Iterator[Encoded]:
        """Yield the rows in order, as many at a time as memory allows."""
        parts = rows.split(8 * _ROWS_AT_ONCE)
        found = self._with_patches(rows, device) if patches else (Encoded(self.vectors[p].to(device)) for p in parts)
        for encoded in found:
            batch, rows = rows.tensor_split([len(encoded.vectors)])
            yield encoded if self.image_text is None else encoded._replace(image_text=self.image_text[batch].to(device))

    @abstractmethod
    def _with_patches(self, rows: Tensor, device: torch.device | None) -> Iterator[Encoded]: ...


class ScratchStore(FeatureStore):
    """Patches are read from a scratch file, so memory does not grow with them."""

    def __init__(self, scratch: ScratchFile, rows: int) -> None:
        super().__init__(rows)
        self._scratch = scratch
        self._shapes: list[tuple[int, ...]] = []
        self.vectors = torch.zeros(rows, 0)

    def put(self, row: int, features: PhotoFeatures) -> None:
        if not self.vectors.shape[1]:
            self._shapes = [patches.shape for patches in features.patches]
            self.patch_widths = tuple(width for _, width in self._shapes)
            self.vectors = torch.zeros(len(self.thumbnails), len(features.vector))
            self._places = torch.zeros(len(self.thumbnails), *features.places.shape)
        self.vectors.numpy()[row] = features.vector
        self._places.numpy()[row] = features.places
        self.thumbnails.numpy()[row] = features.thumbnail
        content = b"".join(patches.astype(np.float16, copy=False).tobytes() for patches in features.patches)
        self._scratch.seek(row * len(content))
        self._scratch.write(content)

    def take(self, rows: Tensor, device: torch.device | None = None) -> Encoded:
        sizes = [kept * width for kept, width in self._shapes]
        buffer = np.empty((len(rows), sum(sizes)), dtype=np.float16)
        for target, row in zip(buffer, rows.tolist(), strict=True):
            self._scratch.seek(row * target.nbytes)
            self._scratch.readinto(target)
        flat = torch.from_numpy(buffer).to(device).float().split(sizes, dim=1)
        scales = tuple(part.unflatten(1, shape) for part, shape in zip(flat, self._shapes, strict=True))
        return Encoded(self.vectors[rows].to(device), scales, self._places[rows])

    def _with_patches(self, rows: Tensor, device: torch.device | None) -> Iterator[Encoded]:
        return (self.take(part, device) for part in rows.split(_ROWS_AT_ONCE))


@contextmanager
def scratch_store(rows: int) -> Iterator[ScratchStore]:
    with ScratchFile() as scratch:
        yield ScratchStore(scratch, rows)


class LiveStore(FeatureStore):
    """For an encoder that is being trained, or whose whole patch maps, at megabytes a photo, are read."""

    def __init__(self, extractor: TorchExtractor, photos: Sequence[Photo]) -> None:
        super().__init__(len(photos))
        self.extractor, self.photos = extractor, photos
        self.patch_widths, self._size = extractor.encoder.patch_widths, extractor.encoder.spec.image_size
        decoded = overlapped(partial(decode, size=self._size), photos)
        for row, pixels in enumerate(track(decoded, "Checking photos", unit="photos", total=len(photos))):
            if isinstance(pixels, InputError):
                self.failures[row] = str(pixels)
            else:
                self.thumbnails.numpy()[row] = thumbnail(pixels)
                self.encoded += 1

    @cached_property
    def vectors(self) -> Tensor:  # type: ignore[override]
        rows = torch.tensor([row for row in range(len(self.photos)) if row not in self.failures])
        total = -(-len(rows) // self.extractor.batch_size)
        batches = track(self.batches(rows), "Encoding", unit="batches", total=total)
        found = torch.cat([batch.vectors.cpu() for batch in batches])
        return found.new_zeros(len(self.photos), found.shape[1]).index_copy(0, rows, found)

    def forget(self) -> None:
        """Drop what the encoder gave before it was trained further."""
        vars(self).pop("vectors", None)

    def _with_patches(self, rows: Tensor, device: torch.device | None) -> Iterator[Encoded]:
        count = self.extractor.batch_size
        photos = (self.photos[row] for row in rows.tolist())
        decoded = overlapped(partial(load_photo, size=self._size), photos, ahead=2 * count)
        for start in range(0, len(rows), count):
            yield self.extractor.look([next(decoded) for _ in rows[start : start + count]])
