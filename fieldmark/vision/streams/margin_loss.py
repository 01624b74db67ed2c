"""T-CNN's proximity π and its ranking loss (Xu et al., 2018, equations 4 to 6)."""

import torch
import torch.nn.functional as F
from torch import Tensor

HINGE_MARGIN = 1.0
SOFTNESS = 0.3


def proximity(projected: Tensor, class_vectors: Tensor) -> Tensor:
    """Give one space's term of π, which is small where a photo lies close to a class.

        π[b, c] = 1 − u_b · δ_c + ‖u_b − δ_c‖²

    Args:
        projected: (B, D), the photos' projections u.
        class_vectors: (C, D), the classes' vectors δ.
    """
    lengths = projected.square().sum(dim=1, keepdim=True) + class_vectors.square().sum(dim=1)
    return 1 - 3 * projected @ class_vectors.T + lengths


def ranking_loss(pi: Tensor, labels: Tensor, rivals: Tensor, *, form: str) -> Tensor:
    """Give a batch's mean loss among the classes that `rivals` masks. A photo of any other class counts as 0."""
    in_play = rivals.expand_as(pi).scatter(1, labels[:, None], True)
    return (margin_loss(pi.masked_fill(~in_play, torch.inf), labels, form=form) * rivals[labels]).mean()


def margin_loss(pi: Tensor, labels: Tensor, *, form: str) -> Tensor:
    """Give each photo's loss, from (B, C) values of π in which a class that is no rival has infinity.

        printed:  π(y) − π(y⁻),  for the wrong class y⁻ with the least π
        hinge:    max(0, margin + π(y) − π(y⁻))
        soft:     s · log(1 + Σ_{c ≠ y} exp((π(y) − π(c)) / s)),  a hinge on a soft minimum

    The printed form has no lower bound: it is linear in the projection.
    """
    if form == "soft":
        return SOFTNESS * F.cross_entropy(-pi / SOFTNESS, labels, reduction="none")
    own = pi.gather(1, labels[:, None])[:, 0]
    gap = own - pi.scatter(1, labels[:, None], torch.inf).amin(dim=1)
    return gap if form == "printed" else (HINGE_MARGIN + gap).relu()
