"""Running a model's int8 graphs in ONNX Runtime, which needs no torch.

Each core decodes and encodes one photo at a time. That beats sharing a batch among the cores, and it keeps a
photo's int8 scales its own, so that its answer never depends on the other photos.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnxruntime

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.threads import overlapped
from fieldmark.data.photos.decoding import Photo
from fieldmark.vision.encoder.outputs import PhotoFeatures, Scores, decode, thumbnail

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
        self._graph, self._session, self._tower = graph, _session(graph, folder), tower
        self._size = self._session.get_inputs()[0].shape[1]

    def fingerprint(self) -> str:
        # Not the torch weights' digest: models that share those can hold different graphs.
        return hashlib.sha256(self._graph).hexdigest()

    def each(self, photos: Iterable[Photo], read: Callable[[PhotoFeatures], Result]) -> Iterator[Result | InputError]:
        def work(photo: Photo) -> Result | InputError:
            pixels = decode(photo, self._size)
            return pixels if isinstance(pixels, InputError) else read(self._encode(pixels))

        return overlapped(work, photos)

    def features(self, photos: Iterable[Photo]) -> Iterator[PhotoFeatures | InputError]:
        return self.each(photos, lambda features: features)

    def _encode(self, pixels: np.ndarray) -> PhotoFeatures:
        vector, places, *patches = (batch[0] for batch in self._session.run(None, {"pixels": pixels[None]}))
        image_text = self._tower.vector(pixels) if self._tower else None
        return PhotoFeatures(vector, places, thumbnail(pixels), tuple(patches), image_text)


class ImageTower(Int8Extractor):
    """The image-text model's graph. It always runs here, so that its vectors are the same beside any encoder."""

    description = "on cpu with the image-text model"

    def vector(self, pixels: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"pixels": pixels[None]})[0][0]

    def _encode(self, pixels: np.ndarray) -> PhotoFeatures:
        return PhotoFeatures(self.vector(pixels), np.empty((0, 2), np.float32), thumbnail(pixels), ())


class Int8Scorer:
    def __init__(self, encoder: bytes | None, head: bytes, tower: bytes | None, *, folder: Path) -> None:
        """A model that has no photos needs only its tower."""
        beside = ImageTower(tower, folder=folder) if tower else None
        extractor = Int8Extractor(encoder, folder=folder, tower=beside) if encoder else beside
        assert extractor
        self._extractor, self._head = extractor, _session(head, folder)
        self._inputs = [given.name for given in self._head.get_inputs()]

    def scores(self, photos: Iterable[Photo]) -> Iterator[Scores | InputError]:
        def read(photo: PhotoFeatures) -> Scores:
            arrays = (array[None] for array in (photo.vector, photo.image_text, *photo.patches) if array is not None)
            log_probabilities, familiarity = self._head.run(None, dict(zip(self._inputs, arrays, strict=False)))
            return Scores(log_probabilities[0], familiarity[0])

        return self._extractor.each(photos, read)
