"""A model's folder.

`model.json` names the other files by their content, and is replaced last. So an interrupted save leaves the
earlier model whole, and saving never touches a file that is not the model's.
"""

import hashlib
import json
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fieldmark.data.embeddings import Embeddings
from fieldmark.data.errors import InputError
from fieldmark.data.files import PathLike, check_writable, existing, is_clutter, partial_name, replacing
from fieldmark.data.tensor_file import FileFormat

FORMAT = FileFormat("fieldmark-model", version=1, made_by="train")
MANIFEST = "model.json"
_PART = re.compile(r"(encoder|head|embeddings|patches)-[0-9a-f]{12}\.safetensors")


@dataclass(frozen=True)
class Manifest:
    folder: Path
    content: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        if not (existing(folder) / MANIFEST).is_file():
            raise InputError(f"{folder}: is not a model. Pass the folder that `fieldmark train` wrote as --out.")
        with FORMAT.explaining_damage(folder):
            content = json.loads((folder / MANIFEST).read_bytes())
            FORMAT.check(content, folder)
        return cls(folder, content)

    def file(self, part: str) -> Path:
        with FORMAT.explaining_damage(self.folder):
            name = self.content["files"][part]
            if not _PART.fullmatch(name) or not (self.folder / name).is_file():
                raise ValueError(f"the file {name} is missing")
        return self.folder / name


def load_embeddings(source: PathLike) -> Embeddings:
    """Read an embeddings file, or those that a model holds."""
    path = existing(source)
    return Embeddings.load(Manifest.read(path).file("embeddings") if path.is_dir() else path)


def check_model_output(folder: Path) -> None:
    """Refuse to write anywhere but to a new folder, an empty one or an earlier model."""
    check_writable(folder / MANIFEST)
    if (folder / MANIFEST).is_file() and FORMAT.claims(folder / MANIFEST):
        return
    if folder.exists() and not all(is_clutter(f.name) or _PART.fullmatch(f.name) for f in folder.iterdir()):
        raise InputError(f"{folder}: exists and is not a fieldmark model. Choose a new or empty folder as --out.")


def write_model(folder: Path, parts: Mapping[str, bytes], content: Mapping[str, Any]) -> None:
    check_model_output(folder)
    files = {part: f"{part}-{hashlib.sha256(data).hexdigest()[:12]}.safetensors" for part, data in parts.items()}
    manifest = json.dumps({**FORMAT.stamp, "files": files, **content}, indent=1).encode()
    target = folder if folder.exists() else partial_name(folder)
    try:
        for name, data in [*((files[part], data) for part, data in parts.items()), (MANIFEST, manifest)]:
            with replacing(target / name) as file:
                file.write(data)
        if target != folder:
            target.rename(folder)
    finally:
        if target != folder:
            shutil.rmtree(target, ignore_errors=True)
    for path in folder.iterdir():
        is_abandoned = path.suffix == ".partial" and _PART.match(path.name, 1)
        if is_abandoned or (_PART.fullmatch(path.name) and path.name not in files.values()):
            path.unlink()
