"""Arrays kept on disk under a digest of everything that they were computed from.

An entry is a zip of arrays, so a damaged one fails its checksum and counts as missing. Entries are written
whole and read whole, which lets runs share the cache and lets any entry be deleted at any time. A cache that
cannot be written costs only time, so that is a warning.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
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
            with path.open("rb") as file, np.load(file, allow_pickle=False) as entry:
                # numpy 2.0 and 2.1 saved this option of `savez` as one more array.
                arrays = {name: entry[name] for name in entry if name != "allow_pickle"}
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


def trim(limit: int | None = None) -> None:
    """Delete the entries that were used longest ago, until the rest fit in the limit."""
    room = cache_limit() if limit is None else limit
    entries = [entry for name in SECTIONS for entry in CacheSection(name).entries()]
    for path, status in sorted(entries, key=lambda entry: -entry[1].st_mtime):
        room -= status.st_size
        if room < 0:
            with writing_if_possible():
                path.unlink(missing_ok=True)
