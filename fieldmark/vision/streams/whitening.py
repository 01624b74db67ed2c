"""Whitening: the fixed, closed-form map from a backbone's vectors to those that the streams read."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# With one photo a class, nothing measures the spread within a class. It is taken as this share of the total.
_WITHIN_SHARE = 0.5
_PHOTOS_IN_THAT_GUESS = 4


class Whitening(nn.Module):
    """z = (unit(x − origin) − centre) · matrix"""

    origin: Tensor
    centre: Tensor
    matrix: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("origin", torch.zeros(width))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("matrix", torch.eye(width))

    def forward(self, vectors: Tensor) -> Tensor:
        return (F.normalize(vectors - self.origin, dim=-1) - self.centre) @ self.matrix

    def fit_within_classes(self, vectors: Tensor, labels: Tensor, weights: Tensor, *, trust: float) -> None:
        """Make the photos of a class vary by about 1 in every direction, around a mean class at 0.

        Args:
            trust: the measured covariance's largest share in the one used. The rest is spherical.
        """
        present, labels = labels.unique(return_inverse=True)
        self.origin.copy_(class_means(vectors, labels, weights, len(present))[0].mean(dim=0))
        units = F.normalize(vectors - self.origin, dim=-1)
        means, counts = class_means(units, labels, weights, len(present))
        self.centre.copy_(means.mean(dim=0))
        deviations = (units - means[labels]) * weights.sqrt()[:, None]
        freedom = max(0.0, float(counts.sum().round()) - len(present))
        matrix, fitted = inverse_root(deviations, freedom, most_trust=trust)
        # The matrix shrinks these very deviations more than it will new ones, which costs degrees of freedom.
        measured = (deviations @ matrix).square().mean(dim=1).sum() / max(freedom - fitted, 1e-3)
        guessed = _WITHIN_SHARE * ((units - self.centre) @ matrix).square().mean()
        share = freedom / (freedom + _PHOTOS_IN_THAT_GUESS)
        variance = measured.clamp_min(1e-4 * guessed) ** share * guessed ** (1 - share)
        self.matrix.copy_(matrix / variance.clamp_min(1e-12).sqrt())

    def fit(self, vectors: Tensor, *, trust: float) -> None:
        """Decorrelate unlabelled vectors."""
        self.origin.copy_(vectors.mean(dim=0))
        units = F.normalize(vectors - self.origin, dim=-1)
        self.centre.copy_(units.mean(dim=0))
        self.matrix.copy_(inverse_root(units - self.centre, len(units) - 1, most_trust=trust)[0])


class Scaling(nn.Module):
    """z = (x − origin) / spread. A linear layer behind this is still a linear layer, but one learning rate suits
    every backbone."""

    origin: Tensor
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("origin", torch.zeros(width))
        self.register_buffer("spread", torch.ones(1))

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors - self.origin) / self.spread

    def fit(self, vectors: Tensor) -> None:
        self.origin.copy_(vectors.mean(dim=0))
        self.spread.fill_((vectors - self.origin).square().mean().sqrt().clamp_min(1e-9))


def class_means(vectors: Tensor, labels: Tensor, weights: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Give each class's weighted mean, 0 where it has no vectors, and its total weight."""
    counts = weights.new_zeros(classes).index_add_(0, labels, weights)
    sums = vectors.new_zeros(classes, vectors.shape[1]).index_add_(0, labels, vectors * weights[:, None])
    return sums / counts.clamp_min(1e-9)[:, None], counts


def inverse_root(deviations: Tensor, freedom: float, *, most_trust: float) -> tuple[Tensor, float]:
    """Give (t · S + (1 − t) · I)^−½, for the deviations' covariance S scaled to a mean variance of 1.

    The trust t grows as the differences among S's variances stand out from what sampling alone would give.
    Also give the effective number of directions that were fitted.
    """
    variances, axes = _spectrum(deviations)
    variances = variances.clamp_min(0) / variances.mean().clamp_min(1e-30)
    from_sampling = (len(variances) + variances.square().mean()) / ((freedom + 1) * variances.var() + 1e-9)
    trust = min(most_trust, max(0, 1 - float(from_sampling)) ** 2) if freedom else 0
    shrunk = trust * variances + 1 - trust
    elsewhere = (1 - trust) ** -0.5  # The factor in directions that have no variance.
    root = axes * (shrunk[: axes.shape[1]].rsqrt() - elsewhere) @ axes.T + elsewhere * torch.eye(len(axes)).double()
    return root.to(deviations), float((trust * variances / shrunk).sum())


def _spectrum(deviations: Tensor) -> tuple[Tensor, Tensor]:
    """Give the sum of squares along each of D axes, and the first min(N, D) of those axes. The rest have none."""
    count, width = deviations.shape
    if count >= width:
        return torch.linalg.eigh((deviations.T @ deviations).cpu().double())
    # For a few photos from a wide backbone, this is many times faster.
    _, lengths, axes = torch.linalg.svd(deviations.cpu().double(), full_matrices=False)
    return F.pad(lengths.square(), (0, width - count)), axes.T
