"""What training lowers: every stream's loss on a batch."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fieldmark.vision.encoder.encoder import Encoded, Encoder
from fieldmark.vision.encoder.localiser import box_loss
from fieldmark.vision.hardware import computing_in, pick_precision
from fieldmark.vision.head.head import Head
from fieldmark.vision.recipe import Recipe


class Batch(NamedTuple):
    inputs: Encoded | Tensor  # Features, or the pixels for an encoder that is being trained.
    labels: Tensor
    boxes: Tensor | None = None  # (B, 4): x, y, width and height as shares of the frame, or NaN.


class Objective(nn.Module):
    """All that one run trains, with its losses: a head and, in fine-tuning, its encoder."""

    def __init__(self, head: Head, recipe: Recipe, encoder: Encoder | None = None) -> None:
        super().__init__()
        self.head, self.encoder, self.recipe = head, encoder, recipe
        self.encode: Callable[..., Encoded] = encoder.forward if encoder else lambda features: features
        self.device = head.classifier_classes.device
        self.precision = pick_precision(self.device, recipe.encoder.precision)
        self._pictured = head.prototypes.counts > 0
        self._streams = [stream for stream in head.learned_streams if stream.can_learn(self._pictured, recipe.loss)]

    @property
    def has_losses(self) -> bool:
        return bool(self._streams)

    def train(self, mode: bool = True) -> "Objective":
        super().train(mode)
        if self.recipe.tuning.batch_norm == "frozen":
            for module in self.modules():
                if isinstance(module, nn.modules.batchnorm._BatchNorm):
                    module.eval()
        return self

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Give each stream's losses, and the localiser's."""
        losses: dict[str, Tensor] = {}
        with computing_in(self.precision, self.device):
            encoded = self.encode(batch.inputs)
            for stream in self._streams:
                losses |= stream.losses(encoded, batch.labels, self._pictured, self.recipe.loss)
        if encoded.boxes is not None and batch.boxes is not None:
            losses["box"] = box_loss(encoded.boxes, batch.boxes).mean()
        return losses

    def total(self, losses: dict[str, Tensor]) -> Tensor:
        return torch.stack([self.recipe.loss.weight_of(name) * loss for name, loss in losses.items()]).sum()
