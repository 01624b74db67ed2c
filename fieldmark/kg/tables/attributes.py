"""Attribute tables, wide or long, read into each class's facts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.progress import log
from fieldmark.data.classes.facts import Fact
from fieldmark.data.classes.names import NAME_HEADERS, SUMMARY_ROWS, Names, name_key
from fieldmark.data.photos.cub import cub_attributes, find_cub
from fieldmark.data.tables.quantities import decimal_mark, read_quantity
from fieldmark.data.tables.reader import Row, Table, read_table
from fieldmark.kg.tables.cells import is_unknown
from fieldmark.kg.tables.column_kinds import Header, infer_columns
from fieldmark.kg.tables.columns import Column

_ATTRIBUTE_HEADERS = {"attribute", "trait", "property", "feature", "relation", "variable", "character"}
_VALUE_HEADERS = {"value", "strength", "score", "state"}


@dataclass(frozen=True)
class Cell:
    line: int
    row: str
    column: str
    text: str


@dataclass(frozen=True)
class AttributeTable:
    facts: dict[str, list[Fact]]  # By the name in the row.
    columns: dict[str, Column]  # By header.
    identifiers: dict[str, list[str]]  # By the name in the row: its scientific name, for one.


def read_attributes(
    path: Path, names: Names, *, classes: Sequence[str] = (), known: Sequence[Column] = ()
) -> AttributeTable:
    """Read a table, or a CUB folder.

    Args:
        classes: the classes that are wanted, if known, which helps to find the column that names them.
        known: readings from an earlier table, which columns of the same name keep.
    """
    if path.is_dir():
        root = find_cub(path)
        if root is None:
            raise InputError(f"{path}: is a folder, but not CUB's. Pass a CSV, TSV or xlsx file as --attributes.")
        table = cub_attributes(root)
    else:
        table = read_table(path)
    cells = _cells(table, names, classes)
    if not cells:
        raise InputError(f"{path}: names classes but says nothing about them. Fill in its other columns.")
    return read_cells(cells, known=known, where=table.path, usual_decimal=table.usual_decimal)


def read_cells(
    cells: Sequence[Cell], *, known: Sequence[Column], where: Path, usual_decimal: str = "."
) -> AttributeTable:
    headers = {text: Header.parse(text) for text in dict.fromkeys(cell.column for cell in cells)}
    cells = [cell for cell in cells if not is_unknown(cell.text)]
    texts: dict[Header, list[str]] = {header: [] for header in headers.values()}
    for cell in cells:
        texts[headers[cell.column]].append(cell.text)
    decimal = decimal_mark((cell.text for cell in cells), otherwise=usual_decimal)
    readings = _keep_known(infer_columns(texts, decimal=decimal), {column.key: column for column in known})

    facts: dict[str, list[Fact]] = {}
    identifiers: dict[str, list[str]] = {}
    stated: dict[tuple[str, str], list[Fact]] = {}
    first_cell: dict[tuple[str, Header], Cell] = {}
    for cell in cells:
        header = headers[cell.column]
        column = readings[header]
        try:
            if (cell.column, cell.text) not in stated:
                stated[cell.column, cell.text] = column.facts(cell.text, decimal=decimal, header_unit=header.unit)
        except ValueError as error:
            raise InputError(
                f"{where}:{cell.line}: '{cell.text}' under '{cell.column}' {error}. Correct it, or leave it empty."
            ) from None
        new = stated[cell.column, cell.text]
        first = first_cell.setdefault((cell.row, header), cell)
        is_single = column.kind in ("strengths", "measurements") and first is not cell
        if is_single and [f.strength for f in stated[first.column, first.text]] != [f.strength for f in new]:
            raise InputError(
                f"{where}:{cell.line}: '{cell.row}' has '{cell.text}' under '{cell.column}', but "
                f"'{first.text}' on line {first.line}. Keep one of them."
            )
        facts.setdefault(cell.row, []).extend(new)
        if column.kind == "identifiers" or column.relation.endswith("name"):
            identifiers.setdefault(cell.row, []).append(cell.text)
    return AttributeTable(facts, {text: readings[header] for text, header in headers.items()}, identifiers)


def _keep_known(inferred: dict[Header, Column], known: Mapping[tuple[str, str], Column]) -> dict[Header, Column]:
    readings = {}
    for header, column in inferred.items():
        earlier = known.get(column.key)
        if earlier is None or earlier.kind == "empty":
            readings[header] = column
        elif earlier.kind == column.kind == "strengths" and (header.value or column.full > earlier.full):
            readings[header] = replace(earlier, full=column.full)  # Each table may use its own scale.
        else:
            readings[header] = earlier
    return readings


def _cells(table: Table, names: Names, classes: Sequence[str]) -> list[Cell]:
    keys = [name_key(cell) for cell in table.header]
    if all(read_quantity(cell, decimal=".") for cell in table.header[1:]):
        raise InputError(f"{table.path}: its first row holds numbers. Add a header that names each column.")
    attribute = next((index for index, key in enumerate(keys) if key in _ATTRIBUTE_HEADERS), None)
    value = next((index for index, key in enumerate(keys) if key in _VALUE_HEADERS), None)
    is_long = attribute is not None and value is not None
    others = [index for index in range(len(keys)) if not (is_long and index in (attribute, value))]
    if not others:
        raise InputError(f"{table.path}: has no column of classes. Its header is: {listing(table.header)}.")
    naming = _naming_column(table, others, names, classes, repeats=is_long)
    rows = _class_rows(table, naming)
    if attribute is not None and value is not None:
        spelling: dict[str, str] = {}
        unit = keys.index("unit") if "unit" in keys else None
        return [
            Cell(
                row.line,
                spelling.setdefault(names.key(row.cells[naming]), row.cells[naming]),
                row.cells[attribute],
                f"{row.cells[value]} {row.cells[unit]}".strip() if unit and row.cells[value] else row.cells[value],
            )
            for row in rows
        ]
    names.index((row.cells[naming] for row in rows), where=table.path)
    first_rows: dict[str, Row] = {}
    for row in rows:
        first = first_rows.setdefault(row.cells[naming], row)
        if first.cells != row.cells:
            raise InputError(
                f"{table.path}:{row.line}: '{row.cells[naming]}' has a different row on line {first.line}. "
                "Keep one row per class, or use the columns class, attribute, value."
            )
    return [
        Cell(row.line, name, header, text)
        for name, row in first_rows.items()
        for index, (header, text) in enumerate(zip(table.header, row.cells, strict=True))
        if index != naming
    ]


def _naming_column(table: Table, candidates: list[int], names: Names, classes: Sequence[str], *, repeats: bool) -> int:
    """Find the column of class names. One headed `class` may instead be the rank that holds `Aves`."""
    wanted = {names.key(name) for name in classes}

    def rank(index: int) -> tuple[int, bool, int, bool]:
        cells, header = [cell for cell in table.column(index) if cell], name_key(table.header[index])
        is_text = any(read_quantity(cell, decimal=".") is None for cell in cells)
        is_named = header in NAME_HEADERS
        matches = len(wanted & {names.key(cell) for cell in cells}) if is_text or is_named else 0
        is_distinct = repeats or len(set(cells)) > len(table.rows) / 2
        priority = len(NAME_HEADERS) - NAME_HEADERS.index(header) if is_named else 0
        return matches, is_named and is_distinct, priority, is_text and is_distinct

    return max(candidates, key=rank)


def _class_rows(table: Table, naming: int) -> list[Row]:
    rows, skipped = [], []
    for row in table.rows:
        first = next(cell for cell in row.cells if cell)
        if row.filled == 1 or (name_key(first) in SUMMARY_ROWS and row.cells[naming] in ("", first)):
            skipped.append(f"'{first}' (line {row.line})")
        elif not row.cells[naming]:
            raise InputError(
                f"{table.path}:{row.line}: has no name under '{table.header[naming]}'. Add it, or delete the row."
            )
        else:
            rows.append(row)
    if skipped:
        log.warning("%s: left out rows that describe no class: %s", table.path, listing(skipped))
    return rows
