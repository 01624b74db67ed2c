"""Tables with a row per class that may have no header: lists, priors and vectors."""

import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from fieldmark.data.classes.names import Names, name_key
from fieldmark.data.tables.class_column import TAXONOMIC_RANKS, header_key, is_class_header, is_id_header
from fieldmark.data.tables.quantities import read_quantity
from fieldmark.data.tables.reader import Row, Table

_NOTES = re.compile(r"(.* )?(notes?|comments?|remarks?)")
_SUMMARY = re.compile(r"(grand |sub)?totals?|sum|mean|average")
_MOST_TITLE_ROWS = 10


def as_table(path: Path, rows: Sequence[Row], *, wanted: Collection[str] = (), names: Names | None = None) -> Table:
    """Take off the header, the title above it and a row of totals. Without a header, its cells are empty."""
    key = (names or Names()).key
    start = _header_position(rows, {key(name) for name in wanted})
    header = [] if start is None else rows[start].cells
    body = list(rows) if start is None else [row for row in rows[start + 1 :] if row.cells != header]
    width = max([len(header), *(len(row.cells) for row in body)])
    body = [Row(row.line, row.cells + [""] * (width - len(row.cells))) for row in body]
    body = [row for row in body if not _is_summary(row, body)]
    return Table(path, header + [""] * (width - len(header)), body)


def is_aside(header: str) -> bool:
    """Tell a column that holds neither the classes nor their numbers."""
    return is_id_header(header) or bool(_NOTES.fullmatch(header_key(header)))


def _header_position(rows: Sequence[Row], wanted: set[str]) -> int | None:
    for position, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        above, below = rows[:position], rows[position + 1 : position + 2]
        # Further down, `label` is one of the classes. A title is narrower, or has an empty line below it.
        if above and above[-1].line == row.line - 1 and above[-1].filled >= row.filled:
            continue
        if not below or wanted & set(map(name_key, row.cells)):
            continue
        if any(map(is_class_header, row.cells)):
            return position
        if row.filled > 1 and any(is_aside(c) or header_key(c) in TAXONOMIC_RANKS for c in row.cells if c.isalpha()):
            return position
        is_first_wide = len(row.cells) > 1 and all(each.filled < len(row.cells) - (not row.cells[0]) for each in above)
        has_words_over_numbers = not any(map(_number, row.cells)) and any(map(_number, below[0].cells))
        if is_first_wide and len(row.cells) == len(below[0].cells) and has_words_over_numbers:
            return position
        if is_first_wide and not row.cells[0] and all(each.cells[0] for each in rows[position + 1 :]):
            return position  # R and pandas leave the corner empty.
    return None


def _number(cell: str) -> tuple[float] | None:
    amount = read_quantity(cell, decimal=".")
    return amount and (amount.low,)


def _is_summary(row: Row, rows: Sequence[Row]) -> bool:
    """Tell a row of totals by its numbers, since a toothpaste may be called Total."""
    if not _SUMMARY.fullmatch(name_key(next(filter(None, row.cells)))):
        return False
    for position, cell in enumerate(row.cells):
        others = [amount[0] for other in rows if other is not row and (amount := _number(other.cells[position]))]
        own = _number(cell) if len(others) > 1 else None
        if own and any(math.isclose(own[0], sum(others) / n, rel_tol=0.01) for n in (1, len(others))):
            return True
    return False
