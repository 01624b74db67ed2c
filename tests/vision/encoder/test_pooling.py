import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn

from fieldmark.vision.encoder.encoder import Encoder
from fieldmark.vision.encoder.pooling import GridPool
from fieldmark.vision.recipe import read_recipe


@given(side=st.integers(1, 8), height=st.integers(1, 30), width=st.integers(1, 30))
@example(side=7, height=14, width=7)
@example(side=6, height=13, width=7)
@example(side=6, height=1, width=4)
def test_it_equals_torchs_adaptive_pool_and_so_does_its_gradient(side, height, width):
    generator = torch.Generator().manual_seed(0)
    maps = torch.randn(2, 3, height, width, generator=generator, requires_grad=True)
    weights = torch.randn(2, 3, side, side, generator=generator)
    found, expected = GridPool(side)(maps), nn.AdaptiveAvgPool2d(side)(maps)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(pooled, maps, weights) for pooled in (found, expected)))


@pytest.mark.parametrize(
    ("backbone", "localiser", "side"), [("alexnet", "none", 6), ("vgg11", "none", 7), ("test_resnet", "boxes", 6)]
)
def test_no_encoder_holds_the_layer_that_apples_gpus_refuse(backbone, localiser, side):
    changes = {"backbone": backbone, "backbone_weights": "random", "image_size": 64, "localiser": localiser}
    layers = list(Encoder.pretrained(read_recipe("tcnn", changes)).modules())
    assert {layer.output_size for layer in layers if isinstance(layer, nn.AdaptiveAvgPool2d)} <= {1, (1, 1)}
    assert [layer.side for layer in layers if isinstance(layer, GridPool)] == [side]
