import torch

from fieldmark.vision.encoder.encoder import Encoder
from fieldmark.vision.recipe import read_recipe


def test_a_compiled_encoder_gives_its_own_layers_in_the_order_asked_for():
    small = {"backbone": "test_resnet", "backbone_weights": "random", "image_size": 32}
    for layers, widths in (("layer2", [48]), ("layer1,layer2", [32, 48]), ("layer2,layer1", [48, 32])):
        encoder = Encoder.pretrained(read_recipe("dfl-resnet50", small | {"patch_layers": layers}))
        encoded = torch.compile(encoder.forward, backend="eager")(torch.zeros(2, 32, 32, 3, dtype=torch.uint8))
        assert [patches.shape[2] for patches in encoded.patches] == widths
