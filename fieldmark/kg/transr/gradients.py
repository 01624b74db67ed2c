"""The gradient of a batch's loss, written out. Autograd's extra passes over memory would double the time of a step."""

import torch
from torch import Tensor

_EXCLUDED = -1e4


def gradients(
    numbers: Tensor, vectors: Tensor, translations: Tensor, matrices: Tensor, weights: Tensor, sharpness: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Give the gradients, by the vectors, the translations and the matrices, of

        loss = Σ weight · (−log softmax over heads − log softmax over tails) of sharpness · score

    A triple's end competes with the same end of its block's other triples, and with the strangers.

    Args:
        numbers: (blocks, width + strangers + width) entities: each block's heads, some strangers, and its tails.
        vectors: (blocks, width + strangers + width, D), those entities'.
        translations: (blocks, D), of each block's relation. Its matrix is among the (blocks, D, D) `matrices`.
        weights: (blocks, width)
    """
    width, projected = weights.shape[1], vectors @ matrices
    lengths = projected.norm(dim=-1, keepdim=True)
    shortening = lengths.clamp_min(1).reciprocal()
    projected *= shortening
    squares = lengths.clamp_max(1).square().mT
    heads, tails, numbers = slice(None, width), slice(-width, None), numbers.int()
    by_projected, by_translations = torch.zeros_like(projected), torch.zeros_like(translations)
    for given, sought, rivals, sign in ((heads, tails, slice(width, None), 1), (tails, heads, slice(None, -width), -1)):
        points, candidates = projected[:, given] + sign * translations[:, None], projected[:, rivals]
        # −‖p − c‖² = 2 p · c − ‖c‖² − ‖p‖², and no softmax sees the last.
        scores = torch.baddbmm(squares[..., rivals], points, candidates.mT, beta=-sharpness, alpha=2 * sharpness)
        # A second copy of the right answer is no rival to it.
        copies = numbers[:, sought, None] == numbers[:, None, rivals]
        copies[..., sought].diagonal(dim1=1, dim2=2).fill_(False)
        errors = scores.add_(copies, alpha=_EXCLUDED).softmax(dim=-1)
        errors[..., sought].diagonal(dim1=1, dim2=2).sub_(1)
        errors *= 2 * sharpness * weights[..., None]
        by_points = errors @ candidates
        by_projected[:, rivals].add_(errors.mT @ points).addcmul_(candidates, errors.sum(dim=1)[..., None], value=-1)
        by_projected[:, given] += by_points
        by_translations += sign * by_points.sum(dim=1)
    # A vector that was clamped to length 1 can only turn.
    outwards = torch.linalg.vecdot(by_projected, projected)[..., None] * (lengths > 1)
    by_projected.addcmul_(projected, outwards, value=-1).mul_(shortening)
    return by_projected @ matrices.mT, by_translations, vectors.mT @ by_projected
