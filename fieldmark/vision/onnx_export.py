"""The whole model as an ONNX graph, generated from the torch modules."""

import json
import logging
import warnings

import torch
from torch import Tensor, nn

from fieldmark.vision.model import Model


class _Whole(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.encoder, self.head = model.encoder, model.head

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        log_probabilities, familiarity = self.head(self.encoder(pixels.float()).encoded())
        return log_probabilities.exp(), familiarity


def to_onnx(model: Model) -> bytes:
    size = model.encoder.spec.image_size
    # The exporter remarks on its own internals, which the user can do nothing about.
    for name in ("torch.onnx", "onnx_ir", "onnxscript"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Whole(model).eval(),
            (torch.zeros(2, size, size, 3, dtype=torch.uint8),),
            input_names=["pixels"],
            output_names=["probabilities", "familiarity"],
            dynamic_shapes=({0: "batch"},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths in them.
    preprocessing = {
        "size": size,
        "layout": "uint8, (batch, size, size, 3), RGB",
        "resize": "the whole frame, upright by its EXIF tag, bicubic, to size x size with no crop",
        "normalisation": "inside the graph",
    }
    program.model.metadata_props.update(classes=json.dumps(model.classes), preprocessing=json.dumps(preprocessing))
    return program.model_proto.SerializeToString()
