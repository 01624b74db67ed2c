"""Placing a class in a trained TransR space, from its facts alone."""

import numpy as np
import torch

STEPS = 100
_STEP_SIZE = 0.1
_MOMENTUM = 0.9
_CLASSES_AT_ONCE = 256


def place(
    strengths: np.ndarray, *, points: np.ndarray, relations: np.ndarray, matrices: np.ndarray, sharpness: float
) -> np.ndarray:
    """Find the entity vector under which each class's facts are likeliest, with all else held still.

        h = argmin  −Σ_s strengths[s] · log softmax_{s' of the same relation}(−sharpness · ‖h M − points[s']‖²)

    Training leaves noise in a class's own vector. This one depends on the facts alone, so classes with the
    same facts tie, and a class added later is placed as the others were.

    Args:
        strengths: (classes, statements), with the statements ordered by relation.
        points: (statements, D), each statement's projected tail minus its relation's translation.
        relations: (statements,), each statement's row of `matrices`.
        matrices: (relations, D, D).
    """
    distinct, copies = np.unique(strengths, axis=0, return_inverse=True)
    tails, owners, maps = torch.tensor(points), torch.tensor(relations), torch.tensor(matrices)
    # ‖h M‖ is the same for all tails of a relation, so each score is linear in h, up to M's clamp.
    pulls = torch.cat([tails[owners == row] @ matrix.T for row, matrix in enumerate(maps)])  # (statements, D)
    placed = [
        _descend(weights, 2 * sharpness * pulls, -sharpness * tails.square().sum(dim=1), owners)
        for weights in torch.tensor(distinct).split(_CLASSES_AT_ONCE)
    ]
    return torch.cat(placed).numpy()[copies]


def _descend(weights: torch.Tensor, pulls: torch.Tensor, offsets: torch.Tensor, owners: torch.Tensor) -> torch.Tensor:
    def per_relation(values: torch.Tensor) -> torch.Tensor:
        return values.new_zeros(len(values), int(owners[-1]) + 1).index_add_(1, owners, values)[:, owners]

    weights = weights.double() / weights.sum(dim=1, keepdim=True).clamp_min(1e-9)
    pulls, mass = pulls.double(), per_relation(weights)
    pulls = pulls - (per_relation(pulls.T) / per_relation(torch.ones(1, len(pulls)))).T
    vectors = velocity = weights.new_zeros(len(weights), pulls.shape[1])
    for _ in range(STEPS):
        ahead = vectors + _MOMENTUM * velocity
        scores = ahead @ pulls.T + offsets
        odds = (scores - scores.amax(dim=1, keepdim=True)).clamp_min(-600).exp()
        moved = ahead + _STEP_SIZE * (weights - mass * odds / per_relation(odds)) @ pulls
        moved = moved / moved.norm(dim=1, keepdim=True).clamp_min(1)
        vectors, velocity = moved, moved - vectors
    return vectors.float()
