"""Choosing the few patches of a photo that are kept, so that they cover the whole subject."""

import torch
import torch.nn.functional as F
from torch import Tensor

# How sharply a patch's weight falls off outside the subject. Chosen by eye, on training photos of three data sets.
_EDGE_STEEPNESS = 3.0


def distinct_on_subject(grid: Tensor, hints: Tensor) -> Tensor:
    """Rate (B, N, P) patches by lying on the subject and by being unlike every patch that lies more surely on it.

    The (B, N) hints are high on the subject's most typical part, such as a dog's coat. Its muzzle has a low hint,
    but is still more like the coat than like the background, and is unlike the patches that rank above it.
    """
    units = F.normalize(grid, dim=-1)
    towards_subject = _standardised(hints)[:, None] @ units  # (B, 1, P)
    on_subject = _standardised((units * towards_subject).sum(dim=-1))
    ranked = on_subject + 1e-5 * torch.arange(grid.shape[1], device=grid.device)  # Of equal patches, one leads.
    likeness = (units @ units.mT * (ranked[:, None, :] > ranked[:, :, None])).amax(dim=2)
    return (1 - likeness) * torch.sigmoid(_EDGE_STEEPNESS * on_subject - 1)


def _standardised(values: Tensor) -> Tensor:
    return F.layer_norm(values, values.shape[-1:], eps=1e-9)
