"""Photos that have no class yet."""

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike, existing
from fieldmark.data.photos.decoding import find_photos
from fieldmark.data.photos.samples import Sample, is_photo_table, read_detections

UNLABELLED = "unlabelled"  # Their split.


def unlabelled_samples(source: PathLike) -> list[Sample]:
    """List the photos in a folder, to any depth, or in a detector's table of paths and boxes."""
    path = existing(source)
    if path.is_dir():
        samples = [Sample(photo, "", UNLABELLED) for photo in find_photos(path)]
    elif is_photo_table(path):
        samples = [Sample(photo, "", UNLABELLED, region=box) for photo, box in zip(*read_detections(path), strict=True)]
    else:
        raise InputError(f"{path}: is neither a folder of photos nor a table with a column 'path'.")
    if not samples:
        raise InputError(f"{path}: holds no photos. Check the folder.")
    return samples
