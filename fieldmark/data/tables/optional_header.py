"""Tables with a row per class that may have no header: lists, priors and vectors."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from fieldmark.data.classes.names import Names, name_key
from fieldmark.data.tables.class_column import TAXONOMIC_RANKS, header_key, is_class_header, is_id_header
from fieldmark.data.tables.quantities import read_quantity
from fieldmark.data.tables.reader import Row, Table

_NOTES = re.compile(r"(.* )?(notes?|comments?|remarks?)")
_SUMMARY = re.compile(r"(grand |sub)?totals?|sum|(?P<mean>mean|average)")
_MOST_TITLE_ROWS = 10


def with_header(grid: Table, *, wanted: Collection[str] = (), names: Names | None = None) -> Table:
    """Take off the header, the title above it and a row of totals. Without a header, its cells are empty."""
    rows, key = grid.rows, (names or Names()).key
    start = _header_position(rows, {key(name) for name in wanted})
    header = [] if start is None else rows[start].cells
    body = list(rows) if start is None else [row for row in rows[start + 1 :] if row.cells != header]
    width = max([len(header), *(len(row.cells) for row in body)])
    body = [Row(row.line, row.cells + [""] * (width - len(row.cells))) for row in body]
    body = [row for row in body if not _is_summary(row, body, grid.usual_decimal)]
    return replace(grid, header=header + [""] * (width - len(header)), rows=body)


def is_aside(header: str) -> bool:
    """Tell a column that holds neither the classes nor their numbers."""
    return is_id_header(header) or bool(_NOTES.fullmatch(header_key(header)))


def _header_position(rows: Sequence[Row], wanted: set[str]) -> int | None:
    for position, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        above, below = rows[:position], rows[position + 1 : position + 2]
        # Further down, `label` is one of the classes. A title is narrower, or has an empty line below it.
        if above and above[-1].line == row.line - 1 and above[-1].filled >= row.filled:
            continue
        if wanted & set(map(name_key, row.cells)):
            continue
        if (below or row.filled > 1) and any(map(is_class_header, row.cells)):
            return position
        if not below:
            continue
        words = [cell for cell in row.cells if cell.lower() != "no" and not any(map(str.isdigit, cell))]
        if row.filled > 1 and any(is_aside(cell) or header_key(cell) in TAXONOMIC_RANKS for cell in words):
            return position
        is_first_wide = len(row.cells) > 1 and all(each.filled < len(row.cells) - (not row.cells[0]) for each in above)
        has_words_over_numbers = not _has_number(row) and _has_number(below[0])
        if is_first_wide and len(row.cells) == len(below[0].cells) and has_words_over_numbers:
            return position
        # R and pandas leave the corner empty, and number the columns that have no names.
        has_empty_corner = not row.cells[0] and all(each.cells[0] for each in rows[position + 1 :])
        is_numbered = len(row.cells) > 2 and row.cells[1:] == list(map(str, range(len(row.cells) - 1)))
        if is_first_wide and (has_empty_corner or (is_numbered and not all(map(str.isdigit, below[0].cells[1:])))):
            return position
    return None


def _has_number(row: Row) -> bool:
    return any(read_quantity(cell, decimal=".") for cell in row.cells)


def _is_summary(row: Row, rows: Sequence[Row], decimal: str) -> bool:
    """Tell a row of totals by its numbers, since a toothpaste may be called Total."""
    word = _SUMMARY.fullmatch(name_key(next(filter(None, row.cells))))
    if not word or not _has_number(row):
        return False
    for position, cell in enumerate(row.cells):
        if own := read_quantity(cell, decimal=decimal):
            amounts = (read_quantity(other.cells[position], decimal=decimal) for other in rows if other is not row)
            others = [amount.low for amount in amounts if amount]
            if not others or not math.isclose(
                own.low, sum(others) / (len(others) if word["mean"] else 1), rel_tol=0.01
            ):
                return False
    return True
