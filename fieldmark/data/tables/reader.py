"""Tables as people save them: CSV with any separator, TSV and xlsx, read into a header and rows of text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.files import MAX_TEXT_BYTES, content_suffix, existing, read_text
from fieldmark.data.base.progress import log

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
MAX_CELLS = 50_000_000
_SEPARATORS = "\t;,|"
_FILE_NAME = re.compile(r"\.[a-zA-Z]\w{2,3}\s*$")
_SAMPLE_CHARACTERS = 1_000_000
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]
    fault: str = ""  # Why its cells cannot be trusted, as the end of a sentence that starts with its line.

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[Row]
    usual_decimal: str = "."  # Where numbers have decimal commas, spreadsheets separate by semicolons.

    def column(self, index: int) -> list[str]:
        return [row.cells[index] for row in self.rows]


class _Sheet(NamedTuple):
    rows: list[Row]
    separator: str = ""
    widths: Mapping[int, int] = {}  # By line, with the empty cells at its end. A workbook's cells cannot shift.

    @property
    def usual_decimal(self) -> str:
        return "," if self.separator == ";" else "."


def read_table(path: Path, *, keep_faulty: bool = False) -> Table:
    """Read a table with a header, skipping any title above it. Every row is as wide as the header.

    Args:
        keep_faulty: give a row that cannot be read with its `fault`, and do not stop at it.
    """
    sheet = _read(path)
    rows = sheet.rows
    if max((row.filled for row in rows), default=0) < 2:
        _refuse_faults(path, rows)
        raise InputError(
            f"{path}: found no table of two or more columns. Separate them with commas, semicolons or tabs."
        )
    start = _header_position(rows)
    header, body = rows[start], rows[start + 1 :]
    _refuse_faults(path, [header])
    body = [row for row in body if row.cells != header.cells]
    if not body:
        raise InputError(f"{path}: has a header on line {header.line} but no rows. Add a row per class.")
    width = len(header.cells)
    if width * len(body) > MAX_CELLS:
        raise _too_many_cells(path)

    def fitted(row: Row) -> Row:
        # A spreadsheet pads its header out to any notes beside the table. Without that, cells may have shifted.
        is_shifted = len(row.cells) > sheet.widths.get(header.line, len(row.cells))
        fault = row.fault or is_shifted * (
            f"has {len(row.cells)} cells, but the header on line {header.line} has {width}. "
            "Name every column, and put quotes around a cell that holds the separator."
        )
        return Row(row.line, row.cells[:width] + [""] * (width - len(row.cells)), fault)

    if beside := [row.line for row in body if len(row.cells) > width and not fitted(row).fault]:
        log.warning("%s: left out cells that have no header, on lines %s", path, listing(beside))
    body = [row for row in map(fitted, body) if row.filled or row.fault]
    if not keep_faulty:
        _refuse_faults(path, body)
    return Table(path, header.cells, body, sheet.usual_decimal)


def read_rows(path: Path) -> list[Row]:
    """Read the rows that hold anything, without comments, stray spaces and empty columns at the sides."""
    return read_grid(path).rows


def read_grid(path: Path) -> Table:
    """Read those rows as a table whose header, if it has one, is still among them."""
    sheet = _read(path)
    _refuse_faults(path, sheet.rows)
    return Table(path, [], sheet.rows, sheet.usual_decimal)


def is_comment(cells: Sequence[str]) -> bool:
    """Tell a comment, or the fence around a table that was copied from a chat or a README."""
    return cells[0].startswith(("# ", "```")) or list(cells) == ["#"]


def _refuse_faults(path: Path, rows: Sequence[Row]) -> None:
    if faulty := next((row for row in rows if row.fault), None):
        raise InputError(f"{path}:{faulty.line}: {faulty.fault}")


def _read(path: Path) -> _Sheet:
    sheet = _Sheet(_workbook_rows(path)) if content_suffix(path) in (".xlsx", ".xlsm") else _text_rows(path)
    rows = [row for row in sheet.rows if row.cells and not is_comment(row.cells)]
    margin = min((next(i for i, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    return sheet._replace(
        rows=[replace(row, cells=row.cells[margin:]) for row in rows] if margin else rows,
        widths={line: width - margin for line, width in sheet.widths.items()},
    )


def _header_position(rows: Sequence[Row]) -> int:
    """Find the first row that is nearly as full as any. A title is narrower, and notes may make a row wider."""
    fullest = max(row.filled for row in rows)
    start = next(
        position
        for position, row in enumerate(rows)
        if row.filled > 2 * fullest / 3 or (not row.cells[0] and row.filled == fullest - 1)
    )
    uses = Counter(column for row in rows[start:] for column, cell in enumerate(row.cells) if cell)
    for position, row in enumerate(rows[:start]):
        # The row that was found is no header if what it has beyond an earlier row heads next to nothing.
        beyond = [count for column, count in uses.items() if column >= len(row.cells)]
        is_whole = row.filled == len(row.cells) > 1 and not any(cell[0].isdigit() for cell in row.cells)
        if is_whole and beyond and max(beyond) <= max(1, (len(rows) - position) // 4) and len(rows) - position > 2:
            return position
    return start


def _tidy(line: int, cells: list[str]) -> Row:
    # A file is found only by its exact name, with its two spaces or the narrow one that macOS puts in a time.
    cells = [cell.strip() if _FILE_NAME.search(cell) else " ".join(cell.split()) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return Row(line, cells)


def _text_rows(path: Path) -> _Sheet:
    text = re.sub(r"\Asep=.(?=[\r\n])", "", read_text(path))  # Excel's hint is not a row.
    text = text.replace("\r\r\n", "\r\n")  # A file that was converted twice has one line there, not two.
    separator = max(_SEPARATORS, key=lambda candidate: _regularity(text[:_SAMPLE_CHARACTERS], candidate))
    if text.count(separator) > MAX_CELLS:
        raise _too_many_cells(path)
    # Spaces after a closing quote are harmless, but the strict reader would refuse them.
    lines = io.StringIO(re.sub(rf'" +(?=[{separator}\r\n]|\Z)', '"', text), newline="").readlines()
    rows: list[Row] = []
    widths, done = {}, 0
    while done < len(lines):
        first, rest = done, map(lines.__getitem__, range(done, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                rows.append(_tidy(done + 1, cells))
                widths[done + 1], done = len(cells), first + reader.line_num
        except csv.Error as error:  # Reading goes on from the next line, so one quote spoils one row.
            fault = (
                f"cannot be read as a table ({error}). Look for a quote that is never closed; "
                'inside a quoted cell, write a quote as "".'
            )
            cells = [cell.replace('"', "") for cell in lines[done].split(separator)]
            done += 1
            rows.append(replace(_tidy(done, cells), fault=fault))
    return _Sheet(rows, separator, widths)


def _regularity(sample: str, separator: str) -> int:
    """Rate a separator by the rows that it splits, and by how many of them it splits alike."""
    try:
        rows = csv.reader(io.StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True)
        widths = Counter(len(cells) for cells in rows if sum(map(bool, cells)) > 1)
    except csv.Error:
        return 0
    return widths.total() + max(widths.values(), default=0)


def _workbook_rows(path: Path) -> list[Row]:
    from openpyxl import load_workbook  # Slow to import.
    from openpyxl.utils import range_boundaries

    try:
        with ZipFile(existing(path)) as archive, path.open("rb") as file:
            if sum(member.file_size for member in archive.infolist()) > MAX_TEXT_BYTES:
                raise _too_many_cells(path)
            sheets = []
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs record the wrong size.
                    grid = [[_shown(cell) for cell in cells] for cells in sheet.iter_rows()]
                    # The streaming reader does not give merged cells, and the other one needs far more memory.
                    for merged in _MERGED.findall(archive.read(sheet._worksheet_path)):
                        _fill_down(grid, *range_boundaries(merged.decode()))
                    sheets.append([_tidy(line, cells) for line, cells in enumerate(grid, start=1)])
    except InputError:
        raise
    except Exception as error:  # openpyxl has no one error for a damaged file.
        raise InputError(f"{path}: is not a readable workbook ({error}). Save it again as xlsx.") from error
    return max(sheets, key=lambda rows: sum(row.filled for row in rows), default=[])


def _fill_down(grid: list[list[str]], column: int, top: int, _right: int, bottom: int) -> None:
    """Give every row of a merged cell its value. One that only spans columns is a title, and stays one cell."""
    if top <= len(grid) and column <= len(grid[top - 1]):
        for cells in grid[top:bottom]:
            if any(cells):
                cells += [""] * (column - len(cells))
                cells[column - 1] = grid[top - 1][column - 1]


def _shown(cell: object) -> str:
    value = getattr(cell, "value", None)
    if isinstance(value, int | float) and "%" in getattr(cell, "number_format", ""):
        return f"{100 * value:.10g}%"
    return "" if value is None else str(value)


def _too_many_cells(path: Path) -> InputError:
    return InputError(f"{path}: is past the limit of {MAX_CELLS:,} cells or 512 MB. Keep only what you need.")
