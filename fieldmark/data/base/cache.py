"""Arrays kept on disk under a digest of everything that they were computed from.

An entry is a zip of arrays, so a damaged one fails its checksum and counts as missing. Entries are written
whole and read whole, which lets runs share the cache and lets any entry be deleted at any time. A cache that
cannot be written costs only time, so that is a warning.
"""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import replacing
from fieldmark.data.base.progress import log

Arrays = dict[str, np.ndarray]

DEFAULT_LIMIT_GB = 20.0
SECTIONS = ("photos", "encoders", "texts", "spaces", "words", "dumps", "downloads")
_HEADER_START = 10  # Of an .npy file, after its signature and two bytes of length.
_warned_of: set[Path] = set()


def digest(*parts: object) -> str:
    """Fingerprint values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def cache_folder() -> Path:
    return Path(os.environ.get("FIELDMARK_CACHE") or user_cache_path("fieldmark")).expanduser()


def cache_limit() -> int:
    """Give the size, in bytes, that `trim` keeps the cache under."""
    given = os.environ.get("FIELDMARK_CACHE_GB") or DEFAULT_LIMIT_GB
    try:
        return int(float(given) * 1e9)
    except (ValueError, OverflowError):
        raise InputError(f"FIELDMARK_CACHE_GB={given}: expected a number of gigabytes, such as 20.") from None


def warn_unwritable(cause: str | None) -> None:
    if (folder := cache_folder()) not in _warned_of:
        _warned_of.add(folder)
        log.warning(
            "%s: cannot be written (%s), so this run goes on without caching. Set FIELDMARK_CACHE to another folder.",
            *(folder, cause),
        )


@contextmanager
def writing_if_possible() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        warn_unwritable(error.strerror)


@dataclass(frozen=True)
class CacheSection:
    """One kind of entry."""

    name: str

    def _path(self, key: str) -> Path:
        return cache_folder() / self.name / key[:2] / f"{key}.npz"

    def get(self, key: str) -> Arrays | None:
        path = self._path(key)
        try:
            with zipfile.ZipFile(path) as entry:
                arrays = {name.removesuffix(".npy"): _array(entry.read(name)) for name in entry.namelist()}
            arrays.pop("allow_pickle", None)  # numpy 2.0 and 2.1 saved this option of `savez` as one more array.
        except Exception:  # Damage shows as many kinds of error, and all of them mean "compute it again".
            return None
        with suppress(OSError):
            os.utime(path)
        return arrays

    def put(self, key: str, arrays: Mapping[str, Any]) -> None:
        with writing_if_possible(), replacing(self._path(key), durable=False) as file:
            np.savez(file, **arrays)

    def entries(self) -> Iterator[tuple[Path, os.stat_result]]:
        # The patterns are narrow because FIELDMARK_CACHE may name a folder that holds other files too.
        for pattern in (f"??/{'?' * 64}.npz", "??/.*.npz.*.partial"):
            for path in (cache_folder() / self.name).glob(pattern):
                with suppress(OSError):
                    yield path, path.stat()


def _array(content: bytes) -> np.ndarray:
    """Do as `np.load` does. It would parse the same few headers for every photo, which takes most of its time."""
    start = _HEADER_START + int.from_bytes(content[_HEADER_START - 2 : _HEADER_START], "little")
    shape, is_fortran, dtype = _header(content[_HEADER_START - 2 : start])
    return np.frombuffer(content, dtype, offset=start).reshape(shape, order="F" if is_fortran else "C").copy()


@lru_cache
def _header(content: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    return np.lib.format.read_array_header_1_0(io.BytesIO(content))


def trim(limit: int | None = None) -> None:
    """Delete the entries that were used longest ago, until the rest fit in the limit."""
    room = cache_limit() if limit is None else limit
    entries = [entry for name in SECTIONS for entry in CacheSection(name).entries()]
    for path, status in sorted(entries, key=lambda entry: -entry[1].st_mtime):
        room -= status.st_size
        if room < 0:
            with writing_if_possible():
                path.unlink(missing_ok=True)
