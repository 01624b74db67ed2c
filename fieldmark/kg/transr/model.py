"""TransR (Lin et al., 2015) as a pykeen model that ranks all entities quickly."""

from typing import Any

import torch
from pykeen.models import TransR
from pykeen.triples import KGInfo
from pykeen.utils import NoRandomSeedNecessary
from torch import Tensor

START_LENGTH = 0.1


def clamp_length(vectors: Tensor) -> Tensor:
    """Shorten vectors that are longer than 1, as TransR's constraints ask."""
    return vectors * vectors.square().sum(dim=-1, keepdim=True).clamp_min(1).rsqrt()


def negative_squared_distances(points: Tensor, candidates: Tensor) -> Tensor:
    """Give −‖p − c‖² for (..., P, D) points and (..., C, D) candidates, as (..., P, C)."""
    lengths = points.square().sum(dim=-1, keepdim=True) + candidates.square().sum(dim=-1).unsqueeze(-2)
    return 2 * points @ candidates.mT - lengths


class GroupedTransR(TransR):
    """pykeen's TransR with the score of the paper.

        score(h, r, t) = −‖h M_r + r − t M_r‖²,  each projection clamped to length 1

    Stock pykeen projects every candidate again for every query. This projects them once per relation.
    """

    def __init__(self, *, triples_factory: KGInfo, dim: int, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)

        def small(table: Tensor) -> Tensor:
            return (START_LENGTH / dim**0.5 * torch.randn(table.shape, generator=generator)).to(table)

        def identity(table: Tensor) -> Tensor:
            return torch.eye(dim).to(table).repeat(len(table), 1, 1)

        super().__init__(
            triples_factory=triples_factory,
            embedding_dim=dim,
            relation_dim=dim,
            scoring_fct_norm=2,
            power_norm=True,
            entity_initializer=small,
            relation_initializer=small,
            relation_projection_initializer=identity,
            random_seed=NoRandomSeedNecessary,  # Leaves the caller's generators alone.
        )

    def tables(self) -> tuple[Tensor, Tensor, Tensor]:
        """Give the weights themselves: (E, D) entities, (R, D) translations and (R, D, D) matrices."""
        representations = (*self.entity_representations, *self.relation_representations)
        entities, translations, matrices = (next(table.parameters()) for table in representations)
        return entities, translations, matrices.unflatten(1, (entities.shape[1], -1))

    def score_t(self, hr_batch: Tensor, *, tails: Tensor | None = None, **options: Any) -> Tensor:
        if tails is not None:
            return super().score_t(hr_batch, tails=tails, **options)
        return self._score_all(hr_batch[:, 0], hr_batch[:, 1], direction=1)

    def score_h(self, rt_batch: Tensor, *, heads: Tensor | None = None, **options: Any) -> Tensor:
        if heads is not None:
            return super().score_h(rt_batch, heads=heads, **options)
        return self._score_all(rt_batch[:, 1], rt_batch[:, 0], direction=-1)

    def _score_all(self, anchors: Tensor, relations: Tensor, *, direction: int) -> Tensor:
        entities, translations, matrices = self.tables()
        scores = entities.new_empty(len(anchors), len(entities))
        for relation in relations.unique().tolist():
            rows = relations == relation
            projected = clamp_length(entities @ matrices[relation])  # (E, D)
            points = projected[anchors[rows]] + direction * translations[relation]
            scores[rows] = negative_squared_distances(points, projected)
        return scores
