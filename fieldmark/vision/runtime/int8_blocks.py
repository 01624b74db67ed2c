"""A vision transformer's blocks as int8 ONNX nodes.

They are written out directly, because tracing and then quantising them takes longer than the rest of a small `train`.
"""

from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)

_DOMAIN = "fieldmark"
# A CPU with AVX2 alone adds pairs of products in 16 bits. With all 8 bits of the weights those sums saturate, and the
# vectors are noise.
_LARGEST_WEIGHT = 64


class _Placeholder(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(f"{_DOMAIN}::Block", [tokens], dtype=tokens.dtype, shape=tokens.shape)


def without_blocks(network: Network, blocks: Sequence[Any]) -> Network:
    """Copy a network for tracing, with a placeholder for each of its blocks."""
    return deepcopy(network, {id(block): _Placeholder() for block in blocks})


def with_int8_blocks(traced: Any, blocks: Sequence[Any], *, prefix: int) -> bytes:
    """Put timm's blocks in the places of a traced model's placeholders.

    Args:
        prefix: the tokens before the patches, which are the class token and the registers.
    """
    nodes, writer, remaining = list(traced.graph.node), _Writer(traced.graph), iter(blocks)
    del traced.graph.node[:]
    for node in nodes:
        if node.domain == _DOMAIN:
            node = helper.make_node("Identity", [writer.block(next(remaining), node.input[0], prefix)], node.output)
        traced.graph.node.append(node)
    traced.opset_import.remove(next(each for each in traced.opset_import if each.domain == _DOMAIN))
    return traced.SerializeToString()


class _Writer:
    """Appends nodes and their constants to a graph. Values go by their names."""

    def __init__(self, graph: Any) -> None:
        self._graph = graph

    def block(self, block: Any, tokens: str, prefix: int) -> str:
        attended = self._attention(block, self._norm(block.norm1, tokens))
        (tokens,) = self._add("Add", tokens, attended)
        return self._add("Add", tokens, self._mlp(block, self._norm(block.norm2, tokens), prefix))[0]

    def _attention(self, block: Any, tokens: str) -> str:
        qkv, heads, quantised = block.attn.qkv, block.attn.num_heads, self._quantised(tokens)
        parts = zip(qkv.weight.chunk(3), qkv.bias.chunk(3), strict=True)
        inputs = [self._add("Add", self._product(quantised, self._matrix(weight)), bias)[0] for weight, bias in parts]
        (mixed,) = self._add("Attention", *inputs, q_num_heads=heads, kv_num_heads=heads)
        return self._linear(mixed, self._layer(block.attn.proj, block.ls1))

    def _mlp(self, block: Any, tokens: str, prefix: int) -> str:
        """A few tokens' activations reach 30 times the others', and one int8 scale would round most to nothing."""
        first, second = self._layer(block.mlp.fc1), self._layer(block.mlp.fc2, block.ls2)

        def hidden(part: str) -> str:
            return self._add("Gelu", self._linear(part, first), approximate=block.mlp.act.approximate)[0]

        if prefix:  # Those are the registers, so each kind of token is run in turn.
            edges = pairwise(sorted({0, 1, prefix, np.iinfo(np.int64).max}))
            parts = (self._add("Slice", tokens, *np.array([[start], [end], [1]]))[0] for start, end in edges)
            return self._add("Concat", *(self._linear(hidden(part), second) for part in parts), axis=1)[0]
        # They can be any patches, so every token is scaled by itself. A GELU's output is never below −0.17.
        inner, (matrix, bias) = hidden(tokens), second
        (scales,) = self._add("Max", self._add("ReduceMax", inner, np.array([-1]))[0], np.array(0.2, np.float32))
        product = self._product(self._quantised(self._add("Div", inner, scales)[0]), matrix)
        return self._add("Add", self._add("Mul", product, scales)[0], bias)[0]

    def _norm(self, norm: nn.LayerNorm, tokens: str) -> str:
        return self._add("LayerNormalization", tokens, norm.weight, norm.bias, epsilon=norm.eps)[0]

    def _layer(self, linear: nn.Linear, layer_scale: nn.Module | None = None) -> tuple[list[str], str]:
        """Store a layer's matrix and its bias, with the layer scale that follows it folded in."""
        factors = getattr(layer_scale, "gamma", torch.ones(1))
        return self._matrix(linear.weight * factors[:, None]), self._constant(linear.bias * factors)

    def _linear(self, inputs: str, layer: tuple[list[str], str]) -> str:
        return self._add("Add", self._product(self._quantised(inputs), layer[0]), layer[1])[0]

    def _matrix(self, weight: Tensor) -> list[str]:
        """Store whole numbers, with a scale and a zero for each output."""
        steps = (weight.abs().amax(dim=1) / _LARGEST_WEIGHT).clamp_min(torch.finfo(weight.dtype).tiny)
        whole = (weight.T / steps).round().to(torch.int8)
        return [*map(self._constant, (whole, steps, torch.zeros_like(whole[0])))]

    def _quantised(self, inputs: str) -> list[str]:
        return self._add("DynamicQuantizeLinear", inputs, outputs=3)

    def _product(self, quantised: Sequence[str], matrix: Sequence[str]) -> str:
        """ONNX Runtime fuses just this pattern into one kernel."""
        (numbers, weights), steps, zeros = zip(quantised, matrix, strict=True)
        (sums,) = self._add("Cast", self._add("MatMulInteger", numbers, weights, *zeros)[0], to=TensorProto.FLOAT)
        return self._add("Mul", sums, self._add("Mul", *steps)[0])[0]

    def _add(self, operator: str, *inputs: str | Tensor | np.ndarray, outputs: int = 1, **attributes: Any) -> list[str]:
        names = [f"blocks/{len(self._graph.node)}:{number}" for number in range(outputs)]
        given = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self._graph.node.append(helper.make_node(operator, given, names, **attributes))
        return names

    def _constant(self, values: Tensor | np.ndarray) -> str:
        name = f"blocks/constant {len(self._graph.initializer)}"
        array = values.detach().cpu().numpy() if isinstance(values, Tensor) else values
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name
