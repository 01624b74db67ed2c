"""`export`: a model as one ONNX file."""

from pathlib import Path

from fieldmark.data.base.files import PathLike, check_output, replacing
from fieldmark.pipelines.query import load
from fieldmark.vision.runtime.onnx_export import whole_model


def export(model: PathLike, *, out: PathLike) -> Path:
    """Write the fp32 model, with its classes and its preprocessing in the file's metadata."""
    path = check_output(out, ".onnx")
    trained = load(model, device="cpu").model
    content = whole_model(trained.encoder, trained.head, trained.classes)
    with replacing(path) as file:
        file.write(content)
    return path
