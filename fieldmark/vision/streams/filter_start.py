"""DFL-CNN's start for the filters (section 3.3): patch energy, suppression, k-means, whitening, unit length."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import nms

from fieldmark.data.base.progress import track
from fieldmark.vision.encoder.encoder import grid_places
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.features.store import FeatureStore
from fieldmark.vision.hardware import computing_in, pick_precision
from fieldmark.vision.recipe import Recipe
from fieldmark.vision.streams.filter_bank import FilterBank
from fieldmark.vision.streams.whitening import Scaling, Whitening, inverse_root

PATCH_SIDE = 0.2  # As a share of the frame. The paper's patches are 92 px of 448.
MOST_OVERLAP = 0.1
PATCHES_PER_PHOTO = 7
_PHOTOS_PER_CLASS = 30
_PHOTOS_FOR_WHITENING = 1000
_WHITENING = 0.9
_KMEANS_ROUNDS = 10


def energetic_patches(grid: Tensor) -> Tensor:
    """Pick, from one photo's (N, P) square grid, the patches of the greatest length that barely overlap."""
    centres = grid_places(torch.arange(len(grid), device=grid.device), math.isqrt(len(grid)))
    boxes = torch.cat([centres - PATCH_SIDE / 2, centres + PATCH_SIDE / 2], dim=1)
    return grid[nms(boxes, grid.norm(dim=1), MOST_OVERLAP)[:PATCHES_PER_PHOTO]]


def kmeans(patches: Tensor, count: int, generator: torch.Generator, *, on_sphere: bool) -> Tensor:
    """Give `count` centres of (N, P) patches. On the sphere, patches and centres have unit length."""
    # k-means++: each further centre is drawn from the patches that the earlier ones fit worst.
    lengths, gaps, seeds = patches.square().sum(dim=1), torch.ones(len(patches)), []
    for number in range(count):
        seeds.append(int(torch.multinomial(gaps + 1e-9, 1, generator=generator)))
        distances = (lengths + lengths[seeds[-1]] - 2 * patches @ patches[seeds[-1]]).clamp_min(0).cpu()
        gaps = gaps.minimum(distances) if number else distances
    centres = patches[seeds]
    for _ in range(_KMEANS_ROUNDS):
        nearest = (2 * patches @ centres.T - centres.square().sum(dim=1)).argmax(dim=1)
        members = F.one_hot(nearest, count).T.to(patches)
        # The trace of the old centre keeps a cluster that has lost all its patches.
        centres = (members @ patches + 1e-6 * centres) / (members.sum(dim=1, keepdim=True) + 1e-6)
        centres = F.normalize(centres, dim=1) if on_sphere else centres
    return centres


def whitened_filters(offsets: Tensor, precision: Tensor) -> Tensor:
    """filter = unit(Σ⁻¹ (centre − μ)), from the centres' offsets from all patches' mean μ, and their Σ⁻¹."""
    return F.normalize(offsets @ precision, dim=1)


def start_filters(
    banks: Sequence[FilterBank], store: FeatureStore, photos: PhotoSet, recipe: Recipe, generator: torch.Generator
) -> None:
    """Start each scale's filters and classifier, from photos that are labelled by the classifiers' outputs."""
    photos, device = photos.at_most(_PHOTOS_PER_CLASS, generator), banks[0].filters.device

    def candidates(rows: Tensor) -> list[Tensor]:
        """Give each scale's (N, P) patches. An encoder that keeps only some has chosen them already."""
        found = [
            [
                s.flatten(0, 1) if recipe.encoder.patches_kept else torch.cat([*map(energetic_patches, s)])
                for s in batch.patches
            ]
            for batch in store.batches(rows, device)
        ]
        return [torch.cat(scale) for scale in zip(*found, strict=True)]

    some = photos.rows[torch.randperm(len(photos), generator=generator)[:_PHOTOS_FOR_WHITENING]]
    precisions = [_fit_inlet(bank, patches) for bank, patches in zip(banks, candidates(some), strict=True)]
    if recipe.head.filter_start == "random":
        for bank in banks:
            bank.filters.copy_(F.normalize(torch.randn(bank.filters.shape, generator=generator), dim=1))
    else:
        for label in track(photos.labels.unique().tolist(), "Starting the filters", unit="classes"):
            own = candidates(photos.rows[photos.labels == label])
            for bank, precision, patches in zip(banks, precisions, own, strict=True):
                centres = kmeans(bank.prepare(patches), bank.filters_per_class, generator, on_sphere=not bank.plain)
                bank.filters[bank.own(label)] = centres if precision is None else whitened_filters(centres, precision)
    with computing_in(pick_precision(device, recipe.encoder.precision), device):
        pooled = [
            [bank.pool(patches) for bank, patches in zip(banks, batch.patches, strict=True)]
            for batch in store.batches(photos.rows, device)
        ]
    for bank, parts in zip(banks, zip(*pooled, strict=True), strict=True):
        responses = torch.cat(parts)
        if isinstance(bank.inlet, Scaling):  # Responses then vary by about 1, whatever the backbone's own scale.
            spread = responses.var(dim=0, correction=0).mean().sqrt().clamp_min(1e-6)
            bank.inlet.spread *= spread
            responses /= spread
        bank.starts.copy_(bank.filters)
        bank.classifier.start(responses, photos.labels.to(device), photos.weights.to(device), generator)


def _fit_inlet(bank: FilterBank, patches: Tensor) -> Tensor | None:
    """Fit a bank's view of the patches. For a plain one, which does not whiten them, give their precision matrix."""
    if isinstance(bank.inlet, Whitening):
        bank.inlet.fit(patches, trust=_WHITENING)
        return None
    bank.inlet.fit(patches)
    root, _ = inverse_root(bank.inlet(patches), len(patches) - 1, most_trust=_WHITENING)
    return root @ root
