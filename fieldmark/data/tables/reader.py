"""Tables as people save them: CSV with any separator, TSV and xlsx, read into a header and rows of text."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import MAX_TEXT_BYTES, content_suffix, existing, read_text

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
MAX_CELLS = 50_000_000
_SEPARATORS = "\t;,|"
_FILE_NAME = re.compile(r"\.[a-zA-Z]\w{2,3}\s*$")
_SAMPLE_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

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


def read_table(path: Path) -> Table:
    """Read a table with a header, skipping any title above it. Every row is as wide as the header."""
    rows, separator = _read(path)
    fullest = max((row.filled for row in rows), default=0)
    if fullest < 2:
        raise InputError(
            f"{path}: found no table of two or more columns. Separate them with commas, semicolons or tabs."
        )
    start = next(index for index, row in enumerate(rows) if _is_header(row, fullest))
    header, body = rows[start], rows[start + 1 :]
    body = [row for row in body if row.cells != header.cells]
    if not body:
        raise InputError(f"{path}: has a header on line {header.line} but no rows. Add a row per class.")
    width = len(header.cells)
    for row in body:
        if len(row.cells) > width:
            raise InputError(
                f"{path}:{row.line}: has {len(row.cells)} cells, but the header on line {header.line} has "
                f"{width}. Name every column, and put quotes around a cell that holds the separator."
            )
    if width * len(body) > MAX_CELLS:
        raise _too_many_cells(path)
    padded = [Row(row.line, row.cells + [""] * (width - len(row.cells))) for row in body]
    return Table(path, header.cells, padded, "," if separator == ";" else ".")


def read_rows(path: Path) -> list[Row]:
    """Read the rows that hold anything, without comments, stray spaces and empty columns at the sides."""
    return _read(path)[0]


def read_grid(path: Path) -> Table:
    """Read those rows as a table whose header, if it has one, is still among them."""
    rows, separator = _read(path)
    return Table(path, [], rows, "," if separator == ";" else ".")


def _read(path: Path) -> tuple[list[Row], str]:
    is_workbook = content_suffix(path) in (".xlsx", ".xlsm")
    rows, separator = (_workbook_rows(path), "") if is_workbook else _text_rows(path)
    rows = [row for row in rows if row.cells and not (row.cells[0].startswith("# ") or row.cells == ["#"])]
    margin = min((next(i for i, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    return [Row(row.line, row.cells[margin:]) for row in rows], separator


def _is_header(row: Row, fullest: int) -> bool:
    corner_is_empty = not row.cells[0] and row.filled == fullest - 1
    return corner_is_empty or row.filled > 2 * fullest / 3


def _tidy(line: int, cells: list[str]) -> Row:
    # A file is found only by its exact name, with its two spaces or the narrow one that macOS puts in a time.
    cells = [cell.strip() if _FILE_NAME.search(cell) else " ".join(cell.split()) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return Row(line, cells)


def _text_rows(path: Path) -> tuple[list[Row], str]:
    text = re.sub(r"\Asep=.(?=[\r\n])", "", read_text(path))  # Excel's hint is not a row.
    separator = max(_SEPARATORS, key=lambda candidate: _regularity(text[:_SAMPLE_CHARACTERS], candidate))
    if text.count(separator) > MAX_CELLS:
        raise _too_many_cells(path)
    # Spaces after a closing quote are harmless, but the strict reader would refuse them.
    text = re.sub(rf'" +(?=[{separator}\r\n]|\Z)', '"', text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[Row] = []
    line = 1
    try:
        for cells in reader:
            rows.append(_tidy(line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}:{line}: cannot be read as a table ({error}). Look for a quote that is never closed; "
            'inside a quoted cell, write a quote as "".'
        ) from error
    return rows, separator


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

    try:
        with ZipFile(existing(path)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_TEXT_BYTES:
                raise _too_many_cells(path)
        with path.open("rb") as file:
            sheets = []
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs record the wrong size.
                    lines = enumerate(sheet.iter_rows(), start=1)
                    sheets.append([_tidy(line, [_shown(cell) for cell in cells]) for line, cells in lines])
    except InputError:
        raise
    except Exception as error:  # openpyxl has no one error for a damaged file.
        raise InputError(f"{path}: is not a readable workbook ({error}). Save it again as xlsx.") from error
    return max(sheets, key=lambda rows: sum(row.filled for row in rows), default=[])


def _shown(cell: object) -> str:
    value = getattr(cell, "value", None)
    if isinstance(value, int | float) and "%" in getattr(cell, "number_format", ""):
        return f"{100 * value:.10g}%"
    return "" if value is None else str(value)


def _too_many_cells(path: Path) -> InputError:
    return InputError(f"{path}: is past the limit of {MAX_CELLS:,} cells or 512 MB. Keep only what you need.")
