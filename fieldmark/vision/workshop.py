"""Making a head: every part is started in closed form, and then trained."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from fieldmark.data.embeddings import Space
from fieldmark.data.progress import track
from fieldmark.vision.feature_store import FeatureStore
from fieldmark.vision.filter_bank import FilterBank, kmeans_filters
from fieldmark.vision.head import FEWEST_PHOTOS_TO_RANK, Head, HeadSpec
from fieldmark.vision.loop import Curves, train_head
from fieldmark.vision.photo_set import PhotoSet
from fieldmark.vision.recipe import Recipe
from fieldmark.vision.trust import learn_trust
from fieldmark.vision.whitening import class_means

_PHOTOS_FOR_PATCH_WHITENING = 1000
_PHOTOS_PER_CLASS_FOR_FILTERS = 30
_CLASSIFIER_WHITENING = 0.9
# The prototypes' whitening must suit unseen classes too. Strong whitening, above all from few classes, blows
# up directions in which the seen ones happen not to vary.
_PROTOTYPE_WHITENING = 0.5
_CLASSES_FOR_HALF_OF_THAT = 60


@dataclass
class Workshop:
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
        filters = min(self.recipe.filters_per_class, max(1, self.recipe.max_filters // max(1, taught)))
        dims = {name: space.vectors.shape[1] for name, space in self.spaces.items()}
        widths = self.store.vectors.shape[1], self.store.patch_shape[1]
        return HeadSpec(*widths, self.classes, taught, filters, tuple(streams), dims)

    def trained_head(self, photos: PhotoSet, streams: Sequence[str], *, label: str) -> tuple[Head, Curves]:
        head = self.start_head(photos, streams)
        curves = train_head(head, self.store, photos, self.recipe, self.generator, label=label)
        return head.requires_grad_(False), curves

    @torch.no_grad()
    def start_head(self, photos: PhotoSet, streams: Sequence[str]) -> Head:
        taught, outputs = photos.labels.unique(return_inverse=True)
        counts = photos.counts(self.classes)
        head = Head(self._spec(len(taught), streams))
        head.projections = deepcopy(self._projections)
        head.taught = taught
        head.trained = (counts >= FEWEST_PHOTOS_TO_RANK) & bool(head.classifiers)

        vectors = self.store.vectors[photos.rows]
        head.global_whitening.fit_within_classes(vectors, outputs, photos.weights, trust=_CLASSIFIER_WHITENING)
        head.global_stream.start(head.global_whitening(vectors), outputs, photos.weights)
        trust = _PROTOTYPE_WHITENING * len(taught) / (len(taught) + _CLASSES_FOR_HALF_OF_THAT)
        head.whitening.fit_within_classes(vectors, outputs, photos.weights, trust=trust)
        whitened = head.whitening(vectors)

        prototypes = head.prototypes
        prototypes.means, _ = class_means(whitened, photos.labels, photos.weights, self.classes)
        prototypes.counts = counts
        prototypes.scale.fill_(whitened.square().sum(dim=1).mean().clamp_min(1e-9))
        known = self.described & (counts > 0)
        prototypes.trust = learn_trust(self.kernels, prototypes.means, prototypes.noise(), known, self.seed)
        prototypes.infer(self.kernels)
        for projection in head.projection_list():
            projection.start(prototypes.means, counts > 0)

        head.to(self.device)
        if head.reads_patches:
            sample = PhotoSet(photos.rows, outputs, photos.bursts).at_most(
                _PHOTOS_PER_CLASS_FOR_FILTERS, self.generator
            )
            self._start_filters(head.filter_bank, sample)
            head.filter_bank.starts.copy_(head.filter_bank.filters)
            peaks = [head.filter_bank(self._patches(rows)) for rows in sample.rows.split(64)]
            head.patch_stream.start(torch.cat(peaks), sample.labels.to(self.device), sample.weights.to(self.device))
        return head

    def _patches(self, rows: Tensor) -> Tensor:
        return self.store.take(rows, self.device).patches

    def _start_filters(self, bank: FilterBank, photos: PhotoSet) -> None:
        some = photos.rows[torch.randperm(len(photos), generator=self.generator)[:_PHOTOS_FOR_PATCH_WHITENING]]
        bank.whitening.fit(self._patches(some).flatten(0, 1), trust=_CLASSIFIER_WHITENING)
        if self.recipe.filter_start == "random":
            bank.filters.copy_(F.normalize(torch.randn(bank.filters.shape, generator=self.generator), dim=1))
            return
        by_class = bank.filters.split(bank.filters_per_class)
        for label in track(range(len(by_class)), "Starting the filters", unit="classes"):
            patches = bank.prepare(self._patches(photos.rows[photos.labels == label]).flatten(0, 1))
            by_class[label].copy_(kmeans_filters(patches, bank.filters_per_class, self.generator))
