"""A labelled photo, and tables of them."""

from dataclasses import dataclass
from pathlib import Path

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.files import content_suffix
from fieldmark.data.classes.names import NAME_HEADERS, name_key
from fieldmark.data.photos.boxes import Region, read_regions
from fieldmark.data.tables.reader import TABLE_SUFFIXES, Table, read_rows, read_table

SPLITS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_PATH_HEADERS = ("path", "image", "file", "filename", "file name", "filepath", "file path", "image path", "photo")
_GROUP_HEADERS = ("group", "burst", "sequence", "observation")


@dataclass(frozen=True)
class Sample:
    path: Path
    label: str
    split: str = "all"
    group: str = ""  # Photos of one class that share a group count as one.
    region: Region | None = None  # Where its subject is.
    frame: Region | None = None  # What stands for the whole photo, if not all of the file.


def is_photo_table(path: Path) -> bool:
    rows = read_rows(path)[:10] if content_suffix(path) in TABLE_SUFFIXES else []
    return any(name_key(cell) in _PATH_HEADERS for row in rows for cell in row.cells)


def read_samples(path: Path) -> list[Sample]:
    table = read_table(path)
    files, labels = _files(table), _column(table, ("label", *NAME_HEADERS))
    if labels is None:
        raise _missing_column(table, "label")
    empty = [""] * len(files)
    splits, groups = _column(table, ("split",)) or empty, _column(table, _GROUP_HEADERS) or empty
    samples = []
    rows = zip(table.rows, files, labels, splits, groups, read_regions(table, files), strict=True)
    for row, file, label, split, group, region in rows:
        if not label:
            raise InputError(f"{path}:{row.line}: lacks a label. Fill it in, or delete the row.")
        if split and name_key(split) not in SPLITS:
            raise InputError(f"{path}:{row.line}: unknown split '{split}'. Write train, val or test.")
        samples.append(Sample(file, label, SPLITS.get(name_key(split), "all"), group, region))
    return samples


def read_detections(path: Path) -> tuple[list[Path], list[Region | None]]:
    """Read a table of paths, with or without boxes, as a detector writes it."""
    if rows := [row for row in read_rows(path) if len(row.cells) == 1]:
        names = [row.cells[0] for row in rows]
        if len(rows) == len(read_rows(path)) and name_key(names[0]) in _PATH_HEADERS:
            return [_beside(path, name) for name in names[1:]], [None for _ in names[1:]]
    table = read_table(path)
    files = _files(table)
    return files, read_regions(table, files)


def _column(table: Table, headers: tuple[str, ...]) -> list[str] | None:
    keys = [name_key(cell) for cell in table.header]
    return next((table.column(keys.index(header)) for header in headers if header in keys), None)


def _files(table: Table) -> list[Path]:
    paths = _column(table, _PATH_HEADERS)
    if paths is None:
        raise _missing_column(table, "path")
    if not all(paths):
        raise InputError(
            f"{table.path}:{table.rows[paths.index('')].line}: lacks a path. Fill it in, or delete the row."
        )
    return [_beside(table.path, path) for path in paths]


def _beside(table: Path, cell: str) -> Path:
    return table.parent / cell.replace("\\", "/")


def _missing_column(table: Table, name: str) -> InputError:
    return InputError(
        f"{table.path}: a table of photos needs a column '{name}', but its header is: {listing(table.header)}. "
        "Rename one, or pass a folder."
    )
