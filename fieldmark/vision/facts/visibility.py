"""Which facts can be seen in a photo: those whose filters still work on classes that they never learned from."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_LEAST_AUROC = 0.8
_LEAST_STANDARD_ERRORS = 2.5  # Above chance. Hundreds of facts are tried, so a few would pass by luck at 2.


class FactResponses(NamedTuple):
    """Of the filters, on photos of classes that were withheld from them."""

    values: Tensor  # (photos, facts)
    labels: Tensor


class Visibility(NamedTuple):
    aurocs: Tensor  # (facts,): NaN where no withheld class has the fact, or none lacks it.
    visible: Tensor  # (facts,) bool
    thresholds: Tensor  # (facts,): the response above which a fact counts as found.


def auroc(responses: Tensor, has: Tensor, lacks: Tensor) -> Tensor:
    """Give, for each column, the chance that a photo with the fact gets a higher response than one without."""
    without = responses.masked_fill(~lacks, torch.inf).T.sort().values.contiguous()
    below, up_to = (torch.searchsorted(without, responses.T.contiguous(), side=side) for side in ("left", "right"))
    return ((below + up_to) / 2 * has.T).sum(dim=1) / (has.sum(dim=0) * lacks.sum(dim=0))


def judge(folds: Sequence[FactResponses], has: Tensor, lacks: Tensor) -> Visibility:
    """`has` and `lacks` are (classes, facts) masks."""
    responses, labels = map(torch.cat, zip(*folds, strict=True))
    aurocs = auroc(responses, has[labels], lacks[labels])
    # A class's photos fare alike, so the number of classes decides what luck can do.
    having, lacking = (mask[labels.unique()].sum(dim=0) for mask in (has, lacks))
    by_luck = ((having + lacking + 1) / (12 * having * lacking)).sqrt()
    visible = (aurocs >= _LEAST_AUROC) & (aurocs - 0.5 >= _LEAST_STANDARD_ERRORS * by_luck)
    means = [(responses * mask[labels]).sum(dim=0) / mask[labels].sum(dim=0).clamp_min(1) for mask in (has, lacks)]
    return Visibility(aurocs, visible, (means[0] + means[1]) / 2)
