"""Statements in the columns of a table of photos."""

from contextlib import suppress
from functools import cache, lru_cache

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.progress import log
from fieldmark.data.photos.samples import Sighting
from fieldmark.pipelines.observer.guide import Guide
from fieldmark.pipelines.observer.statements import Statement

_MOST_WARNINGS = 20


class ColumnReader:
    """Reads one query's rows. A cell that cannot be read is told once, and costs its photo nothing else."""

    def __init__(self, guide: Guide) -> None:
        self._guide, self._spoilt = guide, set[tuple[str, str]]()
        self._is_fact = cache(self._match)
        self._statement = lru_cache(maxsize=256)(guide.statement)

    def _match(self, header: str) -> bool:
        if names := self._guide.meanings(header):
            log.info("Reading the column '%s' as the fact '%s'.", header, "' or '".join(names))
        return bool(names)

    def statements(self, sighting: Sighting) -> list[Statement]:
        found, fact_group = [], self._as_fact(sighting)
        for header, cell in sighting.cells.items():
            if (header != sighting.group_header or fact_group) and self._is_fact(header):
                try:
                    found.append(self._statement(header, cell))
                except InputError as error:
                    if (header, cell) not in self._spoilt and len(self._spoilt) < _MOST_WARNINGS:
                        self._spoilt.add((header, cell))
                        log.warning("%s: left out the cell under '%s': %s", sighting.where, header, error)
        return found

    def group(self, sighting: Sighting) -> tuple[str, ...]:
        return () if self._as_fact(sighting) else sighting.group

    def _as_fact(self, sighting: Sighting) -> bool:
        """Tell a column `group` that says `Hound Group`, as the knowledge does, from one that marks bursts."""
        cell = sighting.cells.get(sighting.group_header, "")
        with suppress(InputError):
            return bool(cell and not cell.isdigit() and self._statement(sighting.group_header, cell))
        return False
