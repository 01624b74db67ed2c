"""The table of `path,label` that `review` keeps, and that `train` reads."""

import os
from pathlib import Path

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import check_writable, replacing
from fieldmark.data.classes.vector_files import csv_line
from fieldmark.data.photos.samples import beside
from fieldmark.data.tables.reader import read_rows

_HEADER = ["path", "label"]


class LabelTable:
    """It is read again before each change, so that edits made meanwhile in another program are kept."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.suffix.lower() != ".csv" or path.is_dir():
            raise InputError(f"{path}: expected the name of a file that ends in .csv.")
        check_writable(path)
        self.read()

    def read(self) -> dict[Path, str]:
        """Give each photo's label by its absolute path, the latest last."""
        if not (self.path.exists() and self.path.stat().st_size and (found := read_rows(self.path))):
            return {}
        header, *rows = found
        columns = [cell.lower() for cell in header.cells]
        if sorted(filter(None, columns)) != sorted(_HEADER) or any(row.filled > 2 for row in rows):
            raise InputError(f"{self.path}: exists, and is not a table of only path and label. Choose another --out.")
        labels = {}
        for row in rows:
            cells = dict(zip(columns, row.cells, strict=False))
            if not all(map(cells.get, _HEADER)):
                raise InputError(f"{self.path}:{row.line}: lacks a path or a label. Fill it in, or delete the row.")
            labels[absolute(beside(self.path, cells["path"]))] = cells["label"]
        return labels

    def set(self, photo: Path, label: str | None) -> None:
        """Give a photo a label, or take it away. The whole file is on the disk when this returns."""
        labels = self.read()
        labels.pop(absolute(photo), None)
        labels |= {absolute(photo): label} if label else {}
        rows = [_HEADER, *([self._cell(path), name] for path, name in labels.items())]
        with replacing(self.path) as file:
            file.write("".join(map(csv_line, rows)).encode("utf-8-sig"))

    def _cell(self, photo: Path) -> str:
        """Write a path from the table's folder where that is the shorter, so that the two can be moved together."""
        folder = self.path.absolute().parent.resolve()
        relative = Path(os.path.relpath(photo, folder)).as_posix() if photo.anchor == folder.anchor else ""
        # The dot keeps a name that starts with a sign from being marked as no formula.
        cell = min(filter(None, [relative, photo.as_posix()]), key=len)
        return cell if cell[0].isalnum() or cell[0] in "./" else f"./{cell}"


def absolute(photo: Path) -> Path:
    """Follow links to folders but not to files, since two links to one photo may be labelled apart."""
    return photo.absolute().parent.resolve() / photo.name
