"""Running many photos through a model in torch, with decoding overlapped."""

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np
import torch

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.threads import overlapped
from fieldmark.data.photos.decoding import Photo
from fieldmark.vision.encoder.encoder import Encoded, Encoder
from fieldmark.vision.encoder.outputs import PhotoFeatures, Scores, decode, thumbnail
from fieldmark.vision.hardware import DeviceFull, computing_in, explaining_full_memory, send
from fieldmark.vision.runtime.int8_runner import ImageTower

Result = TypeVar("Result")

_LARGE_PHOTO = 320


@dataclass(frozen=True)
class TorchExtractor:
    encoder: Encoder
    precision: torch.dtype
    # In 16 bits, rounding depends on the batch's size. A steady extractor always runs the same size.
    steady: bool = False
    tower: ImageTower | None = None

    @property
    def description(self) -> str:
        return (
            f"on {self.encoder.device.type} in {str(self.precision).removeprefix('torch.')}"
            + ", padded" * self._is_padded
        )

    def fingerprint(self) -> str:
        return self.encoder.fingerprint()

    @property
    def batch_size(self) -> int:
        is_large = self.encoder.spec.image_size > _LARGE_PHOTO
        if self.encoder.device.type != "cpu":
            return 16 if is_large else 64
        return 1 if self._is_padded else 2 if is_large else 8

    @property
    def _is_padded(self) -> bool:
        return self.steady and self.precision != torch.float32

    @torch.no_grad()
    def look(self, batch: Sequence[np.ndarray], *, whole: bool = False) -> Encoded:
        """Run decoded photos through the encoder."""
        padding = [batch[0]] * (self.batch_size - len(batch)) * self._is_padded
        with explaining_full_memory(), computing_in(self.precision, self.encoder.device):
            encoded = self.encoder(send(np.stack([*batch, *padding]), self.encoder.device), whole=whole)
        count, scales = len(batch), tuple(scale[: len(batch)].float() for scale in encoded.patches)
        places, boxes = (None if part is None else part[:count] for part in (encoded.places, encoded.boxes))
        beside = send(np.stack([*overlapped(self.tower.vector, batch)]), self.encoder.device) if self.tower else None
        return Encoded(encoded.vectors[:count], scales, places, boxes, beside)

    def each(
        self, photos: Iterable[Photo], read: Callable[[Encoded, list[np.ndarray]], Iterable[Result]]
    ) -> Iterator[Result | InputError]:
        """Yield each photo's result, which `read` takes from a batch and its pixels, or the reason that it has none."""
        decoded = overlapped(partial(decode, size=self.encoder.spec.image_size), photos, ahead=2 * self.batch_size)
        while batch := list(islice(decoded, self.batch_size)):
            readable = [pixels for pixels in batch if not isinstance(pixels, InputError)]
            results = iter(self._read_in_parts(readable, read) if readable else ())
            yield from (item if isinstance(item, InputError) else next(results) for item in batch)

    def _read_in_parts(
        self, batch: list[np.ndarray], read: Callable[[Encoded, list[np.ndarray]], Iterable[Result]]
    ) -> list[Result]:
        """Halve a batch, and drop its padding, until it fits in the GPU's memory."""
        try:
            with explaining_full_memory():
                return list(read(self.look(batch), batch))
        except DeviceFull:
            if len(batch) == 1 and not self._is_padded:
                raise
        gc.collect()  # The error's traceback is a cycle, which holds on to the failed batch's memory.
        unpadded, halves = replace(self, steady=False), (batch[: len(batch) // 2], batch[len(batch) // 2 :])
        return [result for half in halves if half for result in unpadded._read_in_parts(half, read)]

    def features(self, photos: Iterable[Photo]) -> Iterator[PhotoFeatures | InputError]:
        def read(encoded: Encoded, batch: list[np.ndarray]) -> Iterable[PhotoFeatures]:
            assert encoded.places is not None
            vectors, places, *scales = (t.cpu().numpy() for t in (encoded.vectors, encoded.places, *encoded.patches))
            image_text = [None] * len(batch) if encoded.image_text is None else encoded.image_text.cpu().numpy()
            return map(PhotoFeatures, vectors, places, map(thumbnail, batch), zip(*scales, strict=True), image_text)

        return self.each(photos, read)


@dataclass(frozen=True)
class TorchScorer:
    extractor: TorchExtractor
    head: Callable[[Encoded], tuple[torch.Tensor, torch.Tensor]]

    def scores(self, photos: Iterable[Photo], bias: np.ndarray | None = None) -> Iterator[Scores | InputError]:
        def read(encoded: Encoded, _: list[np.ndarray]) -> Iterable[Scores]:
            log_probabilities, familiarity = self.head(encoded)
            return map(Scores, log_probabilities.cpu().numpy(), familiarity.cpu().numpy())

        return self.extractor.each(photos, read)
