"""Progress and time left for long work, on stderr."""

import logging
import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

log = logging.getLogger("fieldmark")


def track(items: Iterable[Item], label: str, *, unit: str, total: int | None = None) -> Iterable[Item]:
    """Show a bar once the work has lasted a while. In a log file it moves every ten seconds."""
    watched = sys.stderr.isatty()
    return tqdm(
        items,
        desc=label,
        total=total,
        unit=f" {unit}",
        delay=1 if watched else 5,
        mininterval=0.2 if watched else 10,
        smoothing=0.02,
        leave=not watched,
        disable=log.level > logging.INFO,
    )
