"""What training lowers: every stream's loss on a batch."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldmark.vision.encoder.encoder import Encoded, Encoder
from fieldmark.vision.encoder.localiser import box_loss
from fieldmark.vision.hardware import computing_in, pick_precision
from fieldmark.vision.head.head import Head
from fieldmark.vision.head.margin_loss import margin_loss
from fieldmark.vision.recipe import Recipe


class Batch(NamedTuple):
    inputs: Encoded | Tensor  # Features, or the pixels for an encoder that is being trained.
    labels: Tensor
    boxes: Tensor | None = None  # (B, 4): x, y, width and height as shares of the frame, or NaN.


class Learner(nn.Module):
    """All that one run trains: a head and, in fine-tuning, its encoder."""

    def __init__(self, head: Head, recipe: Recipe, encoder: Encoder | None = None) -> None:
        super().__init__()
        self.head, self.encoder, self.recipe = head, encoder, recipe
        self.encode: Callable[..., Encoded] = encoder.forward if encoder else lambda features: features
        self.device = head.taught.device
        self.precision = pick_precision(self.device, recipe.precision)
        projections = dict(zip(head.projected_spaces, head.projection_list(), strict=False))
        # The paper sums π over the spaces before ranking. Ranked alone, a weak space cannot drag a strong one down.
        groups = {f"projection:{space}": [projection] for space, projection in projections.items()}
        if groups and recipe.ranking == "sum":
            groups = {"projections": list(projections.values())}
        self._rankings = []
        for name, group in groups.items():
            # A class with no photos is no rival: the projection would learn never to point at it.
            rivals = torch.stack([projection.covered for projection in group]).any(dim=0) & (head.prototypes.counts > 0)
            if rivals.sum() > 1:
                self._rankings.append((name, group, rivals))

    @property
    def has_losses(self) -> bool:
        return bool(self.head.classifiers or self._rankings)

    def train(self, mode: bool = True) -> "Learner":
        super().train(mode)
        if self.recipe.batch_norm == "frozen":
            for module in self.modules():
                if isinstance(module, nn.modules.batchnorm._BatchNorm):
                    module.eval()
        return self

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Give each classifier's cross-entropy, each ranking's margin loss and the localiser's box loss."""
        head, labels = self.head, batch.labels
        with computing_in(self.precision, self.device):
            encoded = self.encode(batch.inputs)
            classified = head.classify(encoded)
        outputs = torch.searchsorted(head.taught, labels)
        losses = {
            name: F.cross_entropy(scores.float(), outputs, label_smoothing=self.recipe.label_smoothing)
            for name, scores in classified.items()
        }
        inputs = head.projection_inlet(encoded.vectors)
        for name, projections, rivals in self._rankings:
            pi = -torch.stack([projection(inputs) for projection in projections]).sum(dim=0)  # (B, C)
            in_play = rivals.expand_as(pi).scatter(1, labels[:, None], True)
            each = margin_loss(pi.masked_fill(~in_play, torch.inf), labels, form=self.recipe.margin_loss)
            losses[name] = (each * rivals[labels]).mean()
        if encoded.boxes is not None and batch.boxes is not None:
            losses["box"] = box_loss(encoded.boxes, batch.boxes).mean()
        return losses

    def total(self, losses: dict[str, Tensor]) -> Tensor:
        return torch.stack([self.recipe.weight_of(name) * loss for name, loss in losses.items()]).sum()
