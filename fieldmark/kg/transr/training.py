"""Training TransR: blocks of one relation, shared negatives, and updates to the touched rows only."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.progress import track
from fieldmark.kg.transr.batches import PADDING, relation_blocks
from fieldmark.kg.transr.model import GroupedTransR, clamp_length

BLOCK_SIZE = 64
_EXCLUDED = -1e4


class RowAdagrad:
    """Adagrad with one step size per row, so that a step costs what its batch touches."""

    def __init__(self, table: Tensor, *, learning_rate: float, clamp: bool) -> None:
        self.table = table.detach()
        self.learning_rate = learning_rate
        self.clamp = clamp
        self.squares = table.new_zeros(len(table))

    def take(self, rows: Tensor) -> Tensor:
        return self.table.index_select(0, rows).requires_grad_()

    def step(self, rows: Tensor, gradient: Tensor) -> None:
        self.squares.index_add_(0, rows, gradient.flatten(1).norm(dim=1).square())
        rates = -self.learning_rate * (self.squares[rows] + 1e-12).rsqrt()
        self.table.index_add_(0, rows, gradient.mul_(rates.view(-1, *[1] * (gradient.ndim - 1))))
        if self.clamp:
            self.table.index_copy_(0, rows, clamp_length(self.table.index_select(0, rows)))


def fit_transr(
    triples: CoreTriplesFactory,
    *,
    dim: int = 120,
    epochs: int = 30,
    seed: int = 0,
    weights: Sequence[float] | np.ndarray | Tensor | None = None,
    batch_size: int = 1024,
    learning_rate: float = 0.5,
    sharpness: float | None = None,
    negatives: int | None = None,
    device: str | torch.device = "cpu",
) -> GroupedTransR:
    """Train TransR, and return it as a pykeen model.

    Each triple's tail competes, in a softmax, with the other tails of its block, which all share its
    relation, and with a few random entities. Its head does likewise.

    Args:
        weights: how much each row of `triples.mapped_triples` counts.
        sharpness: the factor on scores in the softmax. By default it grows with the graph, from 8.
        negatives: the random entities in each batch. By default they grow with the graph, from 16 to 96.
    """
    strengths = torch.ones(triples.num_triples) if weights is None else torch.as_tensor(weights).float()
    if strengths.shape != (triples.num_triples,) or not (strengths.isfinite() & (strengths >= 0)).all():
        raise InputError(f"weights: expected {triples.num_triples} numbers of 0 or more, one per triple.")
    sharpness = sharpness or max(8, 1.2 * math.log(triples.num_entities))
    negatives = negatives or min(96, max(16, triples.num_entities // 128))
    with torch.random.fork_rng(devices=[]):
        model = GroupedTransR(triples_factory=triples, dim=dim, seed=seed).to(device)
    entities, translations, matrices = model.tables()
    optimisers = (
        RowAdagrad(entities, learning_rate=learning_rate, clamp=True),
        RowAdagrad(translations, learning_rate=learning_rate, clamp=True),
        RowAdagrad(matrices, learning_rate=learning_rate, clamp=False),
    )
    counted = strengths.cpu() > 0
    mapped, strengths = triples.mapped_triples[counted].to(device), strengths[counted].to(device)
    relations = mapped[:, 1].cpu().numpy()
    rng = np.random.default_rng(seed)
    for _ in track(range(epochs), "TransR", unit="epochs"):
        for blocks in relation_blocks(relations, batch_size=batch_size, block_size=BLOCK_SIZE, rng=rng):
            index = torch.from_numpy(blocks).to(device)
            strangers = torch.from_numpy(rng.integers(len(entities), size=negatives)).to(device)
            # Padding repeats its block's first triple, with no weight.
            batch = mapped[torch.where(index == PADDING, index[:, :1], index)]  # (blocks, width, 3)
            ends = torch.stack([batch[..., 0], batch[..., 2]], dim=1)  # (blocks, 2, width)
            rows = (torch.cat([ends.flatten(), strangers]), batch[:, 0, 1], batch[:, 0, 1])
            taken = [optimiser.take(row) for optimiser, row in zip(optimisers, rows, strict=True)]
            own, shared = taken[0].split([ends.numel(), negatives])
            projected = clamp_length(own.view(len(ends), -1, dim) @ taken[2]).view(*ends.shape, dim)
            scores = _scores(projected, clamp_length(shared @ taken[2]), taken[1], sharpness)
            loss = _loss(scores, ends, strangers, strengths[index] * (index != PADDING))
            for optimiser, row, gradient in zip(optimisers, rows, torch.autograd.grad(loss, taken), strict=True):
                optimiser.step(row, gradient)
    return model.eval()


def _scores(ends: Tensor, strangers: Tensor, translations: Tensor, sharpness: float) -> Tensor:
    """Score the candidates for each triple's head and tail, up to a constant that no softmax sees.

    Args:
        ends: (blocks, 2, width, D) heads and tails, in the block's relation space.
        strangers: (blocks, negatives, D), likewise.

    Returns:
        (blocks, 2, width, width + negatives), in which a triple's own end is on the diagonal.
    """
    heads, tails = ends.unbind(1)
    points = torch.stack([tails - translations[:, None], heads + translations[:, None]], dim=1)
    candidates = torch.cat([ends, strangers[:, None].expand(-1, 2, -1, -1)], dim=2)
    # −‖p − c‖² = 2 p · c − ‖c‖² − ‖p‖², and the last is that constant.
    lengths = candidates.square().sum(dim=-1).flatten(0, 1)[:, None]
    scores = torch.baddbmm(
        lengths, points.flatten(0, 1), candidates.flatten(0, 1).mT, beta=-sharpness, alpha=2 * sharpness
    )
    return scores.unflatten(0, (-1, 2))


def _loss(scores: Tensor, ends: Tensor, strangers: Tensor, weights: Tensor) -> Tensor:
    """Sum the cross-entropy of both ends of each triple, with (blocks, width) weights."""
    candidates = torch.cat([ends, strangers.expand(*ends.shape[:2], -1)], dim=2)
    # A second copy of the right answer is no rival to it.
    copies = ends[..., None].int() == candidates[..., None, :].int()
    copies.diagonal(dim1=-2, dim2=-1).fill_(False)
    right = (scores + copies * _EXCLUDED).log_softmax(dim=-1).diagonal(dim1=-2, dim2=-1)
    return -(right * weights[:, None]).sum()
