"""The head: every stream, and their fusion."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fieldmark.data.embeddings import Space
from fieldmark.vision.encoder import Encoded
from fieldmark.vision.filter_bank import FilterBank, cross_channel_pool
from fieldmark.vision.fusion import Evidence, Fusion
from fieldmark.vision.linear_stream import SCALE, LinearStream
from fieldmark.vision.novelty import Novelty
from fieldmark.vision.projection import Projection
from fieldmark.vision.prototypes import Prototypes
from fieldmark.vision.trust import kernels
from fieldmark.vision.whitening import Whitening

CLASSIFIERS = ("global", "patch", "side")
FEWEST_PHOTOS_TO_RANK = 4


@dataclass(frozen=True)
class HeadSpec:
    width: int
    patch_width: int
    classes: int
    taught: int  # How many of the classes had photos in training. The classifiers score only those.
    filters_per_class: int
    streams: tuple[str, ...]
    spaces: dict[str, int]  # Each space's dimension.


class Head(nn.Module):
    taught: Tensor
    trained: Tensor

    def __init__(self, spec: HeadSpec) -> None:
        super().__init__()
        self.spec = spec
        self.classifiers = [name for name in CLASSIFIERS if name in spec.streams]
        self.projected_spaces = list(spec.spaces) if "projections" in spec.streams else []
        with_filters = spec.taught if {"patch", "side"} & set(spec.streams) else 0
        self.whitening = Whitening(spec.width)
        self.prototypes = Prototypes(spec.width, spec.classes, len(spec.spaces))
        self.global_whitening = Whitening(spec.width)
        self.global_stream = LinearStream(spec.width, spec.taught)
        self.filter_bank = FilterBank(spec.patch_width, with_filters, spec.filters_per_class)
        self.patch_stream = LinearStream(with_filters * spec.filters_per_class, with_filters)
        self.projections = nn.ModuleList(Projection(spec.width, dim, spec.classes) for dim in spec.spaces.values())
        self.fusion = Fusion(spec.classes, len(self.refiner_names))
        self.novelty = Novelty()
        self.register_buffer("taught", torch.arange(spec.taught))  # The class behind each classifier output.
        self.register_buffer("trained", torch.zeros(spec.classes, dtype=torch.bool))  # Taught, on enough photos.

    @property
    def refiner_names(self) -> list[str]:
        return [*self.classifiers, *(f"projection:{space}" for space in self.projected_spaces)]

    @property
    def reads_patches(self) -> bool:
        return len(self.filter_bank.filters) > 0

    def filters_of(self, number: int) -> slice | None:
        """Give a class's own filters, if it has any."""
        taught = self.taught.tolist()
        return self.filter_bank.own(taught.index(number)) if self.reads_patches and number in taught else None

    def projection_list(self) -> list[Projection]:
        return [module for module in self.projections if isinstance(module, Projection)]

    def classify(self, encoded: Encoded) -> dict[str, Tensor]:
        """Give (B, taught) scores for each of the G-stream, the P-stream and the side branch that is in use."""
        scores = {"global": self.global_stream(self.global_whitening(encoded.vectors))}
        if self.reads_patches:
            peaks = self.filter_bank(encoded.patches)  # (B, filters)
            scores["patch"] = self.patch_stream(peaks)
            scores["side"] = SCALE * cross_channel_pool(peaks, filters_per_class=self.spec.filters_per_class)
        return {name: scores[name] for name in self.classifiers}

    def evidence(self, encoded: Encoded) -> Evidence:
        whitened = self.whitening(encoded.vectors)  # (B, D)
        cosines, closeness = self.prototypes(whitened)  # (B, C) each
        is_taught = torch.zeros_like(self.trained).index_fill(0, self.taught, True)
        classified = self.classify(encoded).values()
        projections = self.projection_list()[: len(self.projected_spaces)]
        return Evidence(
            cosines,
            closeness,
            self.prototypes.counts,
            self.prototypes.spreads,
            self.trained,
            refiners=[
                *(torch.zeros_like(cosines).index_copy(1, self.taught, scores) for scores in classified),
                *(projection(whitened) for projection in projections),
            ],
            reaches=[*(is_taught for _ in classified), *(projection.covered for projection in projections)],
        )

    def forward(self, encoded: Encoded) -> tuple[Tensor, Tensor]:
        return self.decide(self.evidence(encoded))

    def decide(self, evidence: Evidence) -> tuple[Tensor, Tensor]:
        """Give (B, C) log-probabilities, and (B,) familiarities that are below 0 for an unknown photo."""
        scores = self.fusion.scores(evidence)
        return self.fusion.normalise(scores), self.novelty(scores, evidence.closeness, evidence.counts)

    def set_knowledge(self, spaces: Mapping[str, Space], *, lay_out: bool = False) -> list[Tensor]:
        """Hand the projections their class vectors, and give each space's kernels."""
        found = []
        for name, projection in zip(self.spec.spaces, self.projection_list(), strict=True):
            device = projection.centre.device
            vectors, covered = (torch.tensor(a, device=device) for a in (spaces[name].vectors, spaces[name].covered))
            if lay_out:
                projection.lay_out(vectors, covered)
            projection.set_classes(vectors, covered)
            found.append(kernels(projection.directions(vectors, covered)))
        return found
