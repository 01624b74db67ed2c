"""How alike two classes should look, going by each space, and how far each space is to be trusted."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fieldmark.vision.minimise import minimise

FEWEST_CLASSES = 8
_MOST_CLASSES = 250
_SPLITS = 4
_FOLDS = 5
# Mistakes alone say little once the folds are easy, so the angle to the true mean counts too.
_WEIGHT_OF_ERRORS = 2
_PULL_TO_EQUAL = 0.001


def kernels(directions: Tensor) -> Tensor:
    """Give one space's two (C, C) kernels, cos and exp(cos − 1), from its unit class vectors.

    A class with a zero vector, which the space does not cover, is like no other.
    """
    cosines = directions @ directions.T
    covered = cosines.diagonal() > 0.5
    pair = torch.stack([cosines, (cosines - 1).exp() * (covered[:, None] & covered)])
    pair.diagonal(dim1=1, dim2=2).fill_(1)
    return pair


def equal_trust(spaces: int) -> Tensor:
    """Give two weights per space, and last the share of a class's look that no knowledge explains."""
    return torch.tensor([0.9 / (2 * spaces)] * (2 * spaces) + [0.1]) if spaces else torch.ones(1)


def combine(trust: Tensor, space_kernels: Sequence[Tensor], classes: int) -> Tensor:
    total = trust[-1] * torch.eye(classes, dtype=torch.double)
    for weights, pair in zip(trust[:-1].view(-1, 2), space_kernels, strict=True):
        total = total + torch.tensordot(weights.double(), pair.double(), dims=1)
    return total


def learn_trust(space_kernels: Sequence[Tensor], means: Tensor, noise: Tensor, known: Tensor, seed: int) -> Tensor:
    """Weigh the kernels so that classes, held out a fold at a time, are best told apart by knowledge alone.

    Args:
        means: (C, D), each class's mean photo.
        noise: (C,), the variance of those means, as a share of the variance between classes.
        known: (C,), the classes that have both photos and knowledge.
    """
    start = equal_trust(len(space_kernels))
    generator = torch.Generator().manual_seed(seed)
    chosen = known.nonzero()[:, 0]
    if len(chosen) < FEWEST_CLASSES:
        return start
    chosen = chosen[torch.randperm(len(chosen), generator=generator)[:_MOST_CLASSES]]
    count, size = len(chosen), max(3, len(chosen) // _FOLDS)
    among = [pair[:, chosen][:, :, chosen] for pair in space_kernels]
    products = (means[chosen] @ means[chosen].T).double()
    products /= products.diagonal().mean().clamp_min(1e-12)
    orders = [torch.randperm(count, generator=generator) for _ in range(_SPLITS * max(1, 60 // count))]
    folds = torch.cat([order[: count // size * size].view(-1, size) for order in orders])  # (folds, size)

    def loss(numbers: Tensor) -> Tensor:
        trust, sharpness = numbers[:-1].softmax(dim=0), numbers[-1].exp()
        inverse = torch.linalg.inv(combine(trust, among, count) + (noise[chosen] + 1e-3).diag())
        # Row i of `mixes` predicts the fold's class i from the means of the classes outside the fold.
        inner = inverse[folds[:, :, None], folds[:, None, :]]
        mixes = torch.eye(count)[folds] - torch.linalg.solve(inner, inverse[folds])  # (folds, size, count)
        dots = mixes @ products
        lengths = ((dots * mixes).sum(dim=2) + 1e-6).sqrt()
        scores = dots.gather(2, folds[:, None, :].expand(-1, size, -1)).mT / lengths[:, None, :]
        mistakes = -(sharpness * scores).log_softmax(dim=2).diagonal(dim1=1, dim2=2).mean()
        errors = 1 - scores.diagonal(dim1=1, dim2=2).mean()
        pull = (numbers[:-1] - start.log()).square().sum() + (numbers[-1] - 2.5).square()
        return mistakes + _WEIGHT_OF_ERRORS * errors + _PULL_TO_EQUAL * (100 / count) * pull

    return minimise(loss, torch.cat([start.log(), torch.tensor([2.5])]).double())[:-1].softmax(dim=0).float()
