"""FGVC-Aircraft as it unpacks."""

from pathlib import Path

from fieldmark.data.base.errors import InputError
from fieldmark.data.photos.boxes import WHOLE, Region
from fieldmark.data.photos.numbered_lines import numbered_boxes, numbered_lines
from fieldmark.data.photos.samples import Sample

_BANNER_PIXELS = 20  # Its README asks for the copyright banner at the bottom of each photo to be removed.


def aircraft_samples(folder: Path) -> list[Sample] | None:
    """List the photos by variant, if the folder holds this data set. As in the papers, `trainval` is for training."""
    places = (folder, folder / "data", folder / "fgvc-aircraft-2013b" / "data")
    root = next((place for place in places if (place / "images_variant_trainval.txt").is_file()), None)
    if root is None:
        return None
    boxes, samples = numbered_boxes(root / "images_box.txt"), []
    for listed, split in (("trainval", "train"), ("test", "test")):
        for number, variant in numbered_lines(root / f"images_variant_{listed}.txt").items():
            if boxes and number not in boxes:
                raise InputError(f"{root}: images_box.txt lacks photo {number}. Unpack the data set again.")
            path, region = root / "images" / f"{number}.jpg", None
            if boxes:
                left, top, right, bottom = boxes[number]
                corners = left - 1, top - 1, right, bottom  # It counts pixels from 1.
                region = Region(path, corners, is_annotation=True, footer=_BANNER_PIXELS)
            frame = Region(path, WHOLE, in_pixels=False, footer=_BANNER_PIXELS)
            samples.append(Sample(path, variant, split, region=region, frame=frame))
    return samples
