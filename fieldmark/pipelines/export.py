"""`export`: a model as one ONNX file."""

from pathlib import Path

from fieldmark.data.files import PathLike, check_output, replacing
from fieldmark.pipelines.query import load
from fieldmark.vision.onnx_export import to_onnx


def export(model: PathLike, *, out: PathLike) -> Path:
    """Write the fp32 model, with its classes and its preprocessing in the file's metadata."""
    path = check_output(out, ".onnx")
    content = to_onnx(load(model, device="cpu").model)
    with replacing(path) as file:
        file.write(content)
    return path
