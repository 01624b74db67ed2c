import pytest
import torch

from fieldmark import InputError
from fieldmark.vision.encoder.encoder import Encoder
from fieldmark.vision.encoder.last_blocks import LastBlocks
from fieldmark.vision.recipe import read_recipe


def encoder_of(backbone, layers=""):
    changes = {"backbone": backbone, "backbone_weights": "random", "image_size": 64, "patch_layers": layers}
    return Encoder.pretrained(read_recipe(changes=changes))


@pytest.mark.parametrize(
    ("backbone", "layers"),
    [("test_vit3", ""), ("test_vit3", "blocks.7"), ("test_resnet", ""), ("test_resnet", "layer2.0,layer3.0")],
)
def test_the_trunk_and_the_last_blocks_together_are_the_encoder(backbone, layers):
    encoder, pixels = encoder_of(backbone, layers), torch.randint(256, (2, 64, 64, 3))
    blocks = LastBlocks(encoder, 2)
    cached = blocks.trunk()(pixels).patches[0]
    torch.testing.assert_close(blocks(cached), encoder(pixels))
    assert blocks.random_part(cached, 0.25).shape[1] == cached.shape[1] // 4 + (backbone == "test_vit3")
    assert blocks(blocks.random_part(cached, 0.25)).vectors.shape == (2, encoder.width)

    before = blocks.trunk().fingerprint()
    for weights in blocks.modules().parameters():
        weights += 1
    assert blocks.trunk().fingerprint() == before != LastBlocks(encoder, 3).trunk().fingerprint()


@pytest.mark.parametrize(
    ("backbone", "layers", "count", "message"),
    [
        ("test_convnext", "", 1, "is neither"),
        ("test_resnet", "", 4, "has 4"),
        ("test_resnet", "layer1", 1, "choose among layer3.0, layer4.0"),
    ],
)
def test_a_cut_that_cannot_be_made_says_why(backbone, layers, count, message):
    with pytest.raises(InputError, match=message):
        LastBlocks(encoder_of(backbone, layers), count)
