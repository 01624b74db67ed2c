"""A class space as the streams read it."""

from collections.abc import Mapping
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from fieldmark.data.classes.embeddings import Space
from fieldmark.vision.streams.space_kernels import kernels

WIDEST_SPACE = 256


class ClassSpace:
    """What every head of one run needs of a space is worked out once."""

    def __init__(self, space: Space) -> None:
        self.source = space
        self.directions = torch.tensor(space.directions()).float()  # (C, size): zero where it says nothing.

    @property
    def covered(self) -> Tensor:
        return self.directions.any(dim=1)

    @cached_property
    def kernels(self) -> Tensor:
        return kernels(self.directions)

    @cached_property
    def axes(self) -> Tensor:
        """Give the (size, dim) axes along which a projection sees it: the principal ones, if it is wide."""
        directions, size = self.directions, self.directions.shape[1]
        if size <= WIDEST_SPACE:
            return torch.eye(size)
        lengths, mixes = torch.linalg.eigh((directions @ directions.T).double())
        kept = mixes[:, lengths > 1e-4].flip(1)[:, : WIDEST_SPACE // 2].float()
        return F.pad(F.normalize(directions.T @ kept, dim=0), (0, WIDEST_SPACE // 2 - kept.shape[1]))


def class_spaces(spaces: Mapping[str, Space]) -> dict[str, ClassSpace]:
    return {name: ClassSpace(space) for name, space in spaces.items()}
