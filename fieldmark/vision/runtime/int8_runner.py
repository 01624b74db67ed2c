"""Running a model's int8 graphs in ONNX Runtime, which needs no torch.

Each core decodes and encodes one photo at a time. That beats sharing a batch among the cores, and it keeps a
photo's int8 scales its own, so that its answer never depends on the other photos.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnxruntime

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.threads import in_background, overlapped
from fieldmark.data.model_folder import IMAGE_TOWER, INT8_ENCODER, INT8_HEAD, INT8_SMALL, Manifest
from fieldmark.data.photos.decoding import Photo
from fieldmark.vision.encoder.outputs import PhotoFeatures, Scores, decode, thumbnail
from fieldmark.vision.ladder import FULL, IMAGE_TEXT, SMALL
from fieldmark.vision.record import ModelRecord

Result = TypeVar("Result")


def _session(graph: bytes, folder: Path) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # A graph may name files of weights. They would otherwise be sought in the working folder.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors share no base class.
        raise InputError(f"{folder}: ONNX Runtime cannot open its graph ({error}). Upgrade onnxruntime.") from error


class Int8Extractor:
    """Runs an encoder's graph, and the image-text model's beside it if that is given."""

    description = "on cpu in int8"

    def __init__(self, graph: bytes, *, folder: Path, tower: "ImageTower | None" = None) -> None:
        self._graph, self.tower = graph, tower
        # Opening a graph takes longer than running it, so other work goes on meanwhile.
        self._session = in_background(partial(_session, graph, folder))

    def fingerprint(self) -> str:
        # Not the torch weights' digest: models that share those can hold different graphs.
        return hashlib.sha256(self._graph).hexdigest()

    def each(self, photos: Iterable[Photo], read: Callable[[np.ndarray], Result]) -> Iterator[Result | InputError]:
        """Yield what `read` makes of each photo's pixels, or the reason that it has none."""

        def work(photo: Photo) -> Result | InputError:
            pixels = decode(photo, self._session.result().get_inputs()[0].shape[1])
            return pixels if isinstance(pixels, InputError) else read(pixels)

        return overlapped(work, photos)

    def features(self, photos: Iterable[Photo]) -> Iterator[PhotoFeatures | InputError]:
        return self.each(photos, self._encode)

    def run(self, pixels: np.ndarray) -> list[np.ndarray]:
        """Give the graph's outputs, as a batch of one."""
        return self._session.result().run(None, {"pixels": pixels[None]})

    def _encode(self, pixels: np.ndarray) -> PhotoFeatures:
        vector, places, *patches = (batch[0] for batch in self.run(pixels))
        image_text = self.tower.vector(pixels) if self.tower else None
        return PhotoFeatures(vector, places, thumbnail(pixels), tuple(patches), image_text)


class ImageTower(Int8Extractor):
    """The image-text model's graph. It always runs here, so that its vectors are the same beside any encoder."""

    description = "on cpu with the image-text model"

    def vector(self, pixels: np.ndarray) -> np.ndarray:
        return self.run(pixels)[0][0]

    def _encode(self, pixels: np.ndarray) -> PhotoFeatures:
        return PhotoFeatures(self.vector(pixels), np.empty((0, 2), np.float32), thumbnail(pixels), ())


class Int8Scorer:
    """Takes each photo up the model's ladder, only as far as it must."""

    def __init__(self, manifest: Manifest, record: ModelRecord) -> None:
        wanted = {
            SMALL: any(rung.name == SMALL for rung in record.ladder) and INT8_SMALL,
            FULL: record.head.classifier_classes and INT8_ENCODER,  # A model that has no photos needs only its tower.
            IMAGE_TEXT: manifest.has(IMAGE_TOWER) and IMAGE_TOWER,
        }
        folder, self._rungs = manifest.folder, {rung.name: rung for rung in record.ladder}
        self._passes = {
            name: Int8Extractor(manifest.read_part(part), folder=folder) for name, part in wanted.items() if part
        }
        self._head = in_background(partial(_session, manifest.read_part(INT8_HEAD), folder))
        self._no_image_text = [np.zeros((1, record.head.image_text_width), np.float32)] * (IMAGE_TEXT in self._passes)

    def scores(self, photos: Iterable[Photo], bias: np.ndarray | None = None) -> Iterator[Scores | InputError]:
        return next(iter(self._passes.values())).each(photos, partial(self._climb, bias=bias))

    def _climb(self, pixels: np.ndarray, bias: np.ndarray | None) -> Scores:
        vectors: list[np.ndarray] = []
        patches: list[np.ndarray] = []
        image_text = self._no_image_text
        for name, extractor in self._passes.items():
            found = extractor.run(pixels)
            if name == IMAGE_TEXT:
                image_text = found
            else:
                vectors, patches = found[:1], found[2:]
            if rung := self._rungs.get(name):
                # A head's last two outputs leave out the image-text model.
                scores = Scores(*self._answer([*vectors, *image_text, *patches])[-2:])
                if rung.settles(scores, bias):
                    return scores
        return Scores(*self._answer([*vectors, *image_text, *patches])[:2])

    def _answer(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        head = self._head.result()
        inputs = {given.name: array for given, array in zip(head.get_inputs(), arrays, strict=False)}
        return [batch[0] for batch in head.run(None, inputs)]
