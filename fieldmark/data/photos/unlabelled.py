"""Photos that have no class yet."""

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike, content_suffix, existing
from fieldmark.data.photos.decoding import find_photos
from fieldmark.data.photos.samples import Sample, is_photo_table
from fieldmark.data.photos.sightings import read_sightings
from fieldmark.data.tables.reader import TABLE_SUFFIXES

UNLABELLED = "unlabelled"  # Their split.


def unlabelled_samples(source: PathLike) -> list[Sample]:
    """List the photos in a folder, to any depth, or in a table, a detector's results or a camera-trap package."""
    path = existing(source)
    is_other_table = path.is_file() and content_suffix(path) in TABLE_SUFFIXES and not is_photo_table(path)
    if not is_other_table and (listed := read_sightings(path)) is not None:
        samples = [Sample(sighting.path, "", UNLABELLED, region=sighting.region) for sighting in listed]
    elif path.is_dir():
        samples = [Sample(photo, "", UNLABELLED) for photo in find_photos(path)]
    else:
        raise InputError(f"{path}: is neither a folder of photos nor a table with a column 'path'.")
    if not samples:
        raise InputError(f"{path}: holds no photos. Check the folder.")
    return samples
