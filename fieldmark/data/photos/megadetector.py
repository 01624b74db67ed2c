"""MegaDetector's output format, read and written: https://lila.science/megadetector-output-format."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike, existing
from fieldmark.data.base.progress import log
from fieldmark.data.base.version import __version__
from fieldmark.data.photos.boxes import in_shares
from fieldmark.data.photos.json_file import following, read_json
from fieldmark.data.photos.samples import Sighting, beside

_FORMAT = "MegaDetector's format"
_USUAL_THRESHOLD = 0.2
_NO_ANIMALS = {"person", "people", "human", "vehicle", "empty"}
_VIDEOS = {".mp4", ".avi", ".mpeg", ".mpg", ".mov", ".mkv", ".flv"}


@dataclass(frozen=True)
class DetectorOptions:
    root: PathLike | None = None  # The folder that the file's paths start from, if not its own.
    min_confidence: float | None = None

    def __post_init__(self) -> None:
        if self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise InputError(f"--min-confidence {self.min_confidence}: expected a number from 0 to 1.")


class Detections:
    """A results file, and the animals in it that the detector is sure enough of."""

    def __init__(self, path: Path, options: DetectorOptions) -> None:
        min_confidence = options.min_confidence
        anchor = path if options.root is None else existing(options.root) / path.name
        content = self._content = read_json(path)
        if not (isinstance(content, dict) and "images" in content and "detection_categories" in content):
            raise InputError(
                f"{path}: has no 'images' and 'detection_categories', as MegaDetector's results do. "
                "A Camtrap DP package is named by its folder or its datapackage.json."
            )
        with following(_FORMAT, path):
            if min_confidence is None:
                advice = (content.get("info") or {}).get("detector_metadata") or {}
                min_confidence = float(advice.get("typical_detection_threshold", _USUAL_THRESHOLD))
                if not 0 <= min_confidence <= 1:
                    raise ValueError(f"its typical_detection_threshold is {min_confidence}")
            names = content["detection_categories"].items()
            animals = {key for key, name in names if name.casefold() not in _NO_ANIMALS}
            images = list(enumerate(content["images"]))
        self.sightings: list[Sighting] = []
        self._places: list[tuple[int, int]] = []  # Of each sighting: its image's number, and its own in that image.
        videos = failures = 0
        for number, image in images:
            with following(_FORMAT, where := f"{path}: image {number + 1}"):
                file = beside(anchor, image["file"])
                failures += bool(image.get("failure"))
                videos += (is_video := file.suffix.lower() in _VIDEOS or "frame_rate" in image)
                event = image.get("seq_id")  # No part of the format, but the key by which its tools mark sequences.
                for place, found in enumerate(image.get("detections") or ()):
                    if not is_video and str(found["category"]) in animals and float(found["conf"]) >= min_confidence:
                        region, group = in_shares(file, found["bbox"]), () if event is None else (str(event),)
                        self.sightings.append(Sighting(file, region, group, where=where))
                        self._places.append((number, place))
        log.info(
            "%s: detections of animals with a confidence of %g or more: %d", path, min_confidence, len(self._places)
        )
        if videos or failures:
            log.warning("%s: left out videos (%d) and files that the detector failed on (%d).", path, videos, failures)
        if self.sightings and not any(sighting.path.exists() for sighting in self.sightings):
            raise InputError(
                f"{path}: none of its photos is there, such as {self.sightings[0].path}. "
                "Put the file in the folder that the detector was run on, or name that folder to `query` as --root."
            )

    def classified(self, names: Sequence[str], results: Iterable[Sequence[tuple[str, float]] | None]) -> dict[str, Any]:
        """Give the file's content with each sighting's names and probabilities, in place of any earlier ones."""
        content, numbers = deepcopy(self._content), {name: str(number) for number, name in enumerate(names)}
        if content.get("classification_categories"):
            log.warning("The output has this model's classifications in place of those that the file had.")
        for image in content["images"]:
            for found in image.get("detections") or ():
                found.pop("classifications", None)
        for (number, place), result in zip(self._places, results, strict=True):
            if result is not None:
                pairs = [[numbers[name], round(probability, 4)] for name, probability in result]
                content["images"][number]["detections"][place]["classifications"] = pairs
        content.pop("classification_category_descriptions", None)
        content["classification_categories"] = {number: name for name, number in numbers.items()}
        info = content["info"] = content.get("info") or {}
        info.pop("classifier_metadata", None)
        info.setdefault("format_version", "1.3")
        info["classifier"] = f"fieldmark {__version__}"
        info["classification_completion_time"] = f"{datetime.now():%Y-%m-%d %H:%M:%S}"
        return content
