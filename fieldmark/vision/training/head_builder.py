"""Making a head: every stream is started in closed form, and then trained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from fieldmark.data.classes.embeddings import NAME_SPACE
from fieldmark.vision.encoder.encoder import Encoded
from fieldmark.vision.facts.fact_space import FactSpace
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.features.store import FeatureStore, ScratchStore
from fieldmark.vision.head.head import Head
from fieldmark.vision.recipe import Recipe, Schedule
from fieldmark.vision.record import Curves, HeadSpec
from fieldmark.vision.streams.class_space import ClassSpace
from fieldmark.vision.streams.stream import TrainingData
from fieldmark.vision.training.loop import Loop
from fieldmark.vision.training.objective import Batch, Objective
from fieldmark.vision.training.pseudo_labels import pseudo_labelled

# The closed-form start has seen every photo, and each step costs as much as there are classes.
_PHOTOS_IN_AN_EPOCH = 30_000
FEWEST_TO_WITHHOLD_ONE = 3
_RATE_OF_STRANGERS = 0.04  # Whatever `unknown_rate` is, a pool's junk must not be learned.


@dataclass
class HeadBuilder:
    """What every head of one training run is made from."""

    store: FeatureStore
    classes: int
    spaces: Mapping[str, ClassSpace]
    recipe: Recipe
    seed: int
    device: torch.device
    pool: Tensor | None = None  # The store's rows of unlabelled photos.
    reads_image_text: bool = True  # Otherwise the store's image-text vectors only help to label those.
    tuned_on: PhotoSet = field(default_factory=PhotoSet.empty)  # The encoder has learned these, so they are no test.

    def __post_init__(self) -> None:
        self.generator = torch.Generator().manual_seed(self.seed)
        self.described = torch.zeros(self.classes, dtype=torch.bool)
        for space in self.spaces.values():
            self.described |= space.covered

    def new_to_encoder(self, pictured: Tensor) -> Tensor | None:
        """Mask those of the classes that can stand in for one that the encoder has not learned, if enough can."""
        new = pictured & (self.tuned_on.counts(self.classes) == 0)
        return new if new.sum() >= FEWEST_TO_WITHHOLD_ONE or not len(self.tuned_on) else None

    def data(self, photos: PhotoSet) -> TrainingData:
        return TrainingData(
            self.store, photos, self.spaces, self.described, self.recipe, self.seed, self.generator, self.device
        )

    def pseudo_labelled(self, photos: PhotoSet) -> PhotoSet:
        """Label the pool, as far as these photos and the classes' names can."""
        if self.pool is None:
            return PhotoSet.empty()
        if len(photos):
            head = replace(self, reads_image_text=True).started_head(photos, ())
            head.novelty.fit_similarity(self.store.vectors[photos.rows], photos, rate=_RATE_OF_STRANGERS)
        else:
            head = Head.of_names(self.store.vectors.shape[1], self.spaces[NAME_SPACE], rejects=True)
        return pseudo_labelled(head.to(self.device), self.store, self.pool, photos)

    def started_head(self, photos: PhotoSet, streams: Sequence[str]) -> Head:
        settings, pictured = self.recipe.head, len(photos.labels.unique())
        names = self.spaces.get(NAME_SPACE) if self.reads_image_text else None
        rivals, width = names.source.placement["rivals"].shape if names else (0, 0)
        spec = HeadSpec(
            width=self.store.vectors.shape[1],
            patch_widths=self.store.patch_widths,
            classes=self.classes,
            classifier_classes=pictured,
            filters_per_class=min(settings.filters_per_class, max(1, settings.max_filters // pictured)),
            streams=tuple(streams),
            spaces={name: space.directions.shape[1] for name, space in self.spaces.items()},
            plain=settings.layers == "plain",
            pooling=settings.pooling,
            facts=len(FactSpace(self.spaces).telling_columns()) if "facts" in streams else 0,
            bounded=settings.projection_length == "unit",
            image_text_width=width,
            rivals=rivals,
        )
        return Head(spec).start(self.data(photos))

    def trained_head(self, photos: PhotoSet, streams: Sequence[str], *, label: str) -> tuple[Head, Curves]:
        """Start a head, and train it on the store's features."""
        head, store, recipe = self.started_head(photos, streams), self.store, self.recipe
        if not head.fusion.learned_streams:
            return head.requires_grad_(False), {}
        if recipe.fine_tune:  # Its own schedule is a whole network's.
            recipe = replace(recipe, schedule=Schedule())

        def batch(part: PhotoSet) -> Batch:
            if head.reads_patches:
                assert isinstance(store, ScratchStore)
                return Batch(store.take(part.rows, self.device), part.labels.to(self.device))
            return Batch(Encoded(store.vectors[part.rows].to(self.device)), part.labels.to(self.device))

        longest = _PHOTOS_IN_AN_EPOCH if head.has_classifiers else _PHOTOS_IN_AN_EPOCH / 8
        loop = Loop(Objective(head, recipe), photos, self.generator, longest_epoch=longest)
        for _ in loop.run((batch(photos[step]) for step in loop.plan()), label=label):
            pass
        return head.requires_grad_(False), loop.curves
