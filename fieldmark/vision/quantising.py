"""A frozen transformer as an int8 ONNX graph."""

import logging
import tempfile
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from timm.models import VisionTransformer
from torch import Tensor, nn

from fieldmark.data.cache import Shelf, digest
from fieldmark.data.errors import InputError
from fieldmark.vision.encoder import Encoder
from fieldmark.vision.onnx_export import blank_pixels, trace
from fieldmark.vision.recipe import Recipe

# Those whose accuracy in int8 has been measured. Others can have outliers that 8 bits cannot hold.
_MEASURED = ("vit_small_patch14_reg4_dinov2.lvd142m",)
# Raise this when a change makes the same encoder give another graph.
_GRAPH_VERSION = 1
_SHELF = Shelf("encoders")


class _TokensApart(nn.Module):
    """Runs a layer on the class token, the registers and the patches in turn, so that each has its own int8 scale.

    The registers' activations reach 30 times the patches', and one scale would round most of those to nothing.
    """

    def __init__(self, layer: nn.Module, prefix: int) -> None:
        super().__init__()
        self.layer, self.starts = layer, sorted({1, max(1, prefix)})
        for name, child in layer.named_children():
            if isinstance(child, nn.Linear):
                setattr(layer, name, _Product(child))

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.cat([self.layer(part) for part in tokens.tensor_split(self.starts, dim=1)], dim=1)


class _Product(nn.Module):
    """A linear layer with its matrix transposed beforehand. The quantiser skips one that is transposed in the graph."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.matrix, self.bias = nn.Parameter(linear.weight.T.contiguous()), linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs @ self.matrix if self.bias is None else inputs @ self.matrix + self.bias


def int8_graph(encoder: Encoder, recipe: Recipe) -> bytes | None:
    """Give the graph from one photo's pixels to its vector, places and patches, if the recipe wants one."""
    is_possible = isinstance(encoder.backbone, VisionTransformer) and recipe.patches_kept and not recipe.fine_tune
    if recipe.precision == "int8" and not is_possible:
        raise InputError("precision=int8 is for a frozen vision transformer with patches_kept above 0. Choose another.")
    is_measured = recipe.backbone in _MEASURED
    if not is_possible or not (recipe.precision == "int8" or (recipe.precision == "auto" and is_measured)):
        return None
    key = digest(encoder.fingerprint(), _GRAPH_VERSION)
    if entry := _SHELF.get(key):
        return entry["graph"].tobytes()
    graph = _quantise(deepcopy(encoder).cpu())
    _SHELF.put(key, {"graph": np.frombuffer(graph, dtype=np.uint8)})
    return graph


def _quantise(encoder: Encoder) -> bytes:
    from onnxruntime.quantization import quantize_dynamic  # Slow to import.

    for block in encoder.backbone.blocks:
        block.mlp = _TokensApart(block.mlp, encoder.backbone.num_prefix_tokens)

    def encode(pixels: Tensor) -> Sequence[Tensor]:
        encoded = encoder(pixels.float())
        return encoded.vectors, encoded.places, *encoded.patches

    graph = trace(encode, [encoder], [blank_pixels(encoder, 1)], input_names=["pixels"])
    del graph.graph.value_info[:]  # The quantiser infers shapes anew, and trips over the exporter's.
    quiet = logging.NullHandler()  # With no handler, its advice to the root logger would install one on stderr.
    logging.root.addHandler(quiet)
    try:
        with tempfile.TemporaryDirectory() as folder:
            quantize_dynamic(graph, Path(folder) / "int8.onnx", op_types_to_quantize=["MatMul"], per_channel=True)
            return (Path(folder) / "int8.onnx").read_bytes()
    finally:
        logging.root.removeHandler(quiet)
