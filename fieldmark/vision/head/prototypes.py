"""Where each class's photos are expected to lie, from its own photos and from knowledge."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldmark.vision.head.space_kernels import combine, equal_trust

# Knowledge never pins a class down wholly. With few photos that cannot be measured, so this much is assumed.
_LEAST_DOUBT = 0.4
# Photos stray from their class more wildly than a Gaussian would, so n counts each as less than one.
WORTH_OF_A_PHOTO = 0.6


class Prototypes(nn.Module):
    """A Gaussian process over the classes' mean photos, whose kernel comes from the class spaces.

    The other classes predict a class's mean as m, with variance v. Its own n photos, of variance 1 and with
    the mean x, then give

        prototype = (m + n v x) / (1 + n v),    spread = 1 + v / (1 + n v)

    so one formula serves classes with no photos, one photo and hundreds.
    """

    means: Tensor
    counts: Tensor
    trust: Tensor
    prototypes: Tensor
    spreads: Tensor
    crowding: Tensor
    scale: Tensor

    def __init__(self, width: int, classes: int, spaces: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(classes, width))
        self.register_buffer("counts", torch.zeros(classes))
        self.register_buffer("trust", equal_trust(spaces))
        self.register_buffer("prototypes", torch.zeros(classes, width))
        self.register_buffer("spreads", torch.ones(classes))
        self.register_buffer("crowding", torch.zeros(classes, 2))
        self.register_buffer("scale", torch.ones(1))  # The mean squared length of a whitened photo.

    def forward(self, whitened: Tensor) -> tuple[Tensor, Tensor]:
        """Give each photo's cosine with each prototype, and −log of its squared distance from it."""
        cosines = F.normalize(whitened, dim=1) @ F.normalize(self.prototypes, dim=1).T
        lengths = whitened.square().sum(dim=1, keepdim=True) + self.prototypes.square().sum(dim=1)
        distances = (lengths - 2 * whitened @ self.prototypes.T) / self.scale
        # The floor keeps a class from being certain of a photo only because it was trained on it.
        return cosines, -distances.clamp_min(0.01).log()

    def noise(self) -> Tensor:
        """Give the variance of each class's measured mean, as a share of the variance between classes."""
        seen = self.counts > 0
        total = self.means[seen].square().mean()
        between = (total - self.counts[seen].reciprocal().mean()).clamp_min(0.2 * total + 1e-6)
        return (self.counts.clamp_min(1) * between).reciprocal().cpu()

    def infer(self, space_kernels: Sequence[Tensor]) -> None:
        """Work out the prototypes from the means, the counts and the trust."""
        counts, means, noise = self.counts.cpu().double(), self.means.cpu().double(), self.noise().double()
        seen = counts > 0
        kernel, inverse, errors = self._solve(space_kernels)
        mixes = kernel[:, seen] @ inverse
        predicted = mixes @ means[seen]
        doubt = kernel.diagonal() - (mixes * kernel[:, seen]).sum(dim=1)
        predicted[seen] = means[seen] - errors
        doubt[seen] = inverse.diagonal().reciprocal() - noise[seen]
        # The kernel says which classes are the more doubtful, and those errors say how doubtful on average.
        sampling = counts[seen].reciprocal().mean()
        doubt *= (errors.square().mean() - sampling).clamp_min(_LEAST_DOUBT * sampling) / doubt[seen].mean()
        gain = (WORTH_OF_A_PHOTO * counts * doubt)[:, None]
        self.prototypes = ((predicted + gain * means) / (1 + gain)).to(self.means)
        self.spreads = (1 + doubt / (1 + gain[:, 0])).to(self.means)
        # A prototype that is close to other classes, or to the average class, attracts photos that are not its own.
        units, lengths = F.normalize(self.prototypes, dim=1), self.prototypes.norm(dim=1).clamp_min(1e-6)
        nearest = (units @ units[seen].T).topk(min(2, int(seen.sum()))).values.mean(dim=1)
        self.crowding = torch.stack([nearest - 0.5, (lengths / lengths[seen].mean()).clamp_min(0.3).log()], dim=1)

    def errors(self, space_kernels: Sequence[Tensor]) -> Tensor:
        """Give how far each seen class's mean lies from what the other classes predict of it."""
        return self._solve(space_kernels)[2].to(self.means)

    def shares(self, space_kernels: Sequence[Tensor]) -> list[float]:
        """Give each space's part in what knowledge gets right about a class that is left out. They sum to 1.

        The weights in `trust` would mislead: a space with one harmless number in it can have a large one.
        """
        seen = self.counts.cpu() > 0
        means = self.means.cpu().double()[seen]
        _, inverse, errors = self._solve(space_kernels)
        explained = []
        for weights, pair in zip(self.trust.cpu()[:-1].view(-1, 2), space_kernels, strict=True):
            mixes = torch.tensordot(weights, pair[:, seen][:, :, seen], dims=1).double() @ inverse
            predicted = mixes @ means - mixes.diagonal()[:, None] * errors
            explained.append(max(float((predicted * means).sum()), 0))
        return [part / max(sum(explained), 1e-9) for part in explained]

    def lenders(self, space_kernels: Sequence[Tensor]) -> Tensor:
        """Give (C, C) weights: how much of each seen class's mean goes into a class that has no photos."""
        seen = self.counts.cpu() > 0
        kernel, inverse, _ = self._solve(space_kernels)
        return torch.zeros_like(kernel).index_copy(1, seen.nonzero()[:, 0], kernel[:, seen] @ inverse)

    def _solve(self, space_kernels: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Give the kernel, its noisy inverse on the seen classes, and the error on each when it is left out."""
        seen = self.counts.cpu() > 0
        kernel = combine(self.trust.cpu(), space_kernels, len(seen))
        inverse = torch.linalg.inv(kernel[seen][:, seen] + (self.noise()[seen] + 1e-3).diag())
        return kernel, inverse, inverse @ self.means.cpu().double()[seen] / inverse.diagonal()[:, None]
