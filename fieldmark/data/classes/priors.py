"""How common each class is expected to be."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.files import PathLike
from fieldmark.data.classes.names import Names, class_first
from fieldmark.data.tables.quantities import decimal_mark, read_quantity
from fieldmark.data.tables.reader import Row, read_rows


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
    rows = [row for row in class_first(read_rows(path)) if row.filled > 1]
    decimal = decimal_mark((row.cells[1] for row in rows), otherwise=".")

    def frequency(row: Row) -> float:
        amount = read_quantity(row.cells[1], decimal=decimal)
        return math.nan if amount is None else amount.low / (100 if amount.unit == "%" else 1)

    matches = names.match((row.cells[0] for row in rows), classes)
    given: dict[str, float] = {}
    for row in rows:
        if name := matches.get(row.cells[0]):
            if not frequency(row) >= 0:
                raise InputError(f"{path}:{row.line}: '{row.cells[1]}' is not a frequency. Write a number from 0 up.")
            if given.setdefault(name, frequency(row)) != frequency(row):
                raise InputError(f"{path}:{row.line}: '{name}' has two frequencies. Keep one.")
    if missing := [name for name in classes if name not in given]:
        raise InputError(f"{path}: gives no frequency for {listing(missing)}. Add a row of: class,frequency")
    if not any(given.values()):
        raise InputError(f"{path}: every frequency is 0. Give some class a higher one.")
    return np.array([given[name] for name in classes])
