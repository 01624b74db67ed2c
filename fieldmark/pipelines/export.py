"""`export`: a model as one ONNX file."""

from pathlib import Path

from fieldmark.data.base.files import PathLike, check_output, replacing
from fieldmark.pipelines.shared.classifier import load
from fieldmark.pipelines.shared.settings import QuerySettings
from fieldmark.vision.runtime.joined_graph import photo_by_photo
from fieldmark.vision.runtime.onnx_export import fp32_model, labelled


def export(model: PathLike, *, out: PathLike, settings: QuerySettings | None = None) -> Path:
    """Write the model as `query` runs it on this CPU, with its classes and its preprocessing in the file's metadata.

    That is in int8 where the model has such a graph. Otherwise, or with the setting `precision=fp32`, it is in fp32.
    """
    path = check_output(out, ".onnx")
    trained = load(model, device="cpu", settings=settings).model
    is_in_parts = trained.runtime.image_tower or trained.runtime.int8_graph()
    graph = photo_by_photo(trained) if is_in_parts else fp32_model(trained.encoder, trained.head)
    with replacing(path) as file:
        file.write(labelled(graph, trained.classes, trained.encoder.spec.image_size))
    return path
