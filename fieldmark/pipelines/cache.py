"""`cache`: what the cache holds."""

from dataclasses import dataclass
from pathlib import Path

from fieldmark.data.base.cache import SECTIONS, CacheSection, cache_folder, cache_limit, trim


@dataclass(frozen=True)
class CacheReport:
    folder: Path
    limit: int  # Bytes.
    sections: dict[str, tuple[int, int]]  # Entries and bytes of each kind.


def cache(*, clear: bool = False) -> CacheReport:
    """Describe the cache, after emptying it if asked. That is safe while other runs are using it."""
    if clear:
        trim(limit=-1)
    sizes = {name: [status.st_size for _, status in CacheSection(name).entries()] for name in SECTIONS}
    return CacheReport(cache_folder(), cache_limit(), {name: (len(each), sum(each)) for name, each in sizes.items()})
