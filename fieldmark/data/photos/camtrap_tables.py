"""The tables of a Camera Trap Data Package, joined into its photos: https://camtrap-dp.tdwg.org."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.progress import log
from fieldmark.data.photos.boxes import Region, in_shares
from fieldmark.data.photos.json_file import following, read_json
from fieldmark.data.photos.samples import beside
from fieldmark.data.tables.reader import read_rows

DESCRIPTOR = "datapackage.json"
_FORMAT = "Camtrap DP 1.0"
_MISSING = {"", "NA", "NaN", "nan"}
_URL = re.compile(r"[a-zA-Z][\w+.-]+://")
_LEVELS = ("media", "event")
_KINDS = ("animal", "human", "vehicle", "blank", "unknown", "unclassified")
_BOX = ("bboxX", "bboxY", "bboxWidth", "bboxHeight")

Record = dict[str, str]  # A row's filled cells by their headers.


class Observation(NamedTuple):
    kind: str
    name: str
    event: str
    is_of_photo: bool  # Otherwise of its whole event.
    is_by_machine: bool
    region: Region | None = None


@dataclass
class TrapPhoto:
    path: Path
    where: str
    deployment: str
    site: str
    time: datetime
    is_time_right: bool
    observations: list[Observation] = field(default_factory=list)

    @property
    def group(self) -> tuple[str, ...]:
        """Its event. One that is stated of the whole event comes first, since a photo's own may be finer."""
        events = [o.event for o in sorted(self.observations, key=lambda o: o.is_of_photo) if o.event]
        return (self.deployment, events[0]) if events else ()


def is_package(path: Path) -> bool:
    return (path / DESCRIPTOR).is_file() or path.name.lower() == DESCRIPTOR


class Package:
    def __init__(self, path: Path) -> None:
        self.path = path / DESCRIPTOR if path.is_dir() else path
        descriptor = read_json(self.path)
        with following(_FORMAT, self.path):
            self._resources: dict[str, Any] = {each.get("name"): each for each in descriptor["resources"]}
            self.taxa: dict[str, Record] = {each["scientificName"]: each for each in descriptor.get("taxonomic") or ()}

    def photos(self) -> list[TrapPhoto]:
        """List the photos that the package itself holds, each with what was observed in it or in its event."""
        photos, by_deployment = self._media(), defaultdict(list)
        for photo in sorted(filter(None, photos.values()), key=lambda photo: photo.time):
            by_deployment[photo.deployment].append(photo)
        for where, row in self._rows("observations", ("deploymentID", "observationLevel", "observationType")):
            with following(_FORMAT, where):
                level, kind = _one_of(row, "observationLevel", _LEVELS), _one_of(row, "observationType", _KINDS)
                is_by_machine = row.get("classificationMethod", "").lower() == "machine"
                seen = Observation(
                    kind, row.get("scientificName", ""), row.get("eventID", ""), level == "media", is_by_machine
                )
                if level == "event":
                    start, end, own = (
                        _time(row, "eventStart"),
                        _time(row, "eventEnd"),
                        by_deployment[row["deploymentID"]],
                    )
                    first, last = bisect_left(own, start, key=_taken), bisect_right(own, end, key=_taken)
                    for photo in own[first:last]:
                        photo.observations.append(seen._replace(event=seen.event or start.isoformat()))
                elif row["mediaID"] not in photos:
                    raise ValueError(f"the media table has no mediaID '{row['mediaID']}'")
                elif shown := photos[row["mediaID"]]:
                    # A place with no width and height is a point, to which nothing can be cropped.
                    box = [row[key].replace(",", ".") for key in _BOX if key in row]
                    shown.observations.append(seen._replace(region=in_shares(shown.path, box)) if box[3:] else seen)
        return list(filter(None, photos.values()))

    def _media(self) -> dict[str, TrapPhoto | None]:
        deployments = {row.get("deploymentID"): row for _, row in self._rows("deployments", ("deploymentID",))}
        photos: dict[str, TrapPhoto | None] = {}
        left_out: Counter[str] = Counter()
        for where, row in self._rows("media", ("mediaID", "deploymentID", "timestamp", "filePath")):
            with following(_FORMAT, where):
                key, name = row["mediaID"], row["deploymentID"]
                if key in photos:
                    raise ValueError(f"the mediaID '{key}' is there twice")
                if name not in deployments:
                    raise ValueError(f"the deployments table has no deploymentID '{name}'")
                photos[key] = None
                if not row.get("fileMediatype", "image/").startswith("image/"):
                    left_out["videos and sounds"] += 1
                elif _URL.match(row["filePath"]):
                    left_out["photos at URLs, which are never downloaded"] += 1
                else:
                    file, is_right = self._file(row["filePath"]), deployments[name].get("timestampIssues", "false")
                    site, time = _site(deployments[name]), _time(row, "timestamp")
                    photos[key] = TrapPhoto(file, where, name, site, time, is_right.lower() in ("false", "0"))
        counts = listing(f"{what} ({count:,})" for what, count in left_out.items())
        if not any(photos.values()):
            raise InputError(
                f"{self.path}: holds no photos of its own{counts and f', only {counts}'}. "
                "Put the photos in its folder, and their paths from there in the media table's filePath."
            )
        if left_out:
            log.warning("%s: left out %s.", self.path, counts)
        return photos

    def _rows(self, name: str, needed: Sequence[str]) -> Iterator[tuple[str, Record]]:
        with following(_FORMAT, self.path):
            if name not in self._resources:
                raise ValueError(f"it has no resource named '{name}'")
            stated = self._resources[name]["path"]
            files = [self._file(part) for part in (stated if isinstance(stated, list) else [stated])]
        header: list[str] = []
        for file in files:  # The parts of one table, of which only the first need have the header.
            for row in read_rows(file):
                if not header and needed[0] in row.cells:
                    header = row.cells
                    if missing := [column for column in needed if column not in header]:
                        raise InputError(f"{file}: lacks the columns {listing(missing)}, which {_FORMAT} requires.")
                elif header and row.cells != header:
                    pairs = zip(header, row.cells, strict=False)
                    yield f"{file}:{row.line}", {key: cell for key, cell in pairs if cell not in _MISSING}
        if not header:
            raise InputError(f"{listing(files)}: has no header with the column {needed[0]}, which {_FORMAT} requires.")

    def _file(self, stated: str) -> Path:
        if _URL.match(stated):
            raise InputError(f"{self.path}: {stated} is never downloaded. Put it in the package, and give its path.")
        path = PurePosixPath(stated.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts or re.match("[a-zA-Z]:", stated):
            raise ValueError(f"the path '{stated}' must lie within the package's folder")
        return beside(self.path, stated)


def _site(deployment: Record) -> str:
    """Cameras that stood at one place in turn share a site."""
    place = ",".join(deployment.get(key, "") for key in ("latitude", "longitude")).strip(",")
    return deployment.get("locationID") or deployment.get("locationName") or place or deployment["deploymentID"]


def _one_of(row: Record, column: str, choices: Sequence[str]) -> str:
    if row[column].lower() not in choices:
        raise ValueError(f"its {column} '{row[column]}' is none of {listing(choices)}")
    return row[column].lower()


def _time(row: Record, column: str) -> datetime:
    try:
        time = datetime.fromisoformat(row[column])
    except ValueError:
        time = None
    if time is None or time.tzinfo is None:
        raise ValueError(f"its {column} '{row[column]}' is not a time with its zone, such as 2024-06-15T21:30:00Z")
    return time


def _taken(photo: TrapPhoto) -> datetime:
    return photo.time
