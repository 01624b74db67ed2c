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
from fieldmark.kg.transr.gradients import gradients
from fieldmark.kg.transr.model import GroupedTransR

BLOCK_SIZE = 64


class RowAdagrad:
    """Adagrad with one step size per row, so that a step costs what its batch touches."""

    def __init__(self, table: Tensor, *, learning_rate: float, clamp: bool) -> None:
        self.table = table.detach()
        self.learning_rate = learning_rate
        self.clamp = clamp
        self.squares = table.new_zeros(len(table))

    def take(self, rows: Tensor) -> Tensor:
        return self.table.index_select(0, rows.flatten()).unflatten(0, rows.shape)

    def step(self, rows: Tensor, gradient: Tensor) -> None:
        self.squares.index_add_(0, rows, gradient.flatten(1).norm(dim=1).square())
        rates = -self.learning_rate * (self.squares.index_select(0, rows) + 1e-12).rsqrt()
        self.table.index_add_(0, rows, gradient.mul_(rates.view(-1, *[1] * (gradient.ndim - 1))))
        if self.clamp:
            moved = self.take(rows)
            self.table.index_copy_(0, rows, moved.div_(moved.norm(dim=1, keepdim=True).clamp_min(1)))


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
    entity_steps, translation_steps, matrix_steps = (
        RowAdagrad(table, learning_rate=learning_rate, clamp=table is not matrices)
        for table in (entities, translations, matrices)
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
            heads, kinds, tails = mapped[torch.where(index == PADDING, index[:, :1], index)].unbind(2)
            kinds, numbers = kinds[:, 0], torch.cat([heads, strangers.expand(len(index), -1), tails], dim=1)
            taken = entity_steps.take(numbers), translation_steps.take(kinds), matrix_steps.take(kinds)
            by_vectors, *others = gradients(numbers, *taken, strengths[index] * (index != PADDING), sharpness)
            by_heads, by_strangers, by_tails = by_vectors.split([heads.shape[1], negatives, tails.shape[1]], dim=1)
            entity_steps.step(
                torch.cat([torch.cat([heads, tails], dim=1).flatten(), strangers]),
                torch.cat([torch.cat([by_heads, by_tails], dim=1).flatten(0, 1), by_strangers.sum(dim=0)]),
            )
            translation_steps.step(kinds, others[0])
            matrix_steps.step(kinds, others[1])
    return model.eval()
