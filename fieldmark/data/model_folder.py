"""A model's folder.

`model.json` names the other files by their content, and is replaced last. So an interrupted save leaves the
earlier model whole, and saving never touches a file that is not the model's.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import (
    PathLike,
    check_writable,
    existing,
    is_clutter,
    replacing,
)
from fieldmark.data.base.tensor_file import FileFormat
from fieldmark.data.classes.embeddings import Embeddings

FORMAT = FileFormat("fieldmark-model", version=2, made_by="train")
MANIFEST = "model.json"
_LOCK = ".lock"
INT8_ENCODER, INT8_SMALL, INT8_HEAD = "int8-encoder", "int8-small", "int8-head"
IMAGE_TOWER = "image-tower"
TRAINING = "training"  # The folder, within a fine-tuned model's, of its checkpoints and its log.
_PART = re.compile(
    r"(encoder|head|embeddings|patches)-[0-9a-f]{12}\.safetensors"
    r"|(int8-(encoder|small|merging|head)|image-tower)-[0-9a-f]{12}\.onnx"  # Earlier models may hold `merging`.
)
_OF_TRAINING = re.compile(r"(last|best)\.safetensors|events\.out\.tfevents\..*")


@dataclass(frozen=True)
class Manifest:
    folder: Path
    content: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        if not (existing(folder) / MANIFEST).is_file():
            if _is_run(folder / TRAINING):
                raise InputError(f"{folder}: is still training, or was stopped. Run `train` again with --resume.")
            raise InputError(f"{folder}: is not a model. Pass the folder that `fieldmark train` wrote as --out.")
        with FORMAT.explaining_damage(folder):
            content = json.loads((folder / MANIFEST).read_bytes())
            FORMAT.check(content, folder)
        return cls(folder, content)

    def members(self) -> list["Manifest"]:
        """Give an ensemble's models, or else this one alone."""
        with FORMAT.explaining_damage(self.folder):
            return [Manifest(self.folder, {**content}) for content in self.content.get("members") or [self.content]]

    @property
    def parts(self) -> list[str]:
        with FORMAT.explaining_damage(self.folder):
            return list(self.content["files"])

    def has(self, part: str) -> bool:
        return part in self.parts

    def read_part(self, part: str) -> bytes:
        content = self.file(part).read_bytes()
        with FORMAT.explaining_damage(self.folder):
            if _file_name(part, content) != self.file(part).name:
                raise ValueError(f"the checksum of {self.file(part).name} is wrong")
        return content

    def image_tower(self) -> bytes | None:
        return self.read_part(IMAGE_TOWER) if self.has(IMAGE_TOWER) else None

    def file(self, part: str) -> Path:
        with FORMAT.explaining_damage(self.folder):
            name = self.content["files"][part]
            if not _PART.fullmatch(name) or not (self.folder / name).is_file():
                raise ValueError(f"the file {name} is missing")
        return self.folder / name


def load_embeddings(source: PathLike) -> Embeddings:
    """Read an embeddings file, or those that a model holds."""
    path = existing(source)
    return Embeddings.load(Manifest.read(path).members()[0].file("embeddings") if path.is_dir() else path)


def check_model_output(folder: Path) -> None:
    """Refuse to write anywhere but to a new folder, an empty one or an earlier model."""
    check_writable(folder / MANIFEST)
    if (folder / MANIFEST).is_file() and FORMAT.claims(folder / MANIFEST):
        return
    own = (is_clutter(f.name) or _PART.fullmatch(f.name) or (f.name == TRAINING and _is_run(f)) for f in _files(folder))
    if not all(own):
        raise InputError(f"{folder}: exists and is not a fieldmark model. Choose a new or empty folder as --out.")


def _files(folder: Path) -> list[Path]:
    return list(folder.iterdir()) if folder.exists() else []


def _is_run(folder: Path) -> bool:
    return folder.is_dir() and all(is_clutter(f.name) or _OF_TRAINING.fullmatch(f.name) for f in folder.iterdir())


def _file_name(part: str, content: bytes) -> str:
    suffix = "onnx" if part.startswith("int8-") or part == IMAGE_TOWER else "safetensors"
    return f"{part}-{hashlib.sha256(content).hexdigest()[:12]}.{suffix}"


def write_model(folder: Path, parts: Mapping[str, bytes], content: Mapping[str, Any]) -> None:
    files = {part: _file_name(part, data) for part, data in parts.items()}
    _write(folder, ((files[part], data) for part, data in parts.items()), {"files": files, **content})


def write_ensemble(folder: Path, members: Sequence[Manifest]) -> None:
    files = ((each.file(part).name, each.read_part(part)) for each in members for part in each.parts)
    _write(folder, files, {"members": [each.content for each in members]})


def _write(folder: Path, files: Iterable[tuple[str, bytes]], content: Mapping[str, Any]) -> None:
    from filelock import FileLock  # Slow to import, and a query writes nothing.

    check_model_output(folder)
    manifest = json.dumps({**FORMAT.stamp, **content}, indent=1).encode()
    folder.mkdir(parents=True, exist_ok=True)
    # Without the lock, each of two runs would clear away the other's files as an earlier model's.
    with FileLock(folder / _LOCK):
        earlier, written = {path.name for path in folder.iterdir()}, set()
        try:
            for name, data in chain(files, [(MANIFEST, manifest)]):
                with replacing(folder / name) as file:
                    file.write(data)
                written.add(name)
        except OSError:
            _clear(folder, keep=earlier)
            raise
        _clear(folder, keep=written)


def _clear(folder: Path, *, keep: set[str]) -> None:
    for path in folder.iterdir():
        is_abandoned = path.suffix == ".partial" and _PART.match(path.name, 1)
        if is_abandoned or (_PART.fullmatch(path.name) and path.name not in keep):
            path.unlink()
