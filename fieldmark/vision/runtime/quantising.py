"""Frozen transformers as int8 ONNX graphs."""

import logging
import re
import tempfile
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldmark.data.base.cache import CacheSection, digest
from fieldmark.data.base.errors import InputError
from fieldmark.data.model_folder import INT8_ENCODER, INT8_MERGING
from fieldmark.vision.encoder.encoder import Encoder
from fieldmark.vision.recipe import Recipe
from fieldmark.vision.runtime.merging import Merged, merge
from fieldmark.vision.runtime.onnx_export import fp32_encoder

_POSSIBLE = re.compile("vit_(small|base|large)_patch14(_reg4)?_dinov2")
# Those whose accuracy in int8 has been measured. Others can have outliers that 8 bits cannot hold.
_MEASURED = ("vit_small_patch14_reg4_dinov2.lvd142m",)
# Raise this when a change makes the same encoder give another graph.
_GRAPH_VERSION = 3
# Chosen on training photos of birds and of cars, to move the global vector less than int8 itself does.
_MERGING_BLOCKS, _MERGING_TOLERANCE, _LEAST_SIDE_TO_MERGE = (3, 5, 7, 9), 0.18, 20
_CACHE = CacheSection("encoders")


class _Product(nn.Module):
    """x · W + b, with W transposed beforehand: the quantiser skips a matrix that is transposed in the graph."""

    def __init__(self, weight: Tensor, bias: Tensor, factors: Tensor | float = 1) -> None:
        super().__init__()
        self.matrix, self.bias = nn.Parameter((weight.T * factors).contiguous()), nn.Parameter(bias * factors)

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs @ self.matrix + self.bias


class _Attention(nn.Module):
    """timm's attention as ONNX's own operator, which splits the heads without copying them."""

    def __init__(self, attention: Any, factors: Tensor | float = 1) -> None:
        super().__init__()
        self.heads = attention.num_heads
        self.parts = nn.ModuleList(map(_Product, attention.qkv.weight.chunk(3), attention.qkv.bias.chunk(3)))
        self.out = _Product(attention.proj.weight, attention.proj.bias, factors)

    def forward(self, tokens: Tensor, **_: object) -> Tensor:
        return self.attend(tokens, None)[0]

    def attend(self, tokens: Tensor, bias: Tensor | None) -> tuple[Tensor, Callable[[], Tensor]]:
        """Give the output for (1, N, D) tokens, and a way to the class token's attention. `bias` is per key."""
        query, key, value = (part(tokens) for part in self.parts)
        mask = None if bias is None else bias.expand(bias.shape[0], -1)
        mixed = torch.onnx.ops.attention(query, key, value, mask, q_num_heads=self.heads, kv_num_heads=self.heads)[0]

        def class_attention() -> Tensor:  # Few blocks need it, and tracing it in all would slow the first `train`.
            products = (query[0, 0] * key[0]).unflatten(1, (self.heads, -1))
            logits = products.sum(dim=2).T / products.shape[2] ** 0.5 + (0 if bias is None else bias)
            return logits.softmax(dim=1).mean(dim=0)

        return self.out(mixed), class_attention


class _TokensApart(nn.Module):
    """Runs a layer on the class token, the registers and the patches in turn, so that each has its own int8 scale.

    The registers' activations reach 30 times the patches', and one scale would round most of those to nothing.
    """

    def __init__(self, layer: nn.Module, prefix: int) -> None:
        super().__init__()
        self.layer, self.starts = layer, sorted({1, prefix})

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.cat([self.layer(part) for part in tokens.tensor_split(self.starts, dim=1)], dim=1)


class _ScaledByToken(_Product):
    """Gives every token its own int8 scale. A few have activations so large that one scale would lose the rest."""

    def forward(self, inputs: Tensor) -> Tensor:
        scales = inputs.amax(dim=-1, keepdim=True).clamp_min(0.2)  # A GELU's output is never below −0.17.
        return (inputs / scales) @ self.matrix * scales + self.bias


