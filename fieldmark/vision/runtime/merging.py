"""Merging a photo's redundant patches, so that a transformer's later blocks have fewer to work on.

This is ToMe (Bolya et al., Token Merging: Your ViT But Faster, 2023), but for the choice of patches. The paper
merges a fixed number of the most alike. Here a patch that the class token attends to is spared, so a subject that
fills the frame keeps more patches than one against the sky.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Merged(NamedTuple):
    sizes: Tensor  # (N,): how many of the grid's cells each patch stands for.
    owners: Tensor  # (cells,): the patch that stands for each cell.

    @classmethod
    def unmerged(cls, cells: int) -> "Merged":
        return cls(torch.ones(cells), torch.arange(cells))


def merge(patches: Tensor, attention: Tensor, before: Merged, *, tolerance: float) -> tuple[Tensor, Merged]:
    """Average some of the even-numbered (N, D) patches into the odd-numbered one most like each.

    A patch goes if attention · (1 − cosine) < tolerance. The cosine is taken about the patches' mean, and the
    attention is scaled so that the mean cell's is 1.
    """
    sizes, owners = before
    numbers = torch.arange(patches.shape[0])
    directions = F.normalize(patches - patches.mean(dim=0), dim=1)
    cosines, nearest = (directions[::2] @ directions[1::2].T).max(dim=1)
    cheap = (attention[::2] * (1 - cosines) < tolerance * attention.sum() / len(owners)).nonzero()[:, 0]
    going, joined = 2 * cheap, 2 * nearest[cheap] + 1
    targets = numbers.scatter(0, going, joined)
    stays = targets == numbers
    kept = stays.nonzero()[:, 0]
    added = (kept[:, None] == joined) * sizes[going]  # (kept, going)
    new_sizes = sizes[kept] + added.sum(dim=1)
    sums = sizes[kept, None] * patches.index_select(0, kept) + added @ patches.index_select(0, going)
    return sums / new_sizes[:, None], Merged(new_sizes, stays.cumsum(dim=0)[targets[owners]] - 1)
