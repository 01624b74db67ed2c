"""The head: every stream, and their fusion."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from fieldmark.vision.encoder.encoder import Encoded
from fieldmark.vision.features.photo_set import ENOUGH_PHOTOS, PhotoSet
from fieldmark.vision.head.fusion import Fusion
from fieldmark.vision.head.novelty import Novelty
from fieldmark.vision.head.stream_scores import StreamScores
from fieldmark.vision.record import HeadSpec
from fieldmark.vision.streams.class_space import ClassSpace
from fieldmark.vision.streams.filter_stream import FilterStream
from fieldmark.vision.streams.global_stream import GlobalStream
from fieldmark.vision.streams.projection_stream import ProjectionStream
from fieldmark.vision.streams.prototypes import Prototypes
from fieldmark.vision.streams.stream import Stream, TrainingData

STREAM_TYPES: list[Any] = [GlobalStream, FilterStream, ProjectionStream]

OneStream = TypeVar("OneStream", bound=Stream)


class Head(nn.Module):
    classifier_classes: Tensor  # The class behind each output of a classifier.
    has_enough_photos: Tensor  # (C,) bool

    def __init__(self, spec: HeadSpec) -> None:
        super().__init__()
        self.spec = spec
        self.prototypes = Prototypes(spec.width, spec.classes, len(spec.spaces))
        self.learned_streams: list[Stream] = [kind(spec) for kind in STREAM_TYPES if kind.is_wanted(spec)]
        self.streams = nn.ModuleDict({stream.key: stream for stream in self.learned_streams})
        self.fusion = Fusion(spec.classes, [name for stream in self.learned_streams for name in stream.names])
        self.novelty = Novelty()
        self.register_buffer("classifier_classes", torch.arange(spec.classifier_classes))
        self.register_buffer("has_enough_photos", torch.zeros(spec.classes, dtype=torch.bool))

    @property
    def reads_patches(self) -> bool:
        return any(stream.reads_patches for stream in self.learned_streams)

    @property
    def has_classifiers(self) -> bool:
        return any(stream.is_classifier for stream in self.learned_streams)

    def stream(self, kind: type[OneStream]) -> OneStream | None:
        return next((stream for stream in self.learned_streams if isinstance(stream, kind)), None)

    def output_of(self, number: int) -> int | None:
        """Give a class's place among the classifiers' outputs, if it had photos in training."""
        classes = self.classifier_classes.tolist()
        return classes.index(number) if number in classes else None

    @torch.no_grad()
    def start(self, data: TrainingData) -> "Head":
        """Fit every stream in closed form, and move to the data's device."""
        self.classifier_classes, counts = data.photos.labels.unique(), data.photos.counts(self.spec.classes)
        if data.recipe.calibration.fusion == "sum":  # The papers rank every class by their streams.
            is_scored = data.described & bool(self.fusion.learned_streams) | self.has_classifiers
            self.has_enough_photos = (counts > 0) & is_scored
        else:
            self.has_enough_photos = (counts >= ENOUGH_PHOTOS) & self.has_classifiers
        self.prototypes.fit(data)
        for stream in self.learned_streams:
            stream.start(data, self.prototypes.whitening)
        return self.to(data.device)

    @torch.no_grad()
    def extended(self, classes: int, spaces: Mapping[str, ClassSpace], added: tuple[Tensor, PhotoSet] | None) -> "Head":
        """Give a copy on the CPU with new classes last, and with further photos and their vectors."""
        head = Head(replace(self.spec, classes=classes)).requires_grad_(False)
        for target, source in zip(head.state_dict().values(), self.state_dict().values(), strict=True):
            target.zero_()[: len(source)] = source.cpu()  # Only what has a row per class is longer than before.
        head.prototypes.extend(spaces, added)
        for stream in head.learned_streams:
            stream.extend(spaces)
        return head

    def adopt(self, fusion: Fusion, novelty: Novelty) -> None:
        """Take on the result of calibration."""
        self.fusion.load_state_dict(fusion.state_dict())
        self.novelty.load_state_dict(novelty.state_dict())

    def set_prior(self, log_prior: Tensor) -> None:
        self.fusion.log_prior.copy_(log_prior)

    def stream_scores(self, encoded: Encoded) -> StreamScores:
        prototypes = self.prototypes
        cosines, closeness = prototypes(encoded.vectors)  # (B, C) each
        similarity, is_foreign = prototypes.similarity(encoded.vectors)
        had_photos = torch.zeros_like(self.has_enough_photos).index_fill(0, self.classifier_classes, True)
        learned, covered = {}, {}
        for stream in self.learned_streams:
            for name, scores in stream(encoded).items():
                if stream.is_classifier:
                    scores = torch.zeros_like(cosines).index_copy(1, self.classifier_classes, scores)
                learned[name], covered[name] = scores, had_photos if stream.is_classifier else stream.covers(name)
        return StreamScores(
            cosines=cosines,
            closeness=closeness,
            similarity=similarity,
            is_foreign=is_foreign,
            learned_streams=learned,
            covered=covered,
            counts=prototypes.counts,
            has_enough_photos=self.has_enough_photos,
            spreads=prototypes.spreads,
            crowding=prototypes.crowding,
            sharpness=prototypes.sharpness,
        )

    def decide(self, scores: StreamScores) -> tuple[Tensor, Tensor]:
        """Give (B, C) log-probabilities, and (B,) familiarities that are below 0 for an unknown photo."""
        fused = self.fusion(scores)
        return self.fusion.log_probabilities(fused), self.novelty(fused, scores)

    def forward(self, encoded: Encoded) -> tuple[Tensor, Tensor]:
        return self.decide(self.stream_scores(encoded))
