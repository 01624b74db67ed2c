"""ONNX graphs, generated from the torch modules."""

import json
import logging
import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import onnx
import torch
from onnx import compose, helper
from torch import Tensor, nn

from fieldmark.data.base.provenance import PRODUCER
from fieldmark.vision.encoder.encoder import Encoded, Encoder
from fieldmark.vision.head.head import Head

INT8_OPSET = 23  # The first with an operator for attention.
_OUTPUTS = ["probabilities", "familiarity"]


class _Traced(nn.Module):
    def __init__(self, function: Callable[..., Sequence[Tensor]], parts: Sequence[nn.Module]) -> None:
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, *inputs: Tensor) -> Sequence[Tensor]:
        return self.function(*inputs)


def trace(
    function: Callable[..., Sequence[Tensor]], parts: Sequence[nn.Module], inputs: Sequence[Tensor], **options: Any
) -> Any:
    """Give the ONNX ModelProto of a function that uses the weights of `parts`."""
    # The exporter remarks on its own internals, which the user can do nothing about.
    for name in ("torch.onnx", "onnx_ir", "onnxscript"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            _Traced(function, parts).eval(), tuple(inputs), dynamo=True, verbose=False, **options
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths in them.
    return program.model_proto


def blank_pixels(encoder: Encoder, count: int) -> Tensor:
    return torch.zeros(count, encoder.spec.image_size, encoder.spec.image_size, 3, dtype=torch.uint8)


def fp32_model(encoder: Encoder, head: Head) -> Any:
    """Give the graph from a batch of pixels to probabilities and familiarities."""
    return trace(
        lambda pixels: _answer(head, encoder(pixels.float())),
        [encoder, head],
        [blank_pixels(encoder, 2)],
        input_names=["pixels"],
        output_names=_OUTPUTS,
        dynamic_shapes=(({0: torch.export.Dim.DYNAMIC},),),
    )


def int8_model(int8_encoder: bytes, encoder: Encoder, head: Head) -> Any:
    """Give the same from an int8 graph, which takes the batch one photo at a time so that each has its own scales."""
    first = compose.add_prefix(onnx.load_from_string(int8_encoder), "encoder/")
    traced = _trace_head(head, encoder, partial(_answer, head), opset_version=INT8_OPSET)
    second = compose.add_prefix(traced, "head/")
    vector, _, *patches = (value.name for value in first.graph.output)
    joints = list(zip([vector, *patches], (value.name for value in second.graph.input), strict=False))
    body = compose.merge_graphs(first.graph, second.graph, joints, outputs=[v.name for v in second.graph.output])
    nodes = [
        helper.make_node("Constant", [], ["axis"], value_ints=[1]),
        helper.make_node("Unsqueeze", ["pixels", "axis"], ["photos"]),
        helper.make_node("Scan", ["photos"], [f"each {name}" for name in _OUTPUTS], body=body, num_scan_inputs=1),
        *(helper.make_node("Squeeze", [f"each {name}", "axis"], [name]) for name in _OUTPUTS),
    ]
    inputs, outputs = deepcopy(list(body.input)), deepcopy(list(body.output))
    for value, name in zip([*inputs, *outputs], ["pixels", *_OUTPUTS], strict=True):
        value.name = name
    graph = helper.make_graph(nodes, "fieldmark", inputs, outputs)
    return helper.make_model(graph, opset_imports=first.opset_import, ir_version=first.ir_version)


def labelled(model: Any, classes: Sequence[str], size: int) -> bytes:
    """Give a model's file, with its classes and its preprocessing as metadata."""
    model.producer_name = PRODUCER
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    preprocessing = {
        "size": size,
        "layout": "uint8, (batch, size, size, 3), RGB",
        "resize": "the whole frame, upright by its EXIF tag, bicubic, to size x size with no crop",
        "normalisation": "inside the graph",
    }
    for key, content in (("classes", list(classes)), ("preprocessing", preprocessing)):
        model.metadata_props.add(key=key, value=json.dumps(content))
    return model.SerializeToString()


def head_alone(head: Head, encoder: Encoder) -> bytes:
    """Give the graph from one photo's vector and patches to what `Head.forward` gives."""
    return _trace_head(head, encoder, head).SerializeToString()


def _trace_head(head: Head, encoder: Encoder, function: Callable[[Encoded], Sequence[Tensor]], **options: Any) -> Any:
    sample = encoder(blank_pixels(encoder, 1).to(encoder.device))
    inputs = [tensor.cpu() for tensor in (sample.vectors, *(sample.patches if head.reads_patches else ()))]
    return trace(lambda vectors, *patches: function(Encoded(vectors, patches)), [head], inputs, **options)


def _answer(head: Head, encoded: Encoded) -> Sequence[Tensor]:
    log_probabilities, familiarity = head(encoded)
    return log_probabilities.exp(), familiarity
