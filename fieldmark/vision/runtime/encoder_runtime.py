"""An encoder, with the ways in which it can be run."""

from dataclasses import dataclass, field, replace

from fieldmark.data.base.cache import cache_folder
from fieldmark.data.model_folder import INT8_ENCODER, INT8_SMALL
from fieldmark.vision.encoder.encoder import Encoder
from fieldmark.vision.encoder.outputs import Extractor
from fieldmark.vision.hardware import pick_precision
from fieldmark.vision.runtime.choice import runs_in_int8
from fieldmark.vision.runtime.int8_runner import ImageTower, Int8Extractor
from fieldmark.vision.runtime.torch_runner import TorchExtractor


@dataclass(frozen=True)
class EncoderRuntime:
    encoder: Encoder
    precision: str  # The setting.
    int8_graphs: dict[str, bytes] = field(default_factory=dict)  # By the name of their part in a model's folder.
    is_answering: bool = True  # Otherwise its features are to be fitted on.
    image_tower: bytes | None = None  # The image-text model's graph.
    tuned_blocks: int = 0  # If only its last blocks are trained.

    def for_fitting(self) -> "EncoderRuntime":
        """Fitting takes batches of any size."""
        return replace(self, is_answering=False)

    def int8_graph(self) -> bytes | None:
        """Give the graph that it runs, or None if it runs in torch."""
        in_int8 = runs_in_int8(self.precision, self.int8_graphs, on_cpu=self.encoder.device.type == "cpu")
        return self.int8_graphs[INT8_ENCODER] if in_int8 else None

    def tower(self) -> ImageTower | None:
        return ImageTower(self.image_tower, folder=cache_folder() / "encoders") if self.image_tower else None

    def without_tower(self) -> "EncoderRuntime":
        return replace(self, image_tower=None)

    def in_torch(self) -> TorchExtractor:
        precision = pick_precision(self.encoder.device, self.precision)
        return TorchExtractor(self.encoder, precision, self.is_answering, self.tower())

    def small_extractor(self) -> Extractor:
        """Give what runs a ladder's first rung."""
        return Int8Extractor(self.int8_graphs[INT8_SMALL], folder=cache_folder() / "encoders")

    def extractor(self) -> Extractor:
        graph = self.int8_graph()
        return (
            Int8Extractor(graph, folder=cache_folder() / "encoders", tower=self.tower()) if graph else self.in_torch()
        )
