"""The head: every stream, and their fusion."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fieldmark.data.classes.embeddings import Space
from fieldmark.vision.encoder.encoder import Encoded
from fieldmark.vision.head.filter_bank import FilterBank
from fieldmark.vision.head.fusion import Fusion, StreamScores
from fieldmark.vision.head.linear_stream import LinearStream, PlainStream
from fieldmark.vision.head.novelty import Novelty
from fieldmark.vision.head.projection import Projection
from fieldmark.vision.head.prototypes import Prototypes
from fieldmark.vision.head.space_kernels import kernels
from fieldmark.vision.head.whitening import Scaling, Whitening

FEWEST_PHOTOS_TO_RANK = 4


@dataclass(frozen=True)
class HeadSpec:
    width: int
    patch_widths: tuple[int, ...]  # One for each scale.
    classes: int
    taught: int  # How many of the classes had photos in training. The classifiers score only those.
    filters_per_class: int
    streams: tuple[str, ...]
    spaces: dict[str, int]  # Each space's dimension.
    plain: bool = False  # The papers' layers, with no whitening and no unit lengths.
    pooling: str = "max"
    bounded: bool = True  # Whether projections have unit length.


class Head(nn.Module):
    taught: Tensor
    trained: Tensor

    def __init__(self, spec: HeadSpec) -> None:
        super().__init__()
        self.spec = spec
        scales = spec.patch_widths if {"patch", "side"} & set(spec.streams) else ()
        names = ["global", *(name for scale in range(len(scales)) for name in _stream_names(scale))]
        self.classifiers = [name for name in names if name.partition(":")[0] in spec.streams]
        self.projected_spaces = list(spec.spaces) if "projections" in spec.streams else []
        self.whitening = Whitening(spec.width)
        self.prototypes = Prototypes(spec.width, spec.classes, len(spec.spaces))
        self.global_inlet, self.projection_inlet = (
            (Scaling if spec.plain else Whitening)(spec.width) for _ in range(2)
        )
        self.global_stream = (PlainStream if spec.plain else LinearStream)(spec.width, spec.taught)
        self.banks = nn.ModuleList(
            FilterBank(width, spec.taught, spec.filters_per_class, plain=spec.plain, pooling=spec.pooling)
            for width in scales
        )
        self.projections = nn.ModuleList(
            Projection(spec.width, dim, spec.classes, bounded=spec.bounded) for dim in spec.spaces.values()
        )
        self.fusion = Fusion(spec.classes, len(self.refiner_names))
        self.novelty = Novelty()
        self.register_buffer("taught", torch.arange(spec.taught))  # The class behind each classifier output.
        self.register_buffer("trained", torch.zeros(spec.classes, dtype=torch.bool))  # Taught, on enough photos.

    @property
    def refiner_names(self) -> list[str]:
        return [*self.classifiers, *(f"projection:{space}" for space in self.projected_spaces)]

    @property
    def reads_patches(self) -> bool:
        return len(self.banks) > 0

    def filters_of(self, number: int) -> slice | None:
        """Give a class's own filters at the first scale, if it has any."""
        taught = self.taught.tolist()
        return self.bank_list()[0].own(taught.index(number)) if self.reads_patches and number in taught else None

    def bank_list(self) -> list[FilterBank]:
        return [module for module in self.banks if isinstance(module, FilterBank)]

    def projection_list(self) -> list[Projection]:
        return [module for module in self.projections if isinstance(module, Projection)]

    def classify(self, encoded: Encoded) -> dict[str, Tensor]:
        """Give (B, taught) scores for each of the G-stream, the P-stream and the side branch that is in use."""
        scores = {"global": self.global_stream(self.global_inlet(encoded.vectors))}
        for scale, bank in enumerate(self.banks):
            scores.update(zip(_stream_names(scale), bank(encoded.patches[scale]), strict=True))
        return {name: scores[name] for name in self.classifiers}

    def evidence(self, encoded: Encoded) -> StreamScores:
        cosines, closeness = self.prototypes(self.whitening(encoded.vectors))  # (B, C) each
        is_taught = torch.zeros_like(self.trained).index_fill(0, self.taught, True)
        classified = self.classify(encoded).values()
        projections = self.projection_list()[: len(self.projected_spaces)]
        inputs = self.projection_inlet(encoded.vectors)
        return StreamScores(
            cosines,
            closeness,
            self.prototypes.counts,
            self.prototypes.spreads,
            self.prototypes.crowding,
            self.trained,
            refiners=[
                *(torch.zeros_like(cosines).index_copy(1, self.taught, scores) for scores in classified),
                *(projection(inputs) for projection in projections),
            ],
            reaches=[*(is_taught for _ in classified), *(projection.covered for projection in projections)],
        )

    def forward(self, encoded: Encoded) -> tuple[Tensor, Tensor]:
        return self.decide(self.evidence(encoded))

    def decide(self, evidence: StreamScores) -> tuple[Tensor, Tensor]:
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


def _stream_names(scale: int) -> tuple[str, str]:
    suffix = f":{scale + 1}" if scale else ""
    return f"patch{suffix}", f"side{suffix}"
