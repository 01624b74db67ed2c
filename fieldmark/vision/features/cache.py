"""Filling a store from the cache, and encoding only what that lacks."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fieldmark.data.base.cache import Arrays, CacheSection, cache_folder, digest, trim, warn_unwritable
from fieldmark.data.base.errors import InputError
from fieldmark.data.base.progress import log, track
from fieldmark.data.base.scratch import free_bytes
from fieldmark.data.photos.decoding import Photo
from fieldmark.vision.encoder.outputs import Extractor, PhotoFeatures
from fieldmark.vision.features.store import ScratchStore, scratch_store

# Raise this when a change makes the same photo give another entry.
_ENTRY_VERSION = 4
_CACHE = CacheSection("photos")
_PHOTOS_IN_THE_ESTIMATE = 16


@contextmanager
def cached_features(extractor: Extractor, photos: Sequence[Photo], contents: Sequence[str]) -> Iterator[ScratchStore]:
    """Give a store with a row per photo. `contents` holds a digest of each."""
    view = digest(extractor.fingerprint(), extractor.description, _ENTRY_VERSION)
    keys = [digest(view, content) for content in contents]
    with scratch_store(len(photos)) as store:
        missing = []
        for row in track(range(len(keys)), "Reading cached features", unit="photos"):
            if entry := _CACHE.get(keys[row]):
                vector, places, thumbnail, *patches = entry.values()
                store.put(row, PhotoFeatures(vector, places, thumbnail, tuple(patches)))
            else:
                missing.append(row)
        are_few = len(missing) <= 4 * _PHOTOS_IN_THE_ESTIMATE
        has_room = are_few or _estimate(extractor, [photos[row] for row in missing], len(photos))
        results = extractor.features(photos[row] for row in missing)
        for result, row in zip(track(results, "Encoding", unit="photos", total=len(missing)), missing, strict=True):
            if isinstance(result, InputError):
                store.failures[row] = str(result)
            else:
                store.put(row, result)
                if has_room:
                    _CACHE.put(keys[row], _entry(result))
                store.encoded += 1
        if store.encoded:
            trim()
        yield store


def _entry(features: PhotoFeatures) -> Arrays:
    patches = {f"patches{scale}": array.astype(np.float16) for scale, array in enumerate(features.patches)}
    return {"vector": features.vector, "places": features.places, "thumbnail": features.thumbnail, **patches}


def _estimate(extractor: Extractor, missing: Sequence[Photo], total: int) -> bool:
    """Say how long the photos will take and how much room, going by a few. Tell whether the cache has that room."""
    some, began = missing[:: len(missing) // _PHOTOS_IN_THE_ESTIMATE], time.perf_counter()
    entries = [_entry(found) for found in extractor.features(some) if not isinstance(found, InputError)]
    minutes = (time.perf_counter() - began) * len(missing) / len(some) / 60
    # Each photo is written to the cache and to the scratch file.
    needed = 2 * len(missing) * max((sum(array.nbytes for array in entry.values()) for entry in entries), default=0)
    log.info(
        "Encoding %s of %s photos %s: about %.1f minutes, and %s MB of disk.",
        *(f"{len(missing):,}", f"{total:,}", extractor.description, minutes, f"{needed / 1e6:,.0f}"),
    )
    beside_cache, elsewhere = free_bytes(cache_folder()), free_bytes(Path(tempfile.gettempdir()))
    if needed / 2 > (free := max(beside_cache, elsewhere)):
        raise InputError(
            f"The photos' features need {needed / 2e6:,.0f} MB, but neither {cache_folder()} nor the temporary folder "
            f"has over {free / 1e6:,.0f} MB free. Make room, or set FIELDMARK_CACHE to a folder on another disk."
        )
    if needed > beside_cache:
        warn_unwritable(f"it has {beside_cache / 1e6:,.0f} MB free")
    return needed <= beside_cache
