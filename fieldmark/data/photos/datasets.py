"""Labelled photos on disk: class folders, a table of paths and labels, or a public data set as downloaded."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.files import PathLike, existing, is_clutter
from fieldmark.data.base.progress import log
from fieldmark.data.classes.class_lists import read_class_list
from fieldmark.data.classes.names import Names
from fieldmark.data.photos.aircraft import aircraft_samples
from fieldmark.data.photos.cub import cub_samples
from fieldmark.data.photos.decoding import find_photos, may_be_photo
from fieldmark.data.photos.samples import SPLITS, Sample, is_photo_table, read_samples
from fieldmark.data.photos.stanford_cars import cars_samples


@dataclass(frozen=True)
class Dataset:
    path: Path
    classes: list[str]  # Includes those whose folders are empty.
    samples: list[Sample]

    def for_training(self) -> list[Sample]:
        """Give the training split, or every photo that is in no split."""
        return [sample for sample in self.samples if sample.split in ("train", "all")]

    def for_validation(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.split == "val"]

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
        samples = read_samples(path)
        listed = [[sample.label] for sample in samples]
    elif known := cub_samples(path) or cars_samples(path) or aircraft_samples(path):
        samples = known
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


def read_classes(sources: Sequence[Path], names: Names, wanted: Sequence[str] = ()) -> list[str]:
    """Join the classes of data sets and of lists. In a table, the `wanted` classes show which column to read."""
    by_key: dict[str, str] = {}
    for source in sources:
        is_data = existing(source).is_dir() or is_photo_table(source)
        listed = read_dataset(source, names).classes if is_data else read_class_list(source, wanted, names)
        by_key = names.index(listed, where=source) | by_key
    return list(by_key.values())


def _subfolders(folder: Path) -> list[Path]:
    return sorted(child for child in folder.iterdir() if child.is_dir() and not is_clutter(child.name))


def _from_folders(root: Path) -> tuple[list[list[str]], list[Sample]]:
    children = _subfolders(root)
    splits = {child: SPLITS[child.name.lower()] for child in children if child.name.lower() in SPLITS}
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