class _MergingBlocks(nn.Module):
    """Runs rearranged blocks on ever fewer patches, and then gives each cell of the grid its patch again."""

    def __init__(self, blocks: Any, prefix: int) -> None:
        super().__init__()
        self.blocks, self.prefix = blocks, prefix

    def forward(self, tokens: Tensor) -> Tensor:
        prefix, bias = self.prefix, None
        merged = Merged.unmerged(tokens.shape[1] - prefix)
        for number, block in enumerate(self.blocks):
            change, attention = block.attn.attend(block.norm1(tokens), bias)
            tokens = tokens + change
            if number in _MERGING_BLOCKS:
                patches, merged = merge(tokens[0, prefix:], attention()[prefix:], merged, tolerance=_MERGING_TOLERANCE)
                tokens = torch.cat([tokens[:, :prefix], patches[None]], dim=1)
                bias = F.pad(merged.sizes.log(), (prefix, 0))  # A patch draws the attention of all its cells.
            tokens = tokens + block.mlp(block.norm2(tokens))
        return torch.cat([tokens[:, :prefix], tokens.index_select(1, prefix + merged.owners)], dim=1)


def _rearrange(block: Any, prefix: int) -> None:
    """Change a block, though not what it computes. Its layer scales move into the matrices before them."""
    mlp = block.mlp
    mlp.fc1, mlp.fc2 = _Product(mlp.fc1.weight, mlp.fc1.bias), _Product(mlp.fc2.weight, mlp.fc2.bias, block.ls2.gamma)
    block.attn, block.mlp = _Attention(block.attn, block.ls1.gamma), _TokensApart(mlp, prefix)
    block.ls1 = block.ls2 = nn.Identity()


def rearrange_siglip(blocks: Any) -> None:
    """Change SigLIP's blocks, though not what they compute."""
    for block in blocks:
        mlp, block.attn = block.mlp, _Attention(block.attn)
        mlp.fc1, mlp.fc2 = _Product(mlp.fc1.weight, mlp.fc1.bias), _ScaledByToken(mlp.fc2.weight, mlp.fc2.bias)


def int8_graphs(encoder: Encoder, recipe: Recipe) -> dict[str, bytes]:
    """Give the graphs from one photo's pixels to its vector, places and patches that the recipe wants."""
    settings = recipe.encoder
    is_possible = _POSSIBLE.match(settings.backbone) and settings.patches_kept and not recipe.fine_tune
    if settings.precision == "int8" and not is_possible:
        raise InputError("precision=int8 is for a frozen DINOv2-S, -B or -L with patches_kept above 0. Choose another.")
    is_measured = settings.backbone in _MEASURED
    if not is_possible or not (settings.precision == "int8" or (settings.precision == "auto" and is_measured)):
        return {}
    can_merge = is_measured and encoder.grid_side >= _LEAST_SIDE_TO_MERGE and not settings.patch_layers
    graphs, fingerprint = {}, encoder.fingerprint()
    for part in [INT8_ENCODER, INT8_MERGING] if can_merge else [INT8_ENCODER]:
        key = digest(fingerprint, part, _GRAPH_VERSION)
        if entry := _CACHE.get(key):
            graphs[part] = entry["graph"].tobytes()
        else:
            graphs[part] = _quantise(deepcopy(encoder).cpu(), merging=part == INT8_MERGING)
            _CACHE.put(key, {"graph": np.frombuffer(graphs[part], dtype=np.uint8)})
    return graphs


def _quantise(encoder: Encoder, *, merging: bool) -> bytes:
    backbone = encoder.backbone
    for block in backbone.blocks:
        _rearrange(block, backbone.num_prefix_tokens)
    if merging:
        backbone.blocks = _MergingBlocks(backbone.blocks, backbone.num_prefix_tokens)
    return quantised(fp32_encoder(encoder))


def quantised(graph: Any) -> bytes:
    from onnxruntime.quantization import quantize_dynamic  # Slow to import.

    del graph.graph.value_info[:]  # The quantiser infers shapes anew, and trips over the exporter's.
    quiet = logging.NullHandler()  # With no handler, its advice to the root logger would install one on stderr.
    logging.root.addHandler(quiet)
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "int8.onnx"
            # A CPU with AVX2 alone adds pairs of products in 16 bits. With all 8 bits of the weights those sums
            # saturate, and the vectors are noise.
            quantize_dynamic(graph, path, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
            return path.read_bytes()
    finally:
        logging.root.removeHandler(quiet)
