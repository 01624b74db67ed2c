"""ONNX graphs, generated from the torch modules."""

import json
import logging
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldmark.data.base.provenance import PRODUCER
from fieldmark.vision.encoder.encoder import Encoded, Encoder
from fieldmark.vision.head.head import Head

INT8_OPSET = 23  # The first with an operator for attention.
OUTPUTS = ["probabilities", "familiarity"]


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
        output_names=OUTPUTS,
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


def head_alone(head: Head, encoder: Encoder, *, also_plain: bool) -> bytes:
    """Give the graph from one photo's vector and patches to `head_outputs`."""
    return trace_head(head, encoder, partial(head_outputs, head, also_plain=also_plain)).SerializeToString()


def head_outputs(head: Head, encoded: Encoded, *, also_plain: bool) -> Sequence[Tensor]:
    """Give what `Head.forward` does. For a ladder, then give that again without any image-text model."""
    scores = head.stream_scores(encoded)
    plain = head.decide(replace(scores, image_text=None)) if also_plain and head.image_text else ()
    return *head.decide(scores), *plain


def trace_head(head: Head, encoder: Encoder, function: Callable[[Encoded], Sequence[Tensor]], **options: Any) -> Any:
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
