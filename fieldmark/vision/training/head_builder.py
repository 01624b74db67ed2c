"""Making a head: every part is started in closed form, and then trained."""

import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass

import torch

from fieldmark.data.classes.embeddings import Space
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.features.store import FeatureStore, ScratchStore
from fieldmark.vision.head.head import FEWEST_PHOTOS_TO_RANK, Head, HeadSpec
from fieldmark.vision.head.space_kernels import equal_trust, learn_trust
from fieldmark.vision.head.whitening import Scaling, class_means, inverse_root
from fieldmark.vision.recipe import Recipe
from fieldmark.vision.training.filter_start import start_filters
from fieldmark.vision.training.loop import Curves, Loop
from fieldmark.vision.training.objective import Batch, Learner

# The closed-form start has seen every photo, and each step costs as much as there are classes.
_PHOTOS_IN_AN_EPOCH = 30_000
_CLASSIFIER_WHITENING = 0.9
# The prototypes' whitening must suit unseen classes too. Strong whitening, above all from few classes, blows
# up directions in which the seen ones happen not to vary.
_PROTOTYPE_WHITENING = 0.5
_ERROR_WHITENING = 0.2
_CLASSES_FOR_HALF_OF_THAT = 60


@dataclass
class HeadBuilder:
    """What every head of one training run is made from."""

    store: FeatureStore
    classes: int
    spaces: Mapping[str, Space]
    recipe: Recipe
    seed: int
    device: torch.device

    def __post_init__(self) -> None:
        self.generator = torch.Generator().manual_seed(self.seed)
        blank = Head(self._spec(0, ()))
        self.kernels = blank.set_knowledge(self.spaces, lay_out=True)
        self.described = torch.zeros(self.classes, dtype=torch.bool)
        for projection in blank.projection_list():
            self.described |= projection.covered
        self._projections = blank.projections

    def _spec(self, taught: int, streams: Sequence[str]) -> HeadSpec:
        recipe = self.recipe
        return HeadSpec(
            width=self.store.vectors.shape[1],
            patch_widths=self.store.patch_widths,
            classes=self.classes,
            taught=taught,
            filters_per_class=min(recipe.filters_per_class, max(1, recipe.max_filters // max(1, taught))),
            streams=tuple(streams),
            spaces={name: space.vectors.shape[1] for name, space in self.spaces.items()},
            plain=recipe.layers == "plain",
            pooling=recipe.pooling,
            bounded=recipe.margin_loss != "printed",
        )

    def trained_head(self, photos: PhotoSet, streams: Sequence[str], *, label: str) -> tuple[Head, Curves]:
        """Start a head, and train it on the store's features."""
        head, store = self.start_head(photos, streams), self.store
        if not head.refiner_names:
            return head.requires_grad_(False), {}
        assert isinstance(store, ScratchStore)
        longest = _PHOTOS_IN_AN_EPOCH if head.classifiers else _PHOTOS_IN_AN_EPOCH / 4
        loop = Loop(Learner(head, self.recipe), photos, self.generator, longest_epoch=longest)
        batches = (
            Batch(store.take(part.rows, self.device, patches=head.reads_patches), part.labels.to(self.device))
            for part in map(photos.__getitem__, loop.plan())
        )
        for _ in loop.run(batches, label=label):
            pass
        return head.requires_grad_(False), loop.curves

    @torch.no_grad()
    def start_head(self, photos: PhotoSet, streams: Sequence[str]) -> Head:
        taught, outputs = photos.labels.unique(return_inverse=True)
        counts = photos.counts(self.classes)
        head = Head(self._spec(len(taught), streams))
        head.projections = deepcopy(self._projections)
        head.taught = taught
        if self.recipe.fusion == "sum":
            head.trained = (counts > 0) & (self.described & bool(head.projected_spaces) | bool(head.classifiers))
        else:
            head.trained = (counts >= FEWEST_PHOTOS_TO_RANK) & bool(head.classifiers)
        self.fit_prototypes(head, photos)

        vectors = self.store.vectors[photos.rows]
        if isinstance(head.global_inlet, Scaling):
            head.global_inlet.fit(vectors)
            head.projection_inlet = deepcopy(head.global_inlet)
        else:
            head.projection_inlet = deepcopy(head.whitening)
            if "global" in streams:
                head.global_inlet.fit_within_classes(vectors, outputs, photos.weights, trust=_CLASSIFIER_WHITENING)
        head.global_stream.start(head.global_inlet(vectors), outputs, photos.weights, self.generator)
        means, _ = class_means(head.projection_inlet(vectors), photos.labels, photos.weights, self.classes)
        for projection in head.projection_list():
            projection.start(means, counts > 0, for_sgd=head.spec.plain or not head.spec.bounded)

        head.to(self.device)
        if head.reads_patches:
            by_output = PhotoSet(photos.rows, outputs, photos.bursts)
            start_filters(head.bank_list(), self.store, by_output, self.recipe, self.generator)
        return head

    @torch.no_grad()
    def fit_prototypes(self, head: Head, photos: PhotoSet) -> None:
        """Fit, for a head on the CPU, the prototypes and their whitening to the store's vectors."""
        vectors, prototypes = self.store.vectors[photos.rows], head.prototypes
        share = head.spec.taught / (head.spec.taught + _CLASSES_FOR_HALF_OF_THAT)
        head.whitening.fit_within_classes(vectors, photos.labels, photos.weights, trust=_PROTOTYPE_WHITENING * share)
        prototypes.counts, prototypes.trust = photos.counts(self.classes), equal_trust(len(self.kernels))

        def take_means() -> None:
            prototypes.means, _ = class_means(head.whitening(vectors), photos.labels, photos.weights, self.classes)

        # What knowledge fails to predict of a class's mean is mostly pose and background. With one photo a class,
        # nothing else shows in which directions those lie.
        take_means()
        errors, before = prototypes.errors(self.kernels), head.whitening(vectors).square().mean()
        head.whitening.matrix @= inverse_root(errors, math.inf, most_trust=_ERROR_WHITENING * share**2)[0]
        head.whitening.matrix *= (before / head.whitening(vectors).square().mean().clamp_min(1e-12)).sqrt()
        take_means()
        prototypes.scale.fill_((before * vectors.shape[1]).clamp_min(1e-9))
        known = self.described & (prototypes.counts > 0)
        prototypes.trust = learn_trust(self.kernels, prototypes.means, prototypes.noise(), known, self.seed)
        prototypes.infer(self.kernels)
