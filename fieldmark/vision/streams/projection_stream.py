"""T-CNN's stream: a projection of the photo into each class space, trained with the combined loss."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from fieldmark.vision.encoder.encoder import Encoded
from fieldmark.vision.recipe import LossSettings
from fieldmark.vision.record import HeadSpec
from fieldmark.vision.streams.class_space import ClassSpace
from fieldmark.vision.streams.margin_loss import ranking_loss
from fieldmark.vision.streams.projection import Projection
from fieldmark.vision.streams.stream import Stream, TrainingData
from fieldmark.vision.streams.whitening import Scaling, Whitening, class_means


class ProjectionStream(Stream):
    key, kinds, is_classifier = "projections", ("projections",), False

    def __init__(self, spec: HeadSpec) -> None:
        super().__init__(spec, [f"projection:{space}" for space in spec.spaces])
        self.inlet = Scaling(spec.width) if spec.plain else Whitening(spec.width)
        self.by_space: Any = nn.ModuleList(
            Projection(spec.width, size, spec.classes, bounded=spec.bounded) for size in spec.spaces.values()
        )
        self._rankings: dict[str, tuple[list[str], Tensor]] | None = None

    @classmethod
    def is_wanted(cls, spec: HeadSpec) -> bool:
        # `embed` gives a photo's projections even where they take no part in the answer.
        return bool(spec.spaces)

    def start(self, data: TrainingData, whitening: Whitening) -> None:
        if isinstance(self.inlet, Scaling):
            self.inlet.fit(data.vectors)
        else:
            self.inlet.load_state_dict(whitening.state_dict())
        photos = data.photos
        means, counts = class_means(self.inlet(data.vectors), photos.labels, photos.weights, self.spec.classes)
        for projection, space in zip(self.by_space, data.spaces.values(), strict=True):
            projection.start(space, means, counts > 0, for_sgd=self.spec.plain or not self.spec.bounded)

    def forward(self, encoded: Encoded) -> dict[str, Tensor]:
        inputs = self.inlet(encoded.vectors)
        return {name: projection(inputs) for name, projection in zip(self.names, self.by_space, strict=False)}

    def project(self, vectors: Tensor) -> dict[str, Tensor]:
        """Give the photos' (B, dim) vectors in each space."""
        inputs = self.inlet(vectors)
        return {name: each.project(inputs) for name, each in zip(self.spec.spaces, self.by_space, strict=True)}

    def losses(self, encoded: Encoded, labels: Tensor, pictured: Tensor, settings: LossSettings) -> dict[str, Tensor]:
        with torch.autocast(labels.device.type, enabled=False):  # π is a small difference of larger terms.
            scores = self(encoded)
        losses = {}
        for ranking, (names, rivals) in self._ranked(pictured, settings).items():
            pi = -torch.stack([scores[name] for name in names]).sum(dim=0)  # (B, C)
            losses[ranking] = ranking_loss(pi, labels, rivals, form=settings.margin_loss)
        return losses

    def can_learn(self, pictured: Tensor, settings: LossSettings) -> bool:
        return bool(self._ranked(pictured, settings))

    def covers(self, name: str) -> Tensor:
        return self.by_space[self.names.index(name)].covered

    def extend(self, spaces: Mapping[str, ClassSpace]) -> None:
        for projection, space in zip(self.by_space, spaces.values(), strict=True):
            projection.set_classes(space.directions)

    def _ranked(self, pictured: Tensor, settings: LossSettings) -> dict[str, tuple[list[str], Tensor]]:
        """Give each loss's spaces and rival classes. They are kept, since finding them makes a GPU wait."""
        if self._rankings is None:
            # The paper sums π over the spaces before ranking. Ranked alone, a weak space cannot drag a strong one down.
            is_summed = settings.ranking == "sum" and self.names
            groups = {"projections": self.names} if is_summed else {name: [name] for name in self.names}
            # A class with no photos is no rival: the projection would learn never to point at it.
            rivals = {
                key: torch.stack([*map(self.covers, names)]).any(dim=0) & pictured for key, names in groups.items()
            }
            self._rankings = {key: (groups[key], mask) for key, mask in rivals.items() if mask.sum() > 1}
        return self._rankings
