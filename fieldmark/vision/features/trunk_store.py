"""Features that an encoder's last blocks make from the cached output of its trunk."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor

from fieldmark.data.base.progress import track
from fieldmark.data.base.scratch import ScratchFile
from fieldmark.data.photos.decoding import Photo
from fieldmark.vision.encoder.last_blocks import LastBlocks
from fieldmark.vision.encoder.outputs import PhotoFeatures
from fieldmark.vision.features.cache import cached_features
from fieldmark.vision.features.store import ScratchStore
from fieldmark.vision.hardware import computing_in
from fieldmark.vision.runtime.torch_runner import TorchExtractor


class TrunkStore(ScratchStore):
    def __init__(
        self, scratch: ScratchFile, trunk: ScratchStore, extractor: TorchExtractor, blocks: LastBlocks
    ) -> None:
        super().__init__(scratch, len(trunk.thumbnails))
        self._trunk, self._extractor, self.blocks = trunk, extractor, blocks
        self.failures, self.encoded = trunk.failures, trunk.encoded
        self.refresh()

    def trunk_output(self, rows: Tensor) -> Tensor:
        return self._trunk.take(rows, self.blocks.encoder.device).patches[0]

    @torch.no_grad()
    def refresh(self) -> None:
        """Make every photo's features with the last blocks as they are now."""
        rows, size = (
            [row for row in range(len(self.thumbnails)) if row not in self.failures],
            self._extractor.batch_size,
        )
        for start in track(range(0, len(rows), size), "Encoding with the last blocks", unit="batches"):
            batch = rows[start : start + size]
            with computing_in(self._extractor.precision, self.blocks.encoder.device):
                found = self.blocks(self.trunk_output(torch.tensor(batch)))
            assert found.places is not None
            arrays = (part.float().cpu().numpy() for part in (found.vectors, found.places, *found.patches))
            for row, vector, places, *patches in zip(batch, *arrays, strict=True):
                self.put(row, PhotoFeatures(vector, places, self._trunk.thumbnails.numpy()[row], tuple(patches)))


@contextmanager
def trunk_features(
    extractor: TorchExtractor, tuned_blocks: int, photos: Sequence[Photo], contents: Sequence[str]
) -> Iterator[TrunkStore]:
    """Do as `cached_features` does, but cache what every model that is tuned from this backbone shares."""
    blocks = LastBlocks(extractor.encoder, tuned_blocks)
    first = replace(extractor, encoder=blocks.trunk(), steady=False)
    with cached_features(first, photos, contents) as trunk, ScratchFile() as scratch:
        yield TrunkStore(scratch, trunk, first, blocks)
