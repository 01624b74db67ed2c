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
    description = "on cpu in int8"

    def __init__(self, graph: bytes, *, folder: Path) -> None:
        self._graph, self._session = graph, _session(graph, folder)
        self._size = self._session.get_inputs()[0].shape[1]

    def fingerprint(self) -> str:
        # Not the torch weights' digest: models that share those can hold different graphs.
        return hashlib.sha256(self._graph).hexdigest()

    def each(self, photos: Iterable[Photo], read: Callable[[PhotoFeatures], Result]) -> Iterator[Result | InputError]:
        def work(photo: Photo) -> Result | InputError:
            pixels = decode(photo, self._size)
            if isinstance(pixels, InputError):
                return pixels
            vector, places, *patches = (batch[0] for batch in self._session.run(None, {"pixels": pixels[None]}))
            return read(PhotoFeatures(vector, places, thumbnail(pixels), tuple(patches)))

        return overlapped(work, photos)

    def features(self, photos: Iterable[Photo]) -> Iterator[PhotoFeatures | InputError]:
        return self.each(photos, lambda features: features)


class Int8Scorer:
    def __init__(self, encoder: bytes, head: bytes, *, folder: Path) -> None:
        self._extractor, self._head = Int8Extractor(encoder, folder=folder), _session(head, folder)
        self._inputs = [given.name for given in self._head.get_inputs()]

    def scores(self, photos: Iterable[Photo]) -> Iterator[Scores | InputError]:
        def read(photo: PhotoFeatures) -> Scores:
            arrays = (np.expand_dims(array, 0) for array in (photo.vector, *photo.patches))
            log_probabilities, familiarity = self._head.run(None, dict(zip(self._inputs, arrays, strict=False)))
            return Scores(log_probabilities[0], familiarity[0])

        return self._extractor.each(photos, read)
