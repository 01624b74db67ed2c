"""Columns of a table that name a text file about each class."""

from collections.abc import Iterable
from pathlib import Path

from fieldmark.data.base.files import read_text
from fieldmark.data.tables.reader import Table
from fieldmark.kg.tables.cells import is_unknown
from fieldmark.kg.tables.class_rows import Cell

_SUFFIXES = (".txt", ".md")


def article_columns(table: Table) -> list[str]:
    """Give the headers over paths of text files, where the files have come with the table."""
    found = []
    for position, header in enumerate(table.header):
        cells = [cell for cell in table.column(position) if not is_unknown(cell)]
        paths = [cell for cell in cells if cell.lower().endswith(_SUFFIXES)]
        if len(paths) > len(cells) / 2 and any(_file(table.path, cell) for cell in paths):
            found.append(header)
    return found


def read_article_files(table: Path, cells: Iterable[Cell]) -> tuple[list[Cell], list[tuple[Cell, str]]]:
    """Give the cells with their files' text in place of the paths, and those that name no file, with the reason."""
    read, spoilt = [], []
    for cell in cells:
        if file := _file(table, cell.text):
            read.append(cell._replace(text=read_text(file)))
        elif not is_unknown(cell.text):
            spoilt.append((cell, "is no text file in the table's folder"))
    return read, spoilt


def _file(table: Path, cell: str) -> Path | None:
    # A table may come from anyone, so it cannot have a file from outside its own folder read into a model.
    folder = table.parent.resolve()
    if len(cell) > 250 or not cell.lower().endswith(_SUFFIXES):
        return None
    file = (folder / cell.replace("\\", "/").lstrip("/")).resolve()
    return file if file.is_relative_to(folder) and file.is_file() else None
