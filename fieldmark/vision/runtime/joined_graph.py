"""A model's graphs, which each take one photo, joined into one that takes a batch and climbs the ladder."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from onnx import compose, helper, numpy_helper
from torch import Tensor

from fieldmark.data.model_folder import INT8_SMALL
from fieldmark.vision.encoder.encoder import Encoded
from fieldmark.vision.ladder import FULL, IMAGE_TEXT, SMALL
from fieldmark.vision.model import Model
from fieldmark.vision.runtime.onnx_export import INT8_OPSET, OUTPUTS, fp32_encoder, head_outputs, trace_head
from fieldmark.vision.sureness import wariness

_PHOTO = "photo"


def photo_by_photo(model: Model) -> Any:
    """Give what `fp32_model` does, but one photo at a time, so that in int8 each has its own scales."""
    runtime, head = model.runtime, model.head
    limits = {rung.name: rung.least_lead for rung in model.rungs}
    given = {SMALL: runtime.int8_graphs[INT8_SMALL]} if SMALL in limits else {}
    if head.spec.classifier_classes:
        given[FULL] = runtime.int8_graph() or fp32_encoder(model.encoder).SerializeToString()
    if runtime.image_tower:
        given[IMAGE_TEXT] = runtime.image_tower
    passes = {name: compose.add_prefix(onnx.load_from_string(graph), f"{name}/") for name, graph in given.items()}

    def answer(encoded: Encoded) -> Sequence[Tensor]:
        found = head_outputs(head, encoded, also_plain=bool(model.rungs))
        likeliest, familiarity = found[-2].amax(dim=1), found[-1]
        lead = torch.where(familiarity < 0, -torch.inf, likeliest.exp().logit() - wariness(familiarity))
        return *(each if number % 2 else each.exp() for number, each in enumerate(found)), lead

    traced = trace_head(head, model.encoder, answer, opset_version=INT8_OPSET)
    body = _Ladder(passes, limits, traced, head.spec.image_text_width).climb(list(passes), [], [])
    first = next(iter(passes.values()))
    body.input.append(first.graph.input[0])
    body.input[0].name = _PHOTO
    nodes = [
        helper.make_node("Constant", [], ["axis"], value_ints=[1]),
        helper.make_node("Unsqueeze", ["pixels", "axis"], ["photos"]),
        helper.make_node("Scan", ["photos"], [f"each {name}" for name in OUTPUTS], body=body, num_scan_inputs=1),
        *(helper.make_node("Squeeze", [f"each {name}", "axis"], [name]) for name in OUTPUTS),
    ]
    graph = helper.make_graph(nodes, "fieldmark", _renamed(body.input, ["pixels"]), _renamed(body.output, OUTPUTS))
    return helper.make_model(graph, opset_imports=first.opset_import, ir_version=first.ir_version)


@dataclass(frozen=True)
class _Ladder:
    passes: Mapping[str, Any]
    limits: Mapping[str, float]
    head: Any  # Its outputs begin with the last pass's two, and end with a rung's two and their lead.
    image_text_width: int

    def climb(self, names: Sequence[str], vectors: list[str], patches: list[str]) -> Any:
        """Give the graph of these passes. `vectors` and `patches` name the encoder's outputs so far."""
        name, *later = names
        graph, image_text = helper.make_graph([], name, [], []), []
        found = _include(graph, self.passes[name].graph, [_PHOTO])
        if name == IMAGE_TEXT:
            image_text = found
        else:
            vectors, patches = found[:1], found[2:]
        if later and name not in self.limits:
            rest = self.climb(later, vectors, patches)
            _include(graph, rest, [])
            graph.output.extend(rest.output)
            return graph
        if later and self.image_text_width:
            image_text = [_constant(graph, f"{name}: no image-text", np.zeros((1, self.image_text_width)))]
        head = compose.add_prefix(self.head, f"{name}: head/").graph
        lead = _include(graph, head, [*vectors, *image_text, *patches])[-1]
        if not later:
            graph.output.extend(head.output[:2])
            return graph
        settled = helper.make_graph([], f"{name}: settled", [], _renamed(head.output[:2], _named(f"{name}: its")))
        settled.node.extend(map(_copy, (each.name for each in head.output[-3:-1]), _named(f"{name}: its")))
        limit, outputs = _constant(graph, f"{name}: limit", np.array(self.limits[name])), _named(f"{name}: final")
        branches = {"then_branch": settled, "else_branch": self.climb(later, vectors, patches)}
        graph.node.append(helper.make_node("GreaterOrEqual", [lead, limit], [f"{name}: is sure"]))
        graph.node.append(helper.make_node("If", [f"{name}: is sure"], outputs, **branches))
        graph.output.extend(_renamed(head.output[:2], outputs))
        return graph


def _include(graph: Any, part: Any, inputs: Sequence[str]) -> list[str]:
    """Append a graph to another, fed by as many of these values as it takes, and name its outputs."""
    graph.node.extend([*map(_copy, inputs, (each.name for each in part.input)), *part.node])
    graph.initializer.extend(part.initializer)
    return [each.name for each in part.output]


def _copy(source: str, target: str) -> Any:
    return helper.make_node("Identity", [source], [target])


def _constant(graph: Any, name: str, values: np.ndarray) -> str:
    graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    return name


def _named(prefix: str) -> list[str]:
    return [f"{prefix} {name}" for name in OUTPUTS]


def _renamed(values: Sequence[Any], names: Sequence[str]) -> list[Any]:
    copies = deepcopy(list(values))
    for value, name in zip(copies, names, strict=True):
        value.name = name
    return copies
