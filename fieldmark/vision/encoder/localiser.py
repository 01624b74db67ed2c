"""T-CNN's localisation network F_A, and its loss (Xu et al., 2018, equations 3 and 8)."""

import torch
from torch import Tensor, nn

from fieldmark.vision.encoder.pooling import GridPool

# AlexNet's convolutions: channels in and out, kernel, stride, and whether a pool follows.
_CONVOLUTIONS = (
    (3, 64, 11, 4, True),
    (64, 192, 5, 1, True),
    (192, 384, 3, 1, False),
    (384, 256, 3, 1, False),
    (256, 256, 3, 1, True),
)
_GRID, _HIDDEN = 6, 4096


def box_loss(predicted: Tensor, boxes: Tensor) -> Tensor:
    """l_A = Σᵢ (tᵢ − t′ᵢ)² over x, y, width and height, for each photo. A photo with no box has NaN, and gives 0."""
    return torch.where(boxes.isnan(), 0, predicted - boxes.nan_to_num()).square().sum(dim=1)


class Localiser(nn.Module):
    """AlexNet's shape, with batch norm after each convolution and a last hidden layer of the backbone's width."""

    def __init__(self, width: int, *, dropout: float) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, after, kernel, stride, is_pooled in _CONVOLUTIONS:
            layers += [nn.Conv2d(before, after, kernel, stride, min(2, kernel // 2), bias=False), nn.BatchNorm2d(after)]
            layers += [nn.ReLU(inplace=True), *[nn.MaxPool2d(3, 2)] * is_pooled]
        layers += [GridPool(_GRID), nn.Flatten(), nn.Dropout(dropout)]
        self.body = nn.Sequential(*layers, nn.Linear(256 * _GRID**2, _HIDDEN), nn.ReLU(), nn.Dropout(dropout))
        self.hidden, self.box = nn.Linear(_HIDDEN, width), nn.Linear(width, 4)
        # It starts near 1, because random factors would scramble the pretrained features that it multiplies.
        nn.init.normal_(self.hidden.weight, std=0.002)
        nn.init.ones_(self.hidden.bias)
        self.box.bias.data = torch.tensor([0.25, 0.25, 0.5, 0.5])

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Give (B, width) features x_A, and (B, 4) boxes: x, y, width and height as shares of the frame."""
        features = self.hidden(self.body(pixels)).float().relu()
        return features, self.box(features - 1).float()
