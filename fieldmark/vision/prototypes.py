"""Where each class's photos are expected to lie, from its own photos and from knowledge."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldmark.vision.trust import combine, equal_trust

# Knowledge never pins a class down wholly. With few photos that cannot be measured, so this much is assumed.
_LEAST_DOUBT = 0.3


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

    def __init__(self, width: int, classes: int, spaces: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(classes, width))
        self.register_buffer("counts", torch.zeros(classes))
        self.register_buffer("trust", equal_trust(spaces))
        self.register_buffer("prototypes", torch.zeros(classes, width))
        self.register_buffer("spreads", torch.ones(classes))

    def forward(self, whitened: Tensor) -> tuple[Tensor, Tensor]:
        """Give each photo's cosine with each prototype, and −log of its mean squared distance from it."""
        cosines = F.normalize(whitened, dim=1) @ F.normalize(self.prototypes, dim=1).T
        lengths = whitened.square().sum(dim=1, keepdim=True) + self.prototypes.square().sum(dim=1)
        distances = (lengths - 2 * whitened @ self.prototypes.T) / whitened.shape[1]
        # The floor keeps a class from being certain of a photo only because it was trained on it.
        return cosines, -distances.clamp_min(0.1).log()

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
        kernel = combine(self.trust.cpu(), space_kernels, len(counts))
        inverse = torch.linalg.inv(kernel[seen][:, seen] + (noise[seen] + 1e-3).diag())
        mixes = kernel[:, seen] @ inverse
        predicted = mixes @ means[seen]
        doubt = kernel.diagonal() - (mixes * kernel[:, seen]).sum(dim=1)
        # A seen class is predicted with itself left out, which has a closed form.
        errors = inverse @ means[seen] / inverse.diagonal()[:, None]
        predicted[seen] = means[seen] - errors
        doubt[seen] = inverse.diagonal().reciprocal() - noise[seen]
        # The kernel says which classes are the more doubtful, and those errors say how doubtful on average.
        sampling = counts[seen].reciprocal().mean()
        doubt *= (errors.square().mean() - sampling).clamp_min(_LEAST_DOUBT * sampling) / doubt[seen].mean()
        gain = (counts * doubt)[:, None]
        self.prototypes = ((predicted + gain * means) / (1 + gain)).to(self.means)
        self.spreads = (1 + doubt / (1 + gain[:, 0])).to(self.means)
