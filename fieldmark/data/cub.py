"""CUB-200-2011 as it unpacks: its photo list and its class attributes."""

from pathlib import Path

from fieldmark.data.errors import InputError
from fieldmark.data.files import read_lines
from fieldmark.data.grid import Row, Table


def find_cub(folder: Path) -> Path | None:
    """Give the CUB_200_2011 folder, if `folder` is that or holds it."""
    roots = (folder, folder / "CUB_200_2011")
    return next((root for root in roots if (root / "image_class_labels.txt").is_file()), None)


def cub_photos(root: Path) -> list[tuple[Path, str, str]]:
    """List each photo's path, class and split."""
    classes, labels = _numbered(root / "classes.txt"), _numbered(root / "image_class_labels.txt")
    in_train, paths = _numbered(root / "train_test_split.txt"), _numbered(root / "images.txt")
    try:
        return [
            (root / "images" / path, classes[labels[number]], "train" if in_train[number] == "1" else "test")
            for number, path in paths.items()
        ]
    except KeyError as error:
        raise InputError(f"{root}: its label files disagree on number {error}. Unpack CUB again.") from error


def cub_attributes(root: Path) -> Table:
    """Give the percentage of times that CUB's annotators saw each attribute in each class."""
    places = (root.absolute().parent / "attributes.txt", root / "attributes.txt", root / "attributes/attributes.txt")
    names_file = next((place for place in places if place.is_file()), None)
    if names_file is None:
        raise InputError(f"{root}: attributes.txt is missing. It unpacks beside CUB_200_2011; put it back there.")
    names, classes = list(_numbered(names_file).values()), _numbered(root / "classes.txt").values()
    path = root / "attributes" / "class_attribute_labels_continuous.txt"
    lines = [(number, line.split()) for number, line in read_lines(path)]
    if len(lines) != len(classes) or any(len(values) != len(names) for _, values in lines):
        raise InputError(f"{path}: expected {len(classes)} lines of {len(names)} numbers. Unpack CUB again.")
    rows = [Row(number, [name, *values]) for name, (number, values) in zip(classes, lines, strict=True)]
    return Table(path, ["class", *names], rows)


def _numbered(path: Path) -> dict[str, str]:
    entries = {}
    for number, line in read_lines(path):
        fields = line.strip().split(maxsplit=1)
        if len(fields) != 2:
            raise InputError(f"{path}:{number}: expected a number and a value, got '{line}'. Unpack CUB again.")
        entries[fields[0]] = fields[1]
    return entries
