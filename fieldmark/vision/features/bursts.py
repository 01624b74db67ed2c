"""Finding bursts: near-identical photos, which say no more than one of them does."""

import torch
import torch.nn.functional as F
from torch import Tensor

# Both must hold. Two birds of one species can be close in features, and two leaves on one grey card in layout.
SAME_FEATURES = 0.9
SAME_LAYOUT = 0.75
_ROWS_AT_ONCE = 1024


def find_bursts(vectors: Tensor, thumbnails: Tensor, labels: Tensor) -> Tensor:
    """Give each photo the index of the first photo in its burst.

    A photo joins a burst only by being like its first photo, so a slow drift cannot chain a class into one.
    """
    features = F.normalize(vectors, dim=1)
    pixels = thumbnails.float()
    layouts = [F.normalize((p - p.mean(dim=(1, 2), keepdim=True)).flatten(1), dim=1) for p in (pixels, pixels.flip(2))]
    firsts = torch.full((len(labels),), -1)
    for members in labels.argsort(stable=True).split(labels.bincount().tolist()):
        own, plain, mirrored = features[members], layouts[0][members], layouts[1][members]
        found = firsts[members].numpy()
        for block in torch.arange(len(members)).split(_ROWS_AT_ONCE):
            layout = torch.maximum(plain[block] @ plain.T, plain[block] @ mirrored.T)
            alike = ((own[block] @ own.T > SAME_FEATURES) & (layout > SAME_LAYOUT)).numpy()
            for index, row in zip(block.tolist(), alike, strict=True):
                if found[index] < 0:
                    row[index] = True
                    found[row & (found < 0)] = int(members[index])
        firsts[members] = torch.from_numpy(found)
    return firsts
