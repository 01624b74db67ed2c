"""Labelled photos on disk: class folders, a table of paths and labels, or CUB."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fieldmark.data.class_lists import read_class_list
from fieldmark.data.cub import cub_photos, find_cub
from fieldmark.data.errors import InputError, listing
from fieldmark.data.files import PathLike, content_suffix, existing, is_clutter
from fieldmark.data.grid import TABLE_SUFFIXES, Table, read_rows, read_table
from fieldmark.data.names import NAME_HEADERS, Names, name_key
from fieldmark.data.photos import find_photos, may_be_photo
from fieldmark.data.progress import log

_SPLITS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_PATH_HEADERS = ("path", "image", "file", "filename", "file name", "filepath", "image path", "photo")
_GROUP_HEADERS = ("group", "burst", "sequence", "observation")


@dataclass(frozen=True)
class Sample:
    path: Path
    label: str
    split: str = "all"
    group: str = ""  # Photos of one class that share a group count as one.


@dataclass(frozen=True)
class Dataset:
    path: Path
    classes: list[str]  # Includes those whose folders are empty.
    samples: list[Sample]

    def for_training(self) -> list[Sample]:
        """Give the training split, or every photo that is in no split."""
        return [sample for sample in self.samples if sample.split in ("train", "all")]

    def for_evaluation(self) -> tuple[str, list[Sample]]:
        """Give the test split, else the validation split, else everything, with the name of that choice."""
        for split in ("test", "val"):
            if samples := [sample for sample in self.samples if sample.split == split]:
                return split, samples
        return "all", self.samples


def read_dataset(source: PathLike, names: Names) -> Dataset:
    """List a data set's photos without opening any. A class keeps the spelling of its first split."""
    path = existing(source)
    if path.is_file():
        samples = _from_table(read_table(path))
        listed = [[sample.label] for sample in samples]
    elif root := find_cub(path):
        samples = [Sample(*photo) for photo in cub_photos(root)]
        listed = [[sample.label for sample in samples]]
    else:
        listed, samples = _from_folders(path)
    spelling: dict[str, str] = {}
    for labels in listed:
        for key, label in names.index(labels, where=path).items():
            spelling.setdefault(key, label)
    if not spelling:
        raise InputError(f"{path}: has no class folders. Put each class's photos in a folder named after it.")
    samples = [replace(sample, label=spelling[names.key(sample.label)]) for sample in samples]
    return Dataset(path, sorted(spelling.values()), samples)


def read_classes(sources: Sequence[Path], names: Names) -> list[str]:
    """Join the classes of data sets and of lists."""
    by_key: dict[str, str] = {}
    for source in sources:
        is_data = existing(source).is_dir() or _is_photo_table(source)
        listed = read_dataset(source, names).classes if is_data else read_class_list(source)
        by_key = names.index(listed, where=source) | by_key
    return list(by_key.values())


def _is_photo_table(path: Path) -> bool:
    rows = read_rows(path)[:10] if content_suffix(path) in TABLE_SUFFIXES else []
    return any(name_key(cell) in _PATH_HEADERS for row in rows for cell in row.cells)


def _subfolders(folder: Path) -> list[Path]:
    return sorted(child for child in folder.iterdir() if child.is_dir() and not is_clutter(child.name))


def _from_folders(root: Path) -> tuple[list[list[str]], list[Sample]]:
    children = _subfolders(root)
    splits = {child: _SPLITS[child.name.lower()] for child in children if child.name.lower() in _SPLITS}
    # A folder named "train" that holds photos and no folders is a class, as among kinds of vehicle.
    if not any(_subfolders(folder) for folder in splits):
        splits = {root: "all"}
    elif others := [child.name for child in children if child not in splits]:
        log.warning("%s: left out folders that are not train, val or test: %s", root, listing(others))
    listed, samples = [], []
    for folder, split in sorted(splits.items(), key=lambda item: item[1] != "train"):
        labels = {child: unicodedata.normalize("NFC", child.name) for child in _subfolders(folder)}
        listed.append(list(labels.values()))
        samples += [Sample(path, label, split) for child, label in labels.items() for path in find_photos(child)]
        files = [file for file in sorted(folder.iterdir()) if file.is_file() and not is_clutter(file.name)]
        if labels and (loose := [file.name for file in files if may_be_photo(file)]):
            log.warning("%s: left out files that are in no class folder: %s", folder, listing(loose))
    return listed, samples


def _column(table: Table, headers: tuple[str, ...]) -> list[str] | None:
    keys = [name_key(cell) for cell in table.header]
    return next((table.column(keys.index(header)) for header in headers if header in keys), None)


def _from_table(table: Table) -> list[Sample]:
    paths, labels = _column(table, _PATH_HEADERS), _column(table, ("label", *NAME_HEADERS))
    if paths is None or labels is None:
        raise InputError(
            f"{table.path}: a table of photos needs the columns 'path' and 'label', but its header is: "
            f"{listing(table.header)}. Rename them, or pass a folder of class folders."
        )
    empty = [""] * len(paths)
    splits, groups = _column(table, ("split",)) or empty, _column(table, _GROUP_HEADERS) or empty
    samples = []
    for row, path, label, split, group in zip(table.rows, paths, labels, splits, groups, strict=True):
        if not path or not label:
            raise InputError(f"{table.path}:{row.line}: lacks a path or a label. Fill it in, or delete the row.")
        if split and name_key(split) not in _SPLITS:
            raise InputError(f"{table.path}:{row.line}: unknown split '{split}'. Write train, val or test.")
        file = table.path.parent / path.replace("\\", "/")
        samples.append(Sample(file, label, _SPLITS.get(name_key(split), "all"), group))
    return samples
