"""DFL-CNN's P-stream and side branch: a filter bank for each scale of patches."""

from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from fieldmark.vision.encoder.encoder import Encoded
from fieldmark.vision.record import HeadSpec
from fieldmark.vision.streams.filter_bank import FilterBank
from fieldmark.vision.streams.filter_start import start_filters
from fieldmark.vision.streams.stream import Responses, Stream, TrainingData
from fieldmark.vision.streams.whitening import Whitening


class FilterStream(Stream):
    key, kinds, reads_patches = "filters", ("patch", "side"), True

    def __init__(self, spec: HeadSpec) -> None:
        scales = ["", *(f":{number}" for number in range(2, len(spec.patch_widths) + 1))]
        self._all_names = [kind + scale for scale in scales for kind in self.kinds]
        super().__init__(spec, self._all_names)
        self.banks: Any = nn.ModuleList(
            FilterBank(width, spec.classifier_classes, spec.filters_per_class, plain=spec.plain, pooling=spec.pooling)
            for width in spec.patch_widths
        )

    def start(self, data: TrainingData, whitening: Whitening) -> None:
        by_output = replace(data.photos, labels=data.outputs)
        start_filters(self.banks.to(data.device), data.store, by_output, data.recipe, data.generator)

    def forward(self, encoded: Encoded) -> dict[str, Tensor]:
        scores = (each for bank, patches in zip(self.banks, encoded.patches, strict=True) for each in bank(patches))
        return {name: each for name, each in zip(self._all_names, scores, strict=True) if name in self.names}

    def responses(self, encoded: Encoded, output: int) -> Responses:
        own = self.banks[0].own(output)
        return Responses(self.banks[0].respond(encoded.patches[0], own)[0].cpu(), own)
