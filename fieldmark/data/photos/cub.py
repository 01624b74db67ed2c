"""CUB-200-2011 as it unpacks: its photo list and its class attributes."""

from pathlib import Path

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import read_lines
from fieldmark.data.photos.boxes import Region, from_size
from fieldmark.data.photos.numbered_lines import numbered_boxes, numbered_lines
from fieldmark.data.photos.samples import Sample
from fieldmark.data.tables.reader import Row, Table


def find_cub(folder: Path) -> Path | None:
    """Give the CUB_200_2011 folder, if `folder` is that or holds it."""
    roots = (folder, folder / "CUB_200_2011")
    return next((root for root in roots if (root / "image_class_labels.txt").is_file()), None)


def cub_samples(folder: Path) -> list[Sample] | None:
    """List the photos, if the folder holds this data set."""
    root = find_cub(folder)
    if root is None:
        return None
    classes, labels = numbered_lines(root / "classes.txt"), numbered_lines(root / "image_class_labels.txt")
    in_train, boxes = numbered_lines(root / "train_test_split.txt"), numbered_boxes(root / "bounding_boxes.txt")
    samples = []
    try:
        for number, name in numbered_lines(root / "images.txt").items():
            path, split = root / "images" / name, "train" if in_train[number] == "1" else "test"
            region = Region(path, from_size(*boxes[number]), is_annotation=True) if boxes else None
            samples.append(Sample(path, classes[labels[number]], split, region=region))
    except KeyError as error:
        raise InputError(f"{root}: its label files disagree on number {error}. Unpack CUB again.") from error
    return samples


def cub_attributes(root: Path) -> Table:
    """Give the percentage of times that CUB's annotators saw each attribute in each class."""
    places = (root.absolute().parent / "attributes.txt", root / "attributes.txt", root / "attributes/attributes.txt")
    names_file = next((place for place in places if place.is_file()), None)
    if names_file is None:
        raise InputError(f"{root}: attributes.txt is missing. It unpacks beside CUB_200_2011; put it back there.")
    names, classes = list(numbered_lines(names_file).values()), numbered_lines(root / "classes.txt").values()
    path = root / "attributes" / "class_attribute_labels_continuous.txt"
    lines = [(number, line.split()) for number, line in read_lines(path)]
    if len(lines) != len(classes) or any(len(values) != len(names) for _, values in lines):
        raise InputError(f"{path}: expected {len(classes)} lines of {len(names)} numbers. Unpack CUB again.")
    rows = [Row(number, [name, *values]) for name, (number, values) in zip(classes, lines, strict=True)]
    return Table(path, ["class", *names], rows)
