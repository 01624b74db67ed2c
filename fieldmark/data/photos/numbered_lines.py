"""The label files of CUB and FGVC-Aircraft, in which each line is a number and its value."""

from pathlib import Path

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import read_lines
from fieldmark.data.photos.boxes import Box


def numbered_lines(path: Path) -> dict[str, str]:
    entries = {}
    for number, line in read_lines(path):
        fields = line.strip().split(maxsplit=1)
        if len(fields) != 2:
            raise InputError(
                f"{path}:{number}: expected a number and a value, got '{line}'. Unpack the data set again."
            )
        entries[fields[0]] = fields[1]
    return entries


def numbered_boxes(path: Path) -> dict[str, Box]:
    """Give each line's four numbers as they stand, or nothing if there is no such file."""
    boxes = {}
    for number, text in (numbered_lines(path) if path.is_file() else {}).items():
        try:
            a, b, c, d = map(float, text.split())
        except ValueError:
            raise InputError(f"{path}: photo {number} has '{text}' for a box. Unpack the data set again.") from None
        boxes[number] = a, b, c, d
    return boxes
