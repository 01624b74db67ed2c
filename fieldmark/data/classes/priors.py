"""How common each class is expected to be."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.files import PathLike, content_suffix
from fieldmark.data.classes.names import Names
from fieldmark.data.tables.class_column import find_class_column, header_key, is_text
from fieldmark.data.tables.optional_header import is_aside, with_header
from fieldmark.data.tables.quantities import decimal_mark, read_quantity
from fieldmark.data.tables.reader import Table, read_grid

_FREQUENCY = re.compile(
    r"\b(freq|frequency|prior|probability|counts?|abundance|share|proportion|percent|observations|records|sightings)\b"
)


def log_prior(prior: PathLike, photo_counts: Mapping[str, int], names: Names) -> np.ndarray:
    """Read `uniform`, `train` or a table of classes and their frequencies, in the order of `photo_counts`."""
    if prior == "uniform":
        weights = np.ones(len(photo_counts))
    elif prior == "train":
        weights = np.array(list(photo_counts.values())) + 1.0  # A class with no photos must stay possible.
    elif Path(prior).is_file():
        weights = _from_table(Path(prior), list(photo_counts), names)
    else:
        raise InputError(f"--prior {prior}: expected uniform, train or a file with rows of: class,frequency")
    return np.log(np.maximum(weights / weights.max(), 1e-30)).astype(np.float32)


def _from_table(path: Path, classes: list[str], names: Names) -> np.ndarray:
    table = with_header(read_grid(path), wanted=classes, names=names)
    if not table.rows:
        raise InputError(f"{path}: is empty. Write rows of: class,frequency")
    naming = find_class_column(table, wanted=classes, names=names)
    matches = names.match(table.column(naming.position), classes)
    table = replace(table, rows=[row for row in table.rows if row.cells[naming.position] in matches])
    given: dict[str, float] = {}
    for row, frequency in zip(table.rows, _frequencies(table, naming.position) if table.rows else [], strict=True):
        name = matches[row.cells[naming.position]]
        if given.setdefault(name, frequency) != frequency:
            raise InputError(f"{path}:{row.line}: '{name}' has two frequencies. Keep one.")
    if missing := [name for name in classes if name not in given]:
        raise InputError(
            f"{path}: gives no frequency for {listing(missing)} in {naming}. Add a row of: class,frequency"
        )
    if not any(given.values()):
        raise InputError(f"{path}: every frequency is 0. Give some class a higher one.")
    return np.array([given[name] for name in classes])


def _frequencies(table: Table, naming: int) -> list[float]:
    cells = table.column(_frequency_column(table, naming))
    decimal = decimal_mark(cells, otherwise=table.usual_decimal)
    # Beside whole numbers, 1.200 is likelier a count with a mark between its thousands than a fraction.
    is_doubtful = not decimal_mark(cells, otherwise="") and any(re.fullmatch(r"\d\d+", cell) for cell in cells)
    frequencies = []
    for row, cell in zip(table.rows, cells, strict=True):
        amount = read_quantity(cell, decimal=decimal)
        if amount is None or amount.low < 0:
            raise InputError(f"{table.path}:{row.line}: '{cell}' is not a frequency. Write a number from 0 up.")
        if is_doubtful and decimal in cell and content_suffix(table.path) != ".xlsx":
            raise InputError(
                f"{table.path}:{row.line}: '{cell}' may be a fraction or thousands. "
                f"Write {cell.replace(decimal, '')} or {cell}0."
            )
        frequencies.append(amount.low / (100 if amount.unit == "%" else 1))
    return frequencies


def _frequency_column(table: Table, naming: int) -> int:
    others = [
        p for p, header in enumerate(table.header) if p != naming and any(table.column(p)) and not is_aside(header)
    ]
    numeric = [p for p in others if not is_text(table.column(p))]
    named = [p for p in others if _FREQUENCY.search(header_key(table.header[p]))]
    # Without a header, numbers before the class are the rows' own.
    unnamed = [p for p in numeric if table.header[p] or p > naming] or numeric or others
    if named or len(unnamed) == 1:
        return next((p for p in named if p in numeric), (named or unnamed)[0])
    raise InputError(
        f"{table.path}: has {len(unnamed) or 'no'} columns that could hold the frequencies. "
        "Put them under the header 'frequency'."
    )
