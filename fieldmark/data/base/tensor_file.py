"""A versioned safetensors file with a JSON header and a checksum."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fieldmark.data.base.cache import Arrays
from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import existing

_HEADER_KEY = "fieldmark"


@dataclass(frozen=True)
class FileFormat:
    name: str
    version: int
    made_by: str

    @property
    def stamp(self) -> dict[str, Any]:
        return {"format": self.name, "version": self.version}

    def check(self, header: Mapping[str, Any], path: Path) -> None:
        if header["format"] != self.name:
            raise ValueError(f"its format is {header['format']}")
        if header["version"] > self.version:
            raise InputError(
                f"{path}: has format version {header['version']}, but this fieldmark reads up to "
                f"{self.version}. Upgrade fieldmark."
            )

    def claims(self, path: Path) -> bool:
        """Tell whether a file is empty or of this format, even if damaged, and so may be overwritten."""
        with path.open("rb") as file:
            start = file.read(200)
        return not start or self.name.encode() in start

    @contextmanager
    def explaining_damage(self, path: Path) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (SafetensorError, OSError, ValueError, LookupError, TypeError, RuntimeError) as error:
            raise InputError(
                f"{path}: is damaged, or was not made by `fieldmark {self.made_by}` ({error}). "
                "Copy it again, or make it anew."
            ) from error

    def to_bytes(self, arrays: Arrays, header: Mapping[str, Any]) -> bytes:
        arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        stamped = {**self.stamp, **header}
        return save(arrays, {_HEADER_KEY: json.dumps(stamped | {"crc32": _checksum(arrays, stamped)})})

    @contextmanager
    def reading(self, path: Path) -> Iterator[tuple[Arrays, dict[str, Any]]]:
        with self.explaining_damage(path):
            with safe_open(existing(path), framework="numpy") as file:
                header = json.loads((file.metadata() or {})[_HEADER_KEY])
                self.check(header, path)
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not a dict
            if header.pop("crc32") != _checksum(arrays, header):
                raise ValueError("its checksum is wrong")
            yield arrays, header


def _checksum(arrays: Arrays, header: Mapping[str, Any]) -> int:
    checksum = zlib.crc32(json.dumps(header).encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return checksum
