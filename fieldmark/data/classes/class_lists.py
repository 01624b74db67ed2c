"""Lists of classes, as `--unseen`, `--among` and `--classes` take them."""

import re
from collections.abc import Sequence
from pathlib import Path

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike, content_suffix, read_lines
from fieldmark.data.classes.names import class_first
from fieldmark.data.tables.reader import TABLE_SUFFIXES, Row, read_rows

ClassList = PathLike | Sequence[str]


def read_class_list(source: ClassList) -> list[str]:
    """Read class names from a file with one a line, or from a table's class column. A list passes through."""
    if isinstance(source, Sequence) and not isinstance(source, str):
        return list(source)
    path = Path(source)
    if content_suffix(path) in TABLE_SUFFIXES:
        rows = read_rows(path)
    else:
        # CUB's own lists put a number before each numbered name.
        rows = [Row(n, [re.sub(r"^\d+\s+(?=\d+\.\D)", "", line.strip().strip('"'))]) for n, line in read_lines(path)]
    names = [row.cells[0] for row in class_first(rows) if row.cells[0]]
    if not names:
        raise InputError(f"{path}: lists no classes. Write one class name on each line.")
    return list(dict.fromkeys(names))
