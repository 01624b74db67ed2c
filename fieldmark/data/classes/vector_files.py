"""Labelled vectors as CSV or npz, for other tools and from them."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.files import MAX_TEXT_BYTES, existing, replacing
from fieldmark.data.base.provenance import PRODUCER
from fieldmark.data.classes.names import name_key
from fieldmark.data.tables.class_column import find_class_column
from fieldmark.data.tables.optional_header import is_aside, with_header
from fieldmark.data.tables.quantities import decimal_mark, read_quantity
from fieldmark.data.tables.reader import Table, read_grid

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def csv_line(cells: Iterable[object]) -> str:
    """Write a row in which a spreadsheet takes text for text, and never for a formula."""
    line = io.StringIO()
    safe = (f"'{c}" if isinstance(c, str) and c.lstrip(" ").startswith(_FORMULA_STARTS) else c for c in cells)
    csv.writer(line).writerow(safe)
    return line.getvalue().removesuffix("\r\n") + "\n"


def write_vectors(path: Path, label: str, names: Sequence[str], matrices: Mapping[str, np.ndarray]) -> None:
    """Write a row per name. In a CSV file, a row of NaN becomes empty cells."""
    with replacing(path) as file:
        if path.suffix.lower() == ".npz":
            arrays: dict[str, Any] = {label: np.array(names), **matrices}
            np.savez_compressed(file, **arrays)
            with ZipFile(file, "a") as archive:
                archive.comment = PRODUCER.encode()
            return
        *header, last = [f"{name}_{index}" for name, matrix in matrices.items() for index in range(matrix.shape[1])]
        file.write(f'{",".join([label, *header])},"{last}"\n'.encode())  # `is_own_output` goes by the quotes.
        for row, name in enumerate(names):
            numbers = np.concatenate([matrix[row] for matrix in matrices.values()]).tolist()
            cells = ",".join(f"{number:.7g}" for number in numbers).replace("nan", "")
            file.write(f"{csv_line([name])[:-1]},{cells}\n".encode(errors="backslashreplace"))


def read_vectors(path: Path, *, prefer: str) -> dict[str, np.ndarray]:
    """Read a vector per class, leaving out classes with none. `prefer` picks among an npz file's matrices."""
    names, matrix = _from_npz(path, prefer) if path.suffix.lower() == ".npz" else _from_table(path)
    vectors: dict[str, np.ndarray] = {}
    for name, vector in zip(names, matrix.astype(np.float32), strict=True):
        if np.isnan(vector).all():
            continue
        if not np.isfinite(vector).all():
            raise InputError(f"{path}: the vector of '{name}' has missing numbers. Complete it, or remove it.")
        if not np.array_equal(vectors.setdefault(name, vector), vector):
            raise InputError(f"{path}: '{name}' has two different vectors. Keep one.")
    if not vectors:
        raise InputError(f"{path}: holds no vectors. Write a row per class: its name, then its numbers.")
    return vectors


def vector_columns(path: Path) -> list[str]:
    """Give the keys of a table's header over its numbers, or nothing where it has no header."""
    if path.suffix.lower() == ".npz":
        return []
    table, _, positions = _read_table(path)
    header = [table.header[position] for position in positions]
    return [f"{name_key(cell)} column" for cell in header] if all(header) else []


def _from_npz(path: Path, prefer: str) -> tuple[list[str], np.ndarray]:
    try:
        with existing(path).open("rb") as file, np.load(file, allow_pickle=False) as archive:
            if sum(member.file_size for member in archive.zip.infolist()) > MAX_TEXT_BYTES:
                raise ValueError(f"it holds over {MAX_TEXT_BYTES >> 20} MB")
            arrays = dict(archive)
    except (ValueError, OSError, TypeError, EOFError, MemoryError, BadZipFile) as error:
        raise InputError(f"{path}: is not an npz file of plain arrays ({error}). Save it with np.savez.") from error
    labels = [array for array in arrays.values() if array.dtype.kind == "U" and array.ndim == 1]
    matrices = {name: array for name, array in arrays.items() if array.ndim == 2 and array.dtype.kind in "fiub"}
    matrix = next(iter(matrices.values())) if len(matrices) == 1 else matrices.get(prefer)
    if len(labels) != 1 or matrix is None or len(matrix) != len(labels[0]):
        raise InputError(
            f"{path}: expected one array of class names and one matrix with a row for each (or one named "
            f"'{prefer}'), but found: {listing(arrays)}."
        )
    return labels[0].tolist(), matrix


def _read_table(path: Path) -> tuple[Table, int, list[int]]:
    """Give a table, the position of its classes, and those of its numbers."""
    table = with_header(read_grid(path))
    table = replace(table, rows=[row for row in table.rows if row.filled > 1])
    if not table.rows:
        return table, 0, []
    naming = find_class_column(table).position
    others = [p for p, header in enumerate(table.header) if p != naming and not is_aside(header)]
    # R and pandas number the rows in a first column that has no header.
    return table, naming, [p for p in others if p or table.header[0] or not any(table.header)]


def _from_table(path: Path) -> tuple[list[str], np.ndarray]:
    table, naming, positions = _read_table(path)
    rows = [row for row in table.rows if row.cells[naming]]
    sample = (row.cells[position] for row in rows[:200] for position in positions[:200])
    decimal = decimal_mark(sample, otherwise=table.usual_decimal)
    matrix = np.full((len(rows), len(positions)), np.nan)
    for vector, row in zip(matrix, rows, strict=True):
        for index, cell in enumerate(row.cells[position] for position in positions):
            amount = read_quantity(cell, decimal=decimal)
            if amount and not amount.unit and amount.low == amount.high:
                vector[index] = amount.low
            elif cell:
                raise InputError(f"{path}:{row.line}: '{cell}' is not a number. Beside the class, write only numbers.")
    names = [row.cells[naming] for row in rows]
    return [name[1:] if name[0] == "'" and name[1:].startswith(_FORMULA_STARTS) else name for name in names], matrix
