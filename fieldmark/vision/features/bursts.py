"""Finding bursts, which say no more than one of their photos does, and scenes, which one visit gave."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

# Both must hold. Two birds of one species can be close in features, and two leaves on one grey card in layout.
SAME_FEATURES = 0.9
SAME_LAYOUT = 0.75
_LINKS_OF_A_PHOTO, _LARGEST_SCENE = 2, 20
_ROWS_AT_ONCE = 1024


class Looks(NamedTuple):
    """Photos as unit vectors: of their features, of their layout, and of that layout mirrored."""

    features: Tensor
    plain: Tensor
    mirrored: Tensor

    @classmethod
    def of(cls, vectors: Tensor, thumbnails: Tensor) -> "Looks":
        pixels = thumbnails.float() - thumbnails.float().mean(dim=(1, 2), keepdim=True)
        return cls(*(F.normalize(part.flatten(1), dim=1) for part in (vectors, pixels, pixels.flip(2))))

    def at(self, rows: Tensor) -> "Looks":
        return Looks(*(part[rows] for part in self))

    def alike(self, others: "Looks") -> Tensor:
        """Mask, as (these, others), the pairs that could be of one burst."""
        layout = torch.maximum(self.plain @ others.plain.T, self.plain @ others.mirrored.T)
        return (self.features @ others.features.T > SAME_FEATURES) & (layout > SAME_LAYOUT)


def find_bursts(vectors: Tensor, thumbnails: Tensor, labels: Tensor) -> Tensor:
    """Give each photo the index of the first photo in its burst.

    A photo joins a burst only by being like its first photo, so a slow drift cannot chain a class into one.
    """
    firsts = torch.full((len(labels),), -1)
    for members in _by_class(labels):
        looks, found = Looks.of(vectors[members], thumbnails[members]), firsts[members].numpy()
        for block in torch.arange(len(members)).split(_ROWS_AT_ONCE):
            for index, row in zip(block.tolist(), looks.at(block).alike(looks).numpy(), strict=True):
                if found[index] < 0:
                    row[index] = True
                    found[row & (found < 0)] = int(members[index])
        firsts[members] = torch.from_numpy(found)
    return firsts


def find_scenes(vectors: Tensor, labels: Tensor) -> Tensor:
    """Give each photo the index of one photo in its scene: the same subject in the same place, from any angle.

    One angle leads to the next, so scenes do chain. The closest photos join first, up to a size that keeps a large
    class of uniform photos from becoming one scene.
    """
    from scipy.cluster.hierarchy import DisjointSet  # Slow to import, and only training needs it.

    features = F.normalize(vectors, dim=1)
    links: list[tuple[float, int, int]] = []
    for members in _by_class(labels):
        own = features[members]
        for block in members.split(_ROWS_AT_ONCE):
            cosines, nearest = (features[block] @ own.T).topk(min(1 + _LINKS_OF_A_PHOTO, len(members)))
            rows, ranks = (cosines > SAME_FEATURES).nonzero().T
            ends = block[rows].tolist(), members[nearest[rows, ranks]].tolist()
            links += zip(cosines[rows, ranks].tolist(), *ends, strict=True)
    scenes = DisjointSet(range(len(labels)))
    for _, first, second in sorted(links, reverse=True):
        if scenes.subset_size(first) + scenes.subset_size(second) <= _LARGEST_SCENE:
            scenes.merge(first, second)
    return torch.tensor([scenes[index] for index in range(len(labels))])


def _by_class(labels: Tensor) -> list[Tensor]:
    return [members for members in labels.argsort(stable=True).split(labels.bincount().tolist()) if len(members)]
