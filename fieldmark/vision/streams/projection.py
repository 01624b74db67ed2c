"""The projection of a photo into one class space."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldmark.vision.streams.class_space import WIDEST_SPACE, ClassSpace
from fieldmark.vision.streams.margin_loss import proximity

_RIDGE = 0.3
_SHRINKAGE = 8


class Projection(nn.Module):
    """u = unit(z · M), compared with class vectors that are centred and of unit length.

    Unbounded, as T-CNN prints it, u keeps its length.

    A space of over WIDEST_SPACE dimensions, such as TF-IDF's, is first reduced to its principal axes.
    """

    axes: Tensor
    class_vectors: Tensor

    def __init__(self, width: int, space_dim: int, classes: int, *, bounded: bool = True) -> None:
        super().__init__()
        self.bounded = bounded
        dim = space_dim if space_dim <= WIDEST_SPACE else WIDEST_SPACE // 2
        self.matrix = nn.Parameter(torch.zeros(width, dim))
        self.register_buffer("axes", torch.eye(space_dim, dim))
        self.register_buffer("class_vectors", torch.zeros(classes, dim))

    def project(self, whitened: Tensor) -> Tensor:
        projected = whitened @ self.matrix
        return F.normalize(projected, dim=-1) if self.bounded else projected / self._usual_length()

    def _usual_length(self) -> float:
        return len(self.matrix) ** 0.5 / _SHRINKAGE

    def forward(self, whitened: Tensor) -> Tensor:
        """Give (B, C) scores, −π."""
        return -proximity(self.project(whitened), self.class_vectors)

    @property
    def covered(self) -> Tensor:
        return self.class_vectors.square().sum(dim=1) > 0

    def set_classes(self, directions: Tensor) -> None:
        self.class_vectors = F.normalize(directions @ self.axes, dim=1)

    @torch.no_grad()
    def start(self, space: ClassSpace, means: Tensor, seen: Tensor, *, for_sgd: bool) -> None:
        """Start from the ridge regression of the seen classes' mean photos on their vectors."""
        self.axes = space.axes
        self.set_classes(space.directions)
        known = self.class_vectors[seen]
        ridge = _RIDGE * torch.eye(known.shape[1], device=known.device)
        matrix = torch.linalg.solve(known.T @ known + ridge, known.T @ F.normalize(means[seen], dim=1)).T
        self.matrix.copy_(matrix * matrix.shape[1] ** 0.5 / matrix.norm().clamp_min(1e-9))
        if for_sgd:  # A step turns a unit vector by 1 / length², so at T-CNN's rate a long one would barely learn.
            self.matrix.mul_(self._usual_length() / (means[seen] @ self.matrix).norm(dim=1).mean().clamp_min(1e-9))
