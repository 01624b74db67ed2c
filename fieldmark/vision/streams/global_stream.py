"""DFL-CNN's G-stream: a classifier on the whole photo's vector."""

from torch import Tensor

from fieldmark.vision.encoder.encoder import Encoded
from fieldmark.vision.record import HeadSpec
from fieldmark.vision.streams.linear_classifier import CosineClassifier, PlainClassifier
from fieldmark.vision.streams.stream import Stream, TrainingData
from fieldmark.vision.streams.whitening import Scaling, Whitening

_WHITENING = 0.9


class GlobalStream(Stream):
    key, kinds = "whole_photo", ("global",)

    def __init__(self, spec: HeadSpec) -> None:
        super().__init__(spec, ["global"])
        self.inlet = Scaling(spec.width) if spec.plain else Whitening(spec.width)
        self.classifier = (PlainClassifier if spec.plain else CosineClassifier)(spec.width, spec.classifier_classes)

    def start(self, data: TrainingData, whitening: Whitening) -> None:
        if isinstance(self.inlet, Scaling):
            self.inlet.fit(data.vectors)
        else:
            self.inlet.fit_within_classes(
                data.vectors, data.outputs, data.photos.at_full_worth().weights, trust=_WHITENING
            )
        self.classifier.start(self.inlet(data.vectors), data.outputs, data.photos.weights, data.generator)

    def forward(self, encoded: Encoded) -> dict[str, Tensor]:
        return {"global": self.classifier(self.inlet(encoded.vectors))}
