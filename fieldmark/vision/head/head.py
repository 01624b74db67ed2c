"""The head: every stream, and their fusion."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from fieldmark.vision.encoder.encoder import Encoded
from fieldmark.vision.facts.stream import FactStream
from fieldmark.vision.features.photo_set import ENOUGH_PHOTOS, PhotoSet
from fieldmark.vision.features.store import FeatureStore
from fieldmark.vision.head.blend import without_labels
from fieldmark.vision.head.fusion import Fusion
from fieldmark.vision.head.novelty import Novelty
from fieldmark.vision.head.stream_scores import StreamScores
from fieldmark.vision.image_text.stream import ImageTextStream
from fieldmark.vision.record import HeadSpec
from fieldmark.vision.streams.class_space import ClassSpace
from fieldmark.vision.streams.filter_stream import FilterStream
from fieldmark.vision.streams.global_stream import GlobalStream
from fieldmark.vision.streams.projection_stream import ProjectionStream
from fieldmark.vision.streams.prototypes import Prototypes
from fieldmark.vision.streams.stream import Stream, TrainingData

STREAM_TYPES: list[Any] = [GlobalStream, FilterStream, ProjectionStream, FactStream]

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
        self.image_text = ImageTextStream(spec) if spec.image_text_width else None
        names = [name for stream in self.learned_streams for name in stream.names]
        self.fusion = Fusion(spec.classes, names, blends=bool(self.image_text))
        self.novelty = Novelty()
        self.register_buffer("classifier_classes", torch.arange(spec.classifier_classes))
        self.register_buffer("has_enough_photos", torch.zeros(spec.classes, dtype=torch.bool))

    @classmethod
    def of_names(cls, width: int, names: ClassSpace, *, rejects: bool) -> "Head":
        """Make the head of a model that has no photos, in which only the classes' texts count."""
        rivals, image_text_width = names.source.placement["rivals"].shape
        head = cls(
            HeadSpec(width, (), len(names.covered), 0, 1, (), {}, image_text_width=image_text_width, rivals=rivals)
        )
        assert head.image_text
        head.image_text.read(names)
        head.fusion.blend_weights = without_labels(has_pool=False)
        # The small encoder vouches for no photo, unless none is ever to be unknown.
        head.novelty.least_similarities.fill_(1 if rejects else -1)
        return head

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
        self.prototypes.fit(data, data.vectors)
        if self.image_text:
            self.image_text.start(data)
        for stream in self.learned_streams:
            stream.start(data, self.prototypes.whitening)
        return self.to(data.device)

    @torch.no_grad()
    def extended(
        self, classes: int, spaces: Mapping[str, ClassSpace], added: tuple[FeatureStore, PhotoSet] | None
    ) -> "Head":
        """Give a copy on the CPU with new classes last, and with further photos of a store."""
        head = Head(replace(self.spec, classes=classes)).requires_grad_(False)
        for target, source in zip(head.state_dict().values(), self.state_dict().values(), strict=True):
            target.zero_()[: len(source)] = source.cpu()  # Only what has a row per class is longer than before.
        head.prototypes.extend(spaces, added and (added[0].vectors[added[1].rows], added[1]))
        if head.image_text:
            head.image_text.extend(spaces, added)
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
        own = self.prototypes.scores(encoded.vectors)
        had_photos = torch.zeros_like(self.has_enough_photos).index_fill(0, self.classifier_classes, True)
        learned, covered = {}, {}
        for stream in (each for each in self.learned_streams if encoded.patches or not each.reads_patches):
            for name, scores in stream(encoded).items():
                if stream.is_classifier:
                    scores = torch.zeros_like(own.cosines).index_copy(1, self.classifier_classes, scores)
                learned[name], covered[name] = scores, had_photos if stream.is_classifier else stream.covers(name)
        image_text = self.image_text(encoded.image_text) if self.image_text and encoded.image_text is not None else None
        return replace(
            own,
            learned_streams=learned,
            covered=covered,
            has_enough_photos=self.has_enough_photos,
            image_text=image_text,
        )

    def decide(self, scores: StreamScores) -> tuple[Tensor, Tensor]:
        """Give (B, C) log-probabilities, and (B,) familiarities that are below 0 for an unknown photo."""
        fused = self.fusion(scores)
        log_probabilities = self.fusion.log_probabilities(self.fusion.blended(fused, scores))
        familiarity = self.novelty(fused, scores)
        if scores.image_text:
            # No photo has shown the small encoder what such a class is like, so its text vouches for it too.
            is_apart = scores.image_text.is_apart[log_probabilities.argmax(dim=1)]
            familiarity = torch.where(is_apart, familiarity.maximum(scores.image_text.familiarity), familiarity)
        return log_probabilities, familiarity

    @torch.no_grad()
    def answers(self, store: FeatureStore, rows: Tensor, *, patches: bool = False) -> tuple[Tensor, Tensor]:
        """Give what `decide` does for a store's rows, on the CPU. Without the patches' streams it is far quicker."""
        batches = store.batches(rows, self.classifier_classes.device, patches=patches and self.reads_patches)
        log_probabilities, familiarity = zip(*map(self, batches), strict=True)
        return torch.cat(log_probabilities).cpu(), torch.cat(familiarity).cpu()

    def prototypes_with(self, store: FeatureStore) -> list[tuple[Prototypes, Tensor]]:
        """Pair each encoder's prototypes with its vectors of the store's photos."""
        if self.image_text and store.image_text is not None:
            return [(self.prototypes, store.vectors), (self.image_text.prototypes, store.image_text)]
        return [(self.prototypes, store.vectors)]

    def forward(self, encoded: Encoded) -> tuple[Tensor, Tensor]:
        return self.decide(self.stream_scores(encoded))
