"""Labelled photos on disk: class folders, a table of paths and labels, a camera-trap package or a public data set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike, existing
from fieldmark.data.classes.class_lists import read_class_list
from fieldmark.data.classes.names import Names
from fieldmark.data.classes.ranks import Ranks
from fieldmark.data.photos.aircraft import aircraft_samples
from fieldmark.data.photos.camtrap import package_samples
from fieldmark.data.photos.camtrap_tables import is_package
from fieldmark.data.photos.cub import cub_samples
from fieldmark.data.photos.folders import read_folders
from fieldmark.data.photos.nesting import ClassFolders
from fieldmark.data.photos.samples import Sample, is_photo_table, read_samples
from fieldmark.data.photos.stanford_cars import cars_samples


@dataclass(frozen=True)
class Dataset:
    path: Path
    classes: list[str]  # Includes those whose folders are empty.
    samples: list[Sample]
    ranks: Ranks = field(default_factory=dict)  # From the folders above the classes', or a table's columns.

    def respelt(self, spelling: Mapping[str, str]) -> "Dataset":
        def spelt(name: str) -> str:
            return spelling.get(name, name)

        samples = [replace(sample, label=spelt(sample.label)) for sample in self.samples]
        ranks = {rank: {spelt(name): group for name, group in of.items()} for rank, of in self.ranks.items()}
        return Dataset(self.path, sorted(map(spelt, self.classes)), samples, ranks)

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


def read_dataset(source: PathLike, names: Names, class_folders: ClassFolders | None = None) -> Dataset:
    """List a data set's photos without opening any. A class keeps the spelling of its first split."""
    path, class_folders = existing(source), class_folders or ClassFolders()
    if path.is_file() or is_package(path):
        samples, ranks = package_samples(path) if is_package(path) else read_samples(path)
        listed = [[label] for label in dict.fromkeys(sample.label for sample in samples)]
    elif known := cub_samples(path) or cars_samples(path) or aircraft_samples(path):
        listed, samples, ranks = [[sample.label for sample in known]], known, {}
    else:
        listed, samples, ranks = read_folders(path, names, class_folders)
    spelling: dict[str, str] = {}
    for labels in listed:
        for key, label in names.index(labels, where=path).items():
            spelling.setdefault(key, label)
    if not spelling:
        raise InputError(f"{path}: has no class folders. Put each class's photos in a folder named after it.")
    dataset = Dataset(path, list(spelling.values()), samples, ranks)
    return dataset.respelt({label: spelling[names.key(label)] for labels in listed for label in labels})


def read_datasets(sources: Sequence[Path], names: Names, class_folders: ClassFolders) -> Dataset:
    """Join data sets. A class keeps its first spelling, and a file that several list takes its last label."""
    joined = Dataset(sources[0] if sources else Path(), [], [])
    for number, source in enumerate(sources):
        part = read_dataset(source, names, class_folders)
        if not number:
            joined = part
            continue
        part = part.respelt(names.match(part.classes, joined.classes))
        before = {sample.path.resolve(): sample for sample in joined.samples}
        labels = {sample.path.resolve(): sample.label for sample in part.samples}
        # A corrected photo keeps its split and its group.
        samples = [replace(s, label=labels.get(s.path.resolve(), s.label)) for s in joined.samples]
        samples += [sample for sample in part.samples if sample.path.resolve() not in before]
        ranks = {rank: part.ranks.get(rank, {}) | joined.ranks.get(rank, {}) for rank in joined.ranks | part.ranks}
        joined = Dataset(joined.path, sorted({*joined.classes, *part.classes}), samples, ranks)
    return joined


def read_classes(sources: Sequence[Path], names: Names, class_folders: ClassFolders) -> list[str]:
    """Join the classes of data sets and of lists. In a table, the known classes show which column to read."""
    by_key: dict[str, str] = {}
    for source in sources:
        if existing(source).is_dir() or is_package(source) or is_photo_table(source):
            listed = read_dataset(source, names, class_folders).classes
        else:
            listed = read_class_list(source, class_folders.known, names)
        by_key = names.index(listed, where=source) | by_key
    return list(by_key.values())
