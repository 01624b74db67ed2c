"""Lists of classes, as `--unseen`, `--among` and `--classes` take them."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike, content_suffix, read_text
from fieldmark.data.base.progress import log
from fieldmark.data.classes.names import Names
from fieldmark.data.tables.class_column import find_class_column
from fieldmark.data.tables.optional_header import with_header
from fieldmark.data.tables.reader import TABLE_SUFFIXES, Row, Table, read_grid

ClassList = PathLike | Sequence[str]


def read_class_list(source: ClassList, wanted: Collection[str] = (), names: Names | None = None) -> list[str]:
    """Read class names from a file with one a line, or from a table's class column. A list passes through.

    Args:
        wanted: classes that it is likely to name, which show the column to read.
    """
    if isinstance(source, Sequence) and not isinstance(source, str):
        return list(source)
    path = Path(source)
    table = with_header(_grid(path), wanted=wanted, names=names)
    if not table.rows:
        raise InputError(f"{path}: lists no classes. Write one class name on each line.")
    position = 0
    if len(table.header) > 1:
        column = find_class_column(table, wanted=wanted, names=names)
        log.info("%s: took the classes from %s.", path, column)
        position = column.position
    return list(dict.fromkeys(filter(None, table.column(position))))


def _grid(path: Path) -> Table:
    if content_suffix(path) in TABLE_SUFFIXES:
        return read_grid(path)
    lines = [line.strip() for line in read_text(path).splitlines()]
    if any("\t" in line for line in lines):
        return read_grid(path)
    # CUB's own lists put a number before each numbered name.
    cells = (re.sub(r"^\d+\s+(?=\d+\.\D)", "", line.strip('"')) for line in lines)
    # As in a table, a comment has a space after its sign, which `#2 pencil` has not.
    rows = [Row(n, [cell]) for n, cell in enumerate(cells, start=1) if cell and not re.match(r"#+(\s|$)", cell)]
    return Table(path, [], rows)
