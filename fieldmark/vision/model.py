"""A trained model: the encoder, the head and the class embeddings."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from fieldmark.data.cache import Arrays
from fieldmark.data.embeddings import Embeddings
from fieldmark.data.model_folder import FORMAT, Manifest, write_model
from fieldmark.vision.encoder import Encoder, EncoderSpec
from fieldmark.vision.hardware import pick_precision
from fieldmark.vision.head import Head, HeadSpec


@dataclass
class Model:
    encoder: Encoder
    head: Head
    embeddings: Embeddings  # Its classes are the model's, in the order of the head's outputs.
    fitted_photos: set[str]  # The SHA-256 of every photo that the head has learned from.
    record: dict[str, Any]
    exemplars: np.ndarray | None = None  # (filters, few, side, side, 3): the training patches that each likes most.

    @property
    def classes(self) -> list[str]:
        return self.embeddings.classes

    @property
    def precision(self) -> torch.dtype:
        return pick_precision(self.encoder.mean.device, self.record["recipe"]["precision"])

    def photo_counts(self) -> dict[str, int]:
        return dict(zip(self.classes, map(round, self.head.prototypes.counts.tolist()), strict=True))

    def save(self, folder: Path) -> None:
        digests = np.frombuffer(bytes.fromhex("".join(sorted(self.fitted_photos))), dtype=np.uint8).reshape(-1, 32)
        parts = {
            "encoder": FORMAT.to_bytes(_arrays(self.encoder), {}),
            "head": FORMAT.to_bytes(_arrays(self.head) | {"fitted_photos": digests}, {}),
            "embeddings": self.embeddings.to_bytes(),
        }
        if self.exemplars is not None:
            parts["patches"] = FORMAT.to_bytes({"exemplars": self.exemplars}, {})
        specs = {"encoder": asdict(self.encoder.spec), "head": asdict(self.head.spec)}
        write_model(folder, parts, {"classes": self.classes, **specs, "record": self.record})

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "Model":
        manifest = Manifest.read(folder)
        with FORMAT.explaining_damage(folder):
            encoder = Encoder(EncoderSpec(**_with_tuples(manifest.content["encoder"])))
            head = Head(HeadSpec(**_with_tuples(manifest.content["head"]))).requires_grad_(False)
            with FORMAT.reading(manifest.file("encoder")) as (arrays, _):
                _restore(encoder, arrays)
            with FORMAT.reading(manifest.file("head")) as (arrays, _):
                fitted = {row.tobytes().hex() for row in arrays.pop("fitted_photos")}
                _restore(head, arrays)
            embeddings = Embeddings.load(manifest.file("embeddings"))
            model = cls(encoder.to(device), head.to(device), embeddings, fitted, manifest.content["record"])
            if "patches" in manifest.content["files"]:
                with FORMAT.reading(manifest.file("patches")) as (arrays, _):
                    model.exemplars = arrays["exemplars"]
            return model


def _arrays(module: nn.Module) -> Arrays:
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


def _restore(module: nn.Module, arrays: Arrays) -> None:
    module.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
