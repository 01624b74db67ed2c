"""A run's photo features: taken from the cache or encoded into it, with the patches kept on disk."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np
import torch
from torch import Tensor

from fieldmark.data.cache import Shelf, cache_folder, digest, trim
from fieldmark.data.errors import InputError
from fieldmark.data.progress import log, track
from fieldmark.vision.encoder import Encoded, Encoder
from fieldmark.vision.encoding import PhotoFeatures, encode_batches

# Raise this when a change makes the same photo give another entry.
_ENTRY_VERSION = 2
_SHELF = Shelf("photos")


@dataclass
class FeatureStore:
    """Features by row. Patches are read from a scratch file, so memory does not grow with them."""

    scratch: IO[bytes]
    rows: int
    vectors: Tensor = field(init=False)  # (N, D)
    places: Tensor = field(init=False)  # (N, K, 2)
    thumbnails: Tensor = field(init=False)  # (N, 8, 8, 3)
    patch_shape: tuple[int, ...] = ()
    failures: dict[int, str] = field(default_factory=dict)
    encoded: int = 0

    def put(self, row: int, features: PhotoFeatures) -> None:
        if not self.patch_shape:
            self.patch_shape = features.patches.shape
            self.vectors = torch.zeros(self.rows, len(features.vector))
            self.places = torch.zeros(self.rows, *features.places.shape)
            self.thumbnails = torch.zeros(self.rows, *features.thumbnail.shape, dtype=torch.uint8)
        self.vectors.numpy()[row] = features.vector
        self.places.numpy()[row] = features.places
        self.thumbnails.numpy()[row] = features.thumbnail
        self.scratch.seek(row * features.patches.nbytes)
        self.scratch.write(features.patches.tobytes())

    def take(self, rows: Tensor, device: torch.device | None = None, *, patches: bool = True) -> Encoded:
        kept, width = self.patch_shape
        buffer = np.empty((len(rows), kept if patches else 0, width), dtype=np.float16)
        for target, row in zip(buffer, rows.tolist() if patches else (), strict=False):
            self.scratch.seek(row * target.nbytes)
            self.scratch.readinto(target)  # type: ignore[attr-defined]
        return Encoded(self.vectors[rows].to(device), torch.from_numpy(buffer).to(device).float())


@contextmanager
def scratch_store(rows: int) -> Iterator[FeatureStore]:
    # Beside the cache, because the system's temporary folder may live in memory.
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_folder()) as scratch:
        yield FeatureStore(scratch, rows)


@contextmanager
def cached_features(
    encoder: Encoder, paths: Sequence[Path], digests: Sequence[str], *, precision: torch.dtype
) -> Iterator[FeatureStore]:
    """Give a store with a row per photo, encoding only those whose content the cache lacks."""
    view = digest(encoder.fingerprint(), str(precision), _ENTRY_VERSION)
    keys = [digest(view, content) for content in digests]
    with scratch_store(len(paths)) as store:
        missing = []
        for row in track(range(len(keys)), "Reading cached features", unit="photos"):
            if entry := _SHELF.get(keys[row]):
                store.put(row, PhotoFeatures(**entry))
            else:
                missing.append(row)
        if missing:
            kind = str(precision).removeprefix("torch.")
            log.info("Encoding %d of %d photos on %s in %s.", len(missing), len(paths), encoder.mean.device, kind)
        batches = encode_batches(encoder, (paths[row] for row in missing), precision=precision)
        results = track((item for batch in batches for item in batch), "Encoding", unit="photos", total=len(missing))
        for result, row in zip(results, missing, strict=True):
            if isinstance(result, InputError):
                store.failures[row] = str(result)
            else:
                store.put(row, result)
                _SHELF.put(keys[row], result._asdict())
                store.encoded += 1
        if store.encoded:
            trim()
        yield store
