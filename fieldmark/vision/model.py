"""A trained model: the encoder, the head and the class embeddings."""

from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from fieldmark.data.base.cache import Arrays, cache_folder
from fieldmark.data.base.settings import override
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.model_folder import FORMAT, INT8_HEAD, INT8_MERGING, Manifest, write_model
from fieldmark.vision.encoder.encoder import Encoder, EncoderSpec
from fieldmark.vision.encoder.outputs import Extractor
from fieldmark.vision.hardware import pick_precision
from fieldmark.vision.head.head import Head, HeadSpec
from fieldmark.vision.recipe import Recipe
from fieldmark.vision.runtime.int8_runner import PART_OF_PRECISION, Int8Extractor, encoder_part
from fieldmark.vision.runtime.onnx_export import blank_pixels, head_alone
from fieldmark.vision.runtime.torch_runner import TorchExtractor


@dataclass(frozen=True)
class EncoderRuntime:
    """An encoder, with the ways in which it can be run."""

    encoder: Encoder
    precision: str  # The setting.
    int8_graphs: dict[str, bytes] = field(default_factory=dict)  # By the name of their part in a model's folder.

    def in_torch(self, *, steady: bool = False) -> TorchExtractor:
        return TorchExtractor(self.encoder, pick_precision(self.encoder.device, self.precision), steady)

    def extractor(self, *, steady: bool = False) -> Extractor:
        if part := encoder_part(self.precision, self.int8_graphs, on_cpu=self.encoder.device.type == "cpu"):
            return Int8Extractor(self.int8_graphs[part], folder=cache_folder() / "encoders")
        return self.in_torch(steady=steady)

    def without_merging(self) -> "EncoderRuntime":
        return replace(self, int8_graphs={part: g for part, g in self.int8_graphs.items() if part != INT8_MERGING})


@dataclass
class Model:
    runtime: EncoderRuntime
    head: Head
    embeddings: Embeddings  # Its classes are the model's, in the order of the head's outputs.
    fitted_photos: set[str]  # The SHA-256 of every photo that the head has learned from.
    record: dict[str, Any]
    exemplars: np.ndarray | None = None  # (filters, few, side, side, 3): the training patches that each likes most.

    @property
    def classes(self) -> list[str]:
        return self.embeddings.classes

    @property
    def encoder(self) -> Encoder:
        return self.runtime.encoder

    def photo_counts(self) -> dict[str, int]:
        return dict(zip(self.classes, map(round, self.head.prototypes.counts.tolist()), strict=True))

    def save(self, folder: Path) -> None:
        digests = np.frombuffer(bytes.fromhex("".join(sorted(self.fitted_photos))), dtype=np.uint8).reshape(-1, 32)
        parts = {
            "encoder": FORMAT.to_bytes(arrays_of(self.encoder), {}),
            "head": FORMAT.to_bytes(arrays_of(self.head) | {"fitted_photos": digests}, {}),
            "embeddings": self.embeddings.to_bytes(),
        }
        if self.exemplars is not None:
            parts["patches"] = FORMAT.to_bytes({"exemplars": self.exemplars}, {})
        if self.runtime.int8_graphs:
            sample = self.encoder(blank_pixels(self.encoder, 1).to(self.encoder.device))
            parts |= self.runtime.int8_graphs | {INT8_HEAD: head_alone(deepcopy(self.head).cpu(), sample)}
        content = {
            "classes": self.classes,
            "photo_counts": list(self.photo_counts().values()),
            "log_prior": self.head.fusion.log_prior.tolist(),
            "encoder": asdict(self.encoder.spec),
            "head": asdict(self.head.spec),
            "record": self.record,
        }
        write_model(folder, parts, content)

    @classmethod
    def load(cls, manifest: Manifest, device: torch.device, precision: str | None = None) -> "Model":
        """Open a model, to run in its recipe's precision unless another is named."""
        content = manifest.content
        with FORMAT.explaining_damage(manifest.folder), torch.random.fork_rng(devices=[]):
            # The sizes are checked before they cost any memory.
            override(Recipe(), {"image_size": content["encoder"]["image_size"]}, where=manifest.folder)
            encoder, spec = Encoder(EncoderSpec(**_with_tuples(content["encoder"]))), _with_tuples(content["head"])
            with FORMAT.reading(manifest.file("encoder")) as (arrays, _):
                restore(encoder, arrays)
            with FORMAT.reading(manifest.file("head")) as (arrays, _):
                fitted = {row.tobytes().hex() for row in arrays.pop("fitted_photos")}
                if (spec["classes"], spec["width"]) != arrays["prototypes.means"].shape:
                    raise ValueError("its head is not of the stated size")
                restore(head := Head(HeadSpec(**spec)).requires_grad_(False), arrays)
            graphs = {part: manifest.read_part(part) for part in PART_OF_PRECISION.values() if manifest.has(part)}
            runtime = EncoderRuntime(encoder.to(device), precision or content["record"]["recipe"]["precision"], graphs)
            model = cls(
                runtime, head.to(device), Embeddings.load(manifest.file("embeddings")), fitted, content["record"]
            )
            if manifest.has("patches"):
                with FORMAT.reading(manifest.file("patches")) as (arrays, _):
                    model.exemplars = arrays["exemplars"]
            return model


def arrays_of(module: nn.Module) -> Arrays:
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


def restore(module: nn.Module, arrays: Arrays) -> None:
    module.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
