"""Training TransR: blocks of one relation, shared negatives, and updates to the touched rows only."""

from collections.abc import Sequence

import numpy as np
import torch
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from fieldmark.data.errors import InputError
from fieldmark.data.progress import track
from fieldmark.kg.batches import PADDING, relation_blocks
from fieldmark.kg.transr import GroupedTransR, clamp_length, negative_squared_distances

BLOCK_SIZE = 64
RANDOM_NEGATIVES = 16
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
    sharpness: float = 8.0,
    device: str | torch.device = "cpu",
) -> GroupedTransR:
    """Train TransR, and return it as a pykeen model.

    Each triple's tail competes, in a softmax, with the other tails of its block, which all share its
    relation, and with a few random entities. Its head does likewise.

    Args:
        weights: how much each row of `triples.mapped_triples` counts.
        sharpness: the factor on scores in the softmax.
    """
    strengths = torch.ones(triples.num_triples) if weights is None else torch.as_tensor(weights).float()
    if strengths.shape != (triples.num_triples,) or not (strengths.isfinite() & (strengths >= 0)).all():
        raise InputError(f"weights: expected {triples.num_triples} numbers of 0 or more, one per triple.")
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
            strangers = torch.from_numpy(rng.integers(len(entities), size=(len(blocks), RANDOM_NEGATIVES)))
            # Padding repeats its block's first triple, with no weight.
            batch = mapped[torch.where(index == PADDING, index[:, :1], index)]  # (blocks, width, 3)
            ends = torch.cat([batch[..., 0], strangers.to(device), batch[..., 2]], dim=1)
            rows = (ends.flatten(), batch[:, 0, 1], batch[:, 0, 1])
            taken = [optimiser.take(row) for optimiser, row in zip(optimisers, rows, strict=True)]
            projected = clamp_length(taken[0].unflatten(0, ends.shape) @ taken[2])
            loss = _loss(projected, taken[1][:, None], ends, strengths[index] * (index != PADDING), sharpness)
            for optimiser, row, gradient in zip(optimisers, rows, torch.autograd.grad(loss, taken), strict=True):
                optimiser.step(row, gradient)
    return model.eval()


def _loss(projected: Tensor, translation: Tensor, ends: Tensor, weights: Tensor, sharpness: float) -> Tensor:
    """Sum the weighted cross-entropy of both ends of each triple.

    Args:
        projected: (blocks, heads + random entities + tails, D), in the block's relation space.
        ends: the entity behind each of those.
        weights: (blocks, width).
    """
    width = weights.shape[1]
    heads, strangers, tails = projected.split([width, ends.shape[1] - 2 * width, width], dim=1)
    head_ids, stranger_ids, tail_ids = ends.split([width, strangers.shape[1], width], dim=1)
    points = torch.stack([heads + translation, tails - translation])
    candidates = torch.stack([torch.cat([tails, strangers], 1), torch.cat([heads, strangers], 1)])
    ids = torch.stack([torch.cat([tail_ids, stranger_ids], 1), torch.cat([head_ids, stranger_ids], 1)])
    scores = sharpness * negative_squared_distances(points, candidates)  # (2, blocks, width, candidates)
    # A second copy of the right answer is no rival to it.
    copies = ids[..., :width, None] == ids[..., None, :]
    copies.diagonal(dim1=-2, dim2=-1).fill_(False)
    right = scores.masked_fill(copies, _EXCLUDED).log_softmax(dim=-1).diagonal(dim1=-2, dim2=-1)
    return -(right * weights).sum()
