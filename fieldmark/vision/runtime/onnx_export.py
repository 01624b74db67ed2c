"""ONNX graphs, generated from the torch modules."""

import json
import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fieldmark.vision.encoder.encoder import Encoded, Encoder
from fieldmark.vision.head.head import Head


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


def whole_model(encoder: Encoder, head: Head, classes: Sequence[str]) -> bytes:
    """Give the fp32 model, for a batch of any length, with its classes and its preprocessing as metadata."""

    def answer(pixels: Tensor) -> Sequence[Tensor]:
        log_probabilities, familiarity = head(encoder(pixels.float()))
        return log_probabilities.exp(), familiarity

    graph = trace(
        answer,
        [encoder, head],
        [blank_pixels(encoder, 2)],
        input_names=["pixels"],
        output_names=["probabilities", "familiarity"],
        dynamic_shapes=(({0: torch.export.Dim.DYNAMIC},),),
    )
    for value in (*graph.graph.input, *graph.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    preprocessing = {
        "size": encoder.spec.image_size,
        "layout": "uint8, (batch, size, size, 3), RGB",
        "resize": "the whole frame, upright by its EXIF tag, bicubic, to size x size with no crop",
        "normalisation": "inside the graph",
    }
    for key, content in (("classes", list(classes)), ("preprocessing", preprocessing)):
        graph.metadata_props.add(key=key, value=json.dumps(content))
    graph.producer_name = "fieldmark"  # By which `check_output` knows an earlier export.
    return graph.SerializeToString()


def head_alone(head: Head, sample: Encoded) -> bytes:
    """Give the graph from one photo's vector and patches, shaped as `sample`'s, to what `Head.forward` gives."""
    inputs = [tensor.cpu() for tensor in (sample.vectors, *(sample.patches if head.reads_patches else ()))]
    return trace(lambda vectors, *patches: head(Encoded(vectors, patches)), [head], inputs).SerializeToString()
