"""Average pooling to a fixed grid, on any device."""

import torch
from torch import Tensor, nn


class GridPool(nn.Module):
    """torch's AdaptiveAvgPool2d as two matrix products. Apple's GPUs refuse that layer unless the sizes divide."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, maps: Tensor) -> Tensor:
        rows, columns = (self._windows(size).to(maps) for size in maps.shape[-2:])
        return rows @ maps @ columns.T

    def _windows(self, size: int) -> Tensor:
        """Give (side, size) weights that average each cell's stretch of the input."""
        cells, places = torch.arange(self.side)[:, None], torch.arange(size)
        inside = ((places + 1) * self.side > cells * size) & (places * self.side < (cells + 1) * size)
        return inside / inside.sum(dim=1, keepdim=True)
