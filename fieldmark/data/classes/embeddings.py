"""Class embeddings: the one type in which the graph, text and vision layers meet, and its file."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fieldmark.data.base.cache import Arrays
from fieldmark.data.base.errors import InputError, choose_from
from fieldmark.data.base.tensor_file import FileFormat
from fieldmark.data.classes.facts import Fact

FORMAT = FileFormat("fieldmark-embeddings", version=2, made_by="build-embeddings")
# Only a model has it. With the dot, no space of the user's own can have this name.
NAME_SPACE = "class.names"


@dataclass(frozen=True)
class Space:
    """A vector per class, from one kind of knowledge."""

    vectors: np.ndarray  # (classes, dim) float32; zero where not covered.
    covered: np.ndarray  # (classes,) bool.
    placement: Arrays = field(default_factory=dict)  # What places a new class in this space.
    origin: np.ndarray | None = (
        None  # In a model: the centre that it was trained with, which added classes leave alone.
    )

    @classmethod
    def of(cls, vectors: np.ndarray, placement: Arrays | None = None) -> "Space":
        """Make a space that covers the classes whose vectors are not zero."""
        return cls(vectors.astype(np.float32), np.any(vectors != 0, axis=1), placement or {})

    def centre(self) -> np.ndarray:
        return self.vectors[self.covered].sum(axis=0) / np.float32(max(1, self.covered.sum()))

    def directions(self) -> np.ndarray:
        """Give the vectors as a model compares them: centred, and of unit length. An uncovered class's is zero."""
        offsets = self.vectors - (self.centre() if self.origin is None else self.origin)
        is_apart = np.linalg.norm(offsets, axis=1) > 1e-5 * np.linalg.norm(self.vectors, axis=1)
        return unit_rows(offsets) * (self.covered & is_apart)[:, None]

    def to_arrays(self, name: str) -> Arrays:
        placement = {f"{name}/placement/{key}": array for key, array in self.placement.items()}
        origin = {} if self.origin is None else {f"{name}/origin": self.origin}
        return {name: self.vectors, f"{name}/covered": self.covered, **origin, **placement}

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str) -> "Space":
        prefix = f"{name}/placement/"
        placement = {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
        return cls(arrays[name], arrays[f"{name}/covered"], placement, arrays.get(f"{name}/origin"))


@dataclass(frozen=True)
class Embeddings:
    classes: list[str]
    spaces: dict[str, Space] = field(default_factory=dict)
    facts: dict[str, list[Fact]] = field(default_factory=dict)
    record: dict[str, Any] = field(default_factory=dict)  # Sources, settings and how each column was read.
    descriptions: dict[str, str] = field(default_factory=dict)  # A few words of each article, on how its class looks.

    def space(self, name: str) -> Space:
        if name not in self.spaces:
            raise InputError(f"There is no space '{name}' in these embeddings. {choose_from(name, self.spaces)}")
        return self.spaces[name]

    def described(self) -> list[str]:
        """List the classes that at least one space covers."""
        return [name for row, name in enumerate(self.classes) if any(s.covered[row] for s in self.spaces.values())]

    def without_space(self, name: str) -> "Embeddings":
        return replace(self, spaces={other: space for other, space in self.spaces.items() if other != name})

    def centred_on(self, origins: Mapping[str, np.ndarray | None]) -> "Embeddings":
        return replace(self, spaces={name: replace(s, origin=origins[name]) for name, s in self.spaces.items()})

    def arranged(self, sources: dict[str, str | None]) -> "Embeddings":
        """Give embeddings for the keys of `sources`, each taken from the class it maps to, or left blank."""
        row_of: dict[str | None, int] = {name: row for row, name in enumerate(self.classes)}
        rows = [row_of.get(source, -1) for source in sources.values()]
        spaces = {
            name: replace(s, vectors=np.pad(s.vectors, ((0, 1), (0, 0)))[rows], covered=np.pad(s.covered, (0, 1))[rows])
            for name, s in self.spaces.items()
        }
        facts = {name: self.facts[source] for name, source in sources.items() if source in self.facts}
        described = {name: self.descriptions[source] for name, source in sources.items() if source in self.descriptions}
        return replace(self, classes=list(sources), spaces=spaces, facts=facts, descriptions=described)

    def to_bytes(self) -> bytes:
        held = [(row, fact) for row, name in enumerate(self.classes) for fact in self.facts.get(name, [])]
        statements: dict[tuple[str, str, bool], int] = {}
        index = [(row, statements.setdefault((f.relation, f.value, f.graded), len(statements))) for row, f in held]
        arrays: Arrays = {
            "_facts/index": np.array(index, dtype=np.int32).reshape(-1, 2),
            "_facts/strength": np.array([fact.strength for _, fact in held], dtype=np.float64),
            "_facts/statements": pack(list(statements)),
        }
        if written := {(row, fact.relation): fact.as_written for row, fact in held if fact.as_written}:
            arrays["_facts/as_written"] = pack([(*key, text) for key, text in written.items()])
        if self.descriptions:
            arrays["_facts/descriptions"] = pack(self.descriptions)
        for name, space in self.spaces.items():
            arrays |= space.to_arrays(name)
        return FORMAT.to_bytes(arrays, {"classes": self.classes, "spaces": list(self.spaces), "record": self.record})

    @classmethod
    def load(cls, path: Path) -> "Embeddings":
        with FORMAT.reading(path) as (arrays, header):
            classes, statements = header["classes"], unpack(arrays["_facts/statements"])
            written = {(row, rel): text for row, rel, text in unpack(arrays.get("_facts/as_written", pack([])))}
            facts: dict[str, list[Fact]] = {}
            for (row, number), strength in zip(
                arrays["_facts/index"].tolist(), arrays["_facts/strength"].tolist(), strict=True
            ):
                relation, value, graded = statements[number]
                text = written.get((row, relation), "") if graded else ""
                facts.setdefault(classes[row], []).append(Fact(relation, value, strength, graded, text))
            spaces = {name: Space.from_arrays(arrays, name) for name in header["spaces"]}
            return cls(classes, spaces, facts, header["record"], unpack(arrays.get("_facts/descriptions", pack({}))))


def pack(value: object) -> np.ndarray:
    """Hold labels or other JSON in an array, which is all that safetensors stores."""
    return np.frombuffer(json.dumps(value, ensure_ascii=False).encode(), dtype=np.uint8)


def unpack(array: np.ndarray) -> Any:
    return json.loads(array.tobytes())


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length 1. Zero rows stay zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
