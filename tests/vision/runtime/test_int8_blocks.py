import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper
from timm.models.vision_transformer import Block

from fieldmark.vision.runtime.int8_blocks import with_int8_blocks


def two_placeholders():
    given, found = ([helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 9, 32])] for name in "xy")
    nodes = [helper.make_node("Block", [source], [target], domain="fieldmark") for source, target in ("xh", "hy")]
    graph = helper.make_graph(nodes, "blocks", given, found)
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("fieldmark", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


@pytest.mark.parametrize(("prefix", "layer_scale"), [(0, None), (1, 0.5), (3, 2.0)])
def test_the_nodes_compute_what_timms_blocks_do(prefix, layer_scale):
    torch.manual_seed(0)
    blocks = torch.nn.Sequential(*(Block(32, 4, qkv_bias=True, init_values=layer_scale) for _ in range(2)))
    for weights in blocks.requires_grad_(False).parameters():
        weights += 0.1 * torch.randn_like(weights)
    tokens, graph = torch.randn(1, 9, 32), with_int8_blocks(two_placeholders(), blocks, prefix=prefix)
    onnx.checker.check_model(graph, full_check=True)
    (found,) = onnxruntime.InferenceSession(graph).run(None, {"x": tokens.numpy()})
    expected = blocks(tokens).numpy()
    assert np.linalg.norm(found - expected) < 0.04 * np.linalg.norm(expected - tokens.numpy())
