"""A trained model: the encoder, the head and the class embeddings."""

from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import nn

from fieldmark.data.base.cache import Arrays
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.model_folder import FORMAT, IMAGE_TOWER, INT8_ENCODER, INT8_HEAD, INT8_SMALL, Manifest, write_model
from fieldmark.vision import migration
from fieldmark.vision.encoder.encoder import Encoded, Encoder
from fieldmark.vision.encoder.outputs import Extractor, Scores
from fieldmark.vision.head.head import Head
from fieldmark.vision.head.stream_scores import StreamScores
from fieldmark.vision.ladder import SMALL, Passes, Rung
from fieldmark.vision.record import ModelRecord, TrainingRecord
from fieldmark.vision.runtime.encoder_runtime import EncoderRuntime
from fieldmark.vision.runtime.onnx_export import head_alone

POOLED = -2


@dataclass
class Model:
    runtime: EncoderRuntime
    head: Head
    embeddings: Embeddings  # Its classes are the model's, in the order of the head's outputs.
    fitted_photos: dict[str, int]  # The SHA-256 of every photo that it learned from, with its class, POOLED or else −1.
    training: TrainingRecord
    exemplars: np.ndarray | None = None  # (filters, few, side, side, 3): the training patches that each likes most.
    ladder: list[Rung] = field(default_factory=list)

    @property
    def classes(self) -> list[str]:
        return self.embeddings.classes

    @property
    def encoder(self) -> Encoder:
        return self.runtime.encoder

    def photo_counts(self) -> dict[str, int]:
        """Count each class's labelled photos."""
        counts = zip(self.classes, self.head.prototypes.counts.tolist(), strict=True)
        return {name: round(count - self.training.pooled.get(name, 0)) for name, count in counts}

    def labelled_photos(self) -> dict[str, int]:
        return {digest: number for digest, number in self.fitted_photos.items() if number != POOLED}

    def score(self, encoded: Encoded) -> tuple[Scores, StreamScores]:
        """Give a batch's answers, and what each stream said of it."""
        streams = self.head.stream_scores(encoded)
        return Scores(*(part.cpu().numpy() for part in self.head.decide(streams))), streams

    @property
    def rungs(self) -> list[Rung]:
        """The ladder, where it is used. In torch, photos go in batches, and every one takes the last pass."""
        return self.ladder if self.runtime.int8_graph() else []

    @cached_property
    def extractor(self) -> Extractor:
        return self.runtime.extractor()

    @cached_property
    def small_extractor(self) -> Extractor | None:
        return self.runtime.small_extractor() if any(rung.name == SMALL for rung in self.rungs) else None

    def passes(self, last: Scores, encoded: Encoded, small: Encoded | None) -> Passes:
        """Set each rung's scores for a batch before those of the last pass."""
        seen = (small if rung.name == SMALL else encoded._replace(image_text=None) for rung in self.rungs)
        return Passes(self.rungs, [*(self.score(each)[0] for each in seen if each), last])

    def save(self, folder: Path) -> None:
        digests = sorted(self.fitted_photos)
        fitted: Arrays = {
            "fitted_photos": np.frombuffer(bytes.fromhex("".join(digests)), dtype=np.uint8).reshape(-1, 32),
            "fitted_classes": np.array([self.fitted_photos[digest] for digest in digests], dtype=np.int32),
        }
        parts = {
            "encoder": FORMAT.to_bytes(arrays_of(self.encoder), {}),
            "head": FORMAT.to_bytes(arrays_of(self.head) | fitted, {}),
            "embeddings": self.embeddings.to_bytes(),
        }
        if self.exemplars is not None:
            parts["patches"] = FORMAT.to_bytes({"exemplars": self.exemplars}, {})
        if self.runtime.image_tower:
            parts[IMAGE_TOWER] = self.runtime.image_tower
        if self.runtime.int8_graphs:
            parts[INT8_HEAD] = head_alone(deepcopy(self.head).cpu(), self.encoder, also_plain=bool(self.ladder))
            parts |= self.runtime.int8_graphs
            if not any(rung.name == SMALL for rung in self.ladder):
                parts.pop(INT8_SMALL, None)
        counts, log_prior = list(self.photo_counts().values()), self.head.fusion.log_prior.tolist()
        record = ModelRecord(
            self.classes, counts, log_prior, self.encoder.spec, self.head.spec, self.training, self.ladder
        )
        write_model(folder, parts, record.to_json())

    @classmethod
    def load(cls, manifest: Manifest, record: ModelRecord, device: torch.device | str, precision: str) -> "Model":
        with FORMAT.explaining_damage(manifest.folder), torch.random.fork_rng(devices=[]):
            encoder, embeddings = Encoder(record.encoder), Embeddings.load(manifest.file("embeddings"))
            with FORMAT.reading(manifest.file("encoder")) as (arrays, _):
                restore(encoder, arrays)
            with FORMAT.reading(manifest.file("head")) as (arrays, _):
                digests = [row.tobytes().hex() for row in arrays.pop("fitted_photos")]
                labels = arrays.pop("fitted_classes", np.full(len(digests), -1)).tolist()
                if (record.head.classes, record.head.width) != arrays["prototypes.means"].shape:
                    raise ValueError("its head is not of the stated size")
                head = Head(record.head).requires_grad_(False)
                if migration.is_version_1(manifest.content):
                    embeddings = embeddings.centred_on(migration.space_origins(arrays, list(record.head.spaces)))
                    arrays = migration.upgraded_head(arrays, arrays_of(head))
                restore(head, arrays)
            graphs = {part: manifest.read_part(part) for part in (INT8_ENCODER, INT8_SMALL) if manifest.has(part)}
            exemplars = None
            if manifest.has("patches"):
                with FORMAT.reading(manifest.file("patches")) as (arrays, _):
                    exemplars = arrays["exemplars"]
        # Outside that block, because a GPU's errors say nothing of the files.
        tower, tuned_blocks = manifest.image_tower(), record.training.recipe.tuned_blocks
        runtime = EncoderRuntime(encoder.to(device), precision, graphs, image_tower=tower, tuned_blocks=tuned_blocks)
        fitted = dict(zip(digests, labels, strict=True))
        return cls(runtime, head.to(device), embeddings, fitted, record.training, exemplars, record.ladder)


def arrays_of(module: nn.Module) -> Arrays:
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


def restore(module: nn.Module, arrays: Arrays) -> None:
    module.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
