"""Files that list photos to be named: a table, a detector's results or a camera-trap package."""

from pathlib import Path

from fieldmark.data.base.files import content_suffix
from fieldmark.data.photos.camtrap import package_sightings
from fieldmark.data.photos.camtrap_tables import is_package
from fieldmark.data.photos.megadetector import Detections, DetectorOptions
from fieldmark.data.photos.samples import Sighting, table_sightings
from fieldmark.data.tables.reader import TABLE_SUFFIXES


def read_sightings(path: Path, detector: DetectorOptions | None = None) -> list[Sighting] | None:
    """Give None for a photo or a plain folder."""
    if is_package(path):
        return package_sightings(path)
    if path.is_dir():
        return None
    if content_suffix(path) == ".json":
        return Detections(path, detector or DetectorOptions()).sightings
    return table_sightings(path) if content_suffix(path) in TABLE_SUFFIXES else None
