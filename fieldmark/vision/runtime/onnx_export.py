"""ONNX graphs, generated from the torch modules."""

import json
import logging
import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import onnx
import torch
import torch.nn.functional as F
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


def resized(pixels: Tensor, size: int | Sequence[int]) -> Tensor:
    """Give (B, S, S, 3) bytes as (B, 3, size, size) numbers."""
    return F.interpolate(pixels.permute(0, 3, 1, 2).float(), size, mode="bicubic", antialias=True)


def fp32_encoder(encoder: Encoder, size: int | None = None) -> Any:
    """Give the graph from one photo's pixels to its vector, places and patches. It may first shrink the photo."""

    def encode(pixels: Tensor) -> Sequence[Tensor]:
        if size and size != encoder.spec.image_size:
            pixels = resized(pixels, size).permute(0, 2, 3, 1)
        encoded = encoder(pixels.float())
        return encoded.vectors, encoded.places, *encoded.patches

    return trace(encode, [encoder], [blank_pixels(encoder, 1)], input_names=["pixels"], opset_version=INT8_OPSET)


def photo_by_photo(encoder_graph: bytes, tower: bytes | None, encoder: Encoder, head: Head) -> Any:
    """Give what `fp32_model` does from graphs that take one photo, so that in int8 each has its own scales."""
    given = {"encoder/": encoder_graph if head.spec.classifier_classes else None, "tower/": tower}
    firsts = [compose.add_prefix(onnx.load_from_string(graph), prefix) for prefix, graph in given.items() if graph]
    last = compose.add_prefix(
        _trace_head(head, encoder, partial(_answer, head), opset_version=INT8_OPSET), "head/"
    ).graph
    first, graphs = firsts[0], [*(each.graph for each in firsts), last]
    features = [*(graph.output[0] for graph in graphs[:-1]), *first.graph.output[2:]]
    joints = (
        [(first.graph.input[0], each.graph.input[0]) for each in firsts[1:]],
        zip(features, last.input, strict=False),
    )
    feeding, passing = ([helper.make_node("Identity", [a.name], [b.name]) for a, b in pairs] for pairs in joints)
    steps = [*feeding, *(node for graph in graphs[:-1] for node in graph.node), *passing, *last.node]
    weights = [tensor for graph in graphs for tensor in graph.initializer]
    body = helper.make_graph(steps, "one photo", first.graph.input, last.output, weights)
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


def head_alone(head: Head, encoder: Encoder, *, also_plain: bool = False) -> bytes:
    """Give the graph from one photo's vector and patches to what `Head.forward` gives.

    Args:
        also_plain: then give the same again without the image-text model.
    """

    def answer(encoded: Encoded) -> Sequence[Tensor]:
        scores = head.stream_scores(encoded)
        return *head.decide(scores), *(head.decide(replace(scores, image_text=None)) if also_plain else ())

    return _trace_head(head, encoder, answer).SerializeToString()


def _trace_head(head: Head, encoder: Encoder, function: Callable[[Encoded], Sequence[Tensor]], **options: Any) -> Any:
    """Its inputs are the photo's vector, that of the image-text model and the patches, as far as it reads them."""
    sample = encoder(blank_pixels(encoder, 1).to(encoder.device))
    vectors = {"vectors": sample.vectors.cpu()} if head.spec.classifier_classes else {}
    vectors |= {"image_text": torch.zeros(1, head.spec.image_text_width)} if head.image_text else {}
    patches = [tensor.cpu() for tensor in sample.patches] if head.reads_patches else []

    def answer(*inputs: Tensor) -> Sequence[Tensor]:
        named = dict(zip(vectors, inputs, strict=False))
        own = named.get("vectors", torch.zeros(1, head.spec.width))
        return function(Encoded(own, inputs[len(vectors) :], image_text=named.get("image_text")))

    return trace(answer, [head], [*vectors.values(), *patches], **options)


def _answer(head: Head, encoded: Encoded) -> Sequence[Tensor]:
    log_probabilities, familiarity = head(encoded)
    return log_probabilities.exp(), familiarity
