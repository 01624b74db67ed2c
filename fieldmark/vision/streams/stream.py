"""What every learned stream does: fit, score and explain itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldmark.vision.encoder.encoder import Encoded
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.features.store import FeatureStore
from fieldmark.vision.recipe import LossSettings, Recipe, kind_of
from fieldmark.vision.record import HeadSpec
from fieldmark.vision.streams.class_space import ClassSpace
from fieldmark.vision.streams.whitening import Whitening


@dataclass(frozen=True)
class TrainingData:
    """What one head is fitted on."""

    store: FeatureStore
    photos: PhotoSet
    spaces: Mapping[str, ClassSpace]
    described: Tensor  # (C,) bool: the classes that some space covers.
    recipe: Recipe
    seed: int
    generator: torch.Generator
    device: torch.device

    @cached_property
    def vectors(self) -> Tensor:
        return self.store.vectors[self.photos.rows]

    @cached_property
    def outputs(self) -> Tensor:
        """Number each photo's class among those that have photos, as a classifier's outputs do."""
        return self.photos.labels.unique(return_inverse=True)[1]


class Responses(NamedTuple):
    """What one class's filters made of one photo."""

    values: Tensor  # (patches, filters)
    filters: slice  # Their place among all the filters.


class Stream(nn.Module):
    """One way to score classes. To add one, subclass this, and list it in `head.STREAM_TYPES`.

    A stream may give several named scores, and the fusion learns a weight for each. By default it is a classifier:
    it scores the classes that had photos in training, in their order, and learns by cross-entropy.
    """

    key: ClassVar[str]  # Its arrays are saved under this name.
    kinds: ClassVar[tuple[str, ...]]  # The values of the `streams` setting that ask for it.
    is_classifier: ClassVar[bool] = True  # Otherwise it scores every class, and says which of them it `covers`.
    reads_patches: ClassVar[bool] = False

    def __init__(self, spec: HeadSpec, names: list[str]) -> None:
        super().__init__()
        self.spec = spec
        self.names = [name for name in names if kind_of(name) in spec.streams]

    @classmethod
    def is_wanted(cls, spec: HeadSpec) -> bool:
        return bool(set(cls.kinds) & set(spec.streams))

    def start(self, data: TrainingData, whitening: Whitening) -> None:
        """Fit in closed form, before the loop trains it. `whitening` is the prototypes'."""
        raise NotImplementedError

    def forward(self, encoded: Encoded) -> dict[str, Tensor]:
        """Give (B, classes) scores under each of its names."""
        raise NotImplementedError

    def losses(self, encoded: Encoded, labels: Tensor, pictured: Tensor, settings: LossSettings) -> dict[str, Tensor]:
        """Give what the loop is to lower. `pictured` masks the classes that have photos."""
        outputs = (pictured.cumsum(dim=0) - 1)[labels]
        return {
            name: F.cross_entropy(scores.float(), outputs, label_smoothing=settings.label_smoothing)
            for name, scores in self(encoded).items()
        }

    def can_learn(self, pictured: Tensor, settings: LossSettings) -> bool:
        return bool(self.names)

    def covers(self, name: str) -> Tensor:
        """Mask the classes for which its scores mean anything, if it is no classifier."""
        raise NotImplementedError

    def extend(self, spaces: Mapping[str, ClassSpace]) -> None:
        """Take in the knowledge of classes that were added after training."""

    def responses(self, encoded: Encoded, output: int) -> Responses | None:
        """Show where in the photo it found a class, if it can."""
        return None
