"""Finding bursts, which say no more than one of their photos does, and scenes, which one visit gave."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

# Both must hold. Two birds of one species can be close in features, and two leaves on one grey card in layout.
SAME_FEATURES = 0.9
SAME_LAYOUT = 0.75
_ROWS_AT_ONCE = 1024


def find_bursts(vectors: Tensor, thumbnails: Tensor, labels: Tensor) -> Tensor:
    """Give each photo the index of the first photo in its burst."""
    features, pixels = F.normalize(vectors, dim=1), thumbnails.float()
    plain, mirrored = (
        F.normalize((p - p.mean(dim=(1, 2), keepdim=True)).flatten(1), dim=1) for p in (pixels, pixels.flip(2))
    )

    def alike(some: Tensor, others: Tensor) -> Tensor:
        layout = torch.maximum(plain[some] @ plain[others].T, plain[some] @ mirrored[others].T)
        return (features[some] @ features[others].T > SAME_FEATURES) & (layout > SAME_LAYOUT)

    return _first_alike(labels, alike)


def find_scenes(vectors: Tensor, labels: Tensor) -> Tensor:
    """Give each photo the index of the first photo in its scene: the same subject and place, from any angle."""
    features = F.normalize(vectors, dim=1)
    return _first_alike(labels, lambda some, others: features[some] @ features[others].T > SAME_FEATURES)


def _first_alike(labels: Tensor, alike: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """A photo joins a set only by being like its first photo, so a slow drift cannot chain a class into one."""
    firsts = torch.full((len(labels),), -1)
    for members in labels.argsort(stable=True).split(labels.bincount().tolist()):
        found = firsts[members].numpy()
        for block in torch.arange(len(members)).split(_ROWS_AT_ONCE):
            for index, row in zip(block.tolist(), alike(members[block], members).numpy(), strict=True):
                if found[index] < 0:
                    row[index] = True
                    found[row & (found < 0)] = int(members[index])
        firsts[members] = torch.from_numpy(found)
    return firsts
