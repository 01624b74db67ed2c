"""Where `build-embeddings` and `add-classes` take their knowledge from."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TypedDict

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike
from fieldmark.pipelines.knowledge.source_settings import SourceSettings

Paths = PathLike | Sequence[PathLike]

_RESERVED_NAMES = ("class", "image", "features", "file", "allow_pickle")  # `embed` needs these in an npz file.


def as_paths(given: Paths | None) -> list[Path]:
    paths = [given] if isinstance(given, str | os.PathLike) else given or ()
    return list(dict.fromkeys(map(Path, paths)))


class SourceArguments(TypedDict, total=False):
    """The sources of knowledge, as `build_embeddings`, `train` and `add_classes` take them."""

    attributes: Paths | None
    triples: Paths | None
    sparql: str | None
    articles: PathLike | None
    wikipedia: str | None
    class_vectors: Mapping[str, PathLike] | None


class BuildArguments(SourceArguments, total=False):
    """Those, and what only the making of new embeddings takes."""

    corpus: Paths | None
    vectors: PathLike | None
    save_knowledge: PathLike | None
    dim: int | None


@dataclass(frozen=True)
class KnowledgeOptions:
    attributes: Paths | None = None
    triples: Paths | None = None
    sparql: str | None = None
    articles: PathLike | None = None
    wikipedia: str | None = None
    class_vectors: Mapping[str, PathLike] | None = None
    _: KW_ONLY
    out: Path  # The command's output, beside which a service's matches are written.
    save_knowledge: PathLike | None = None
    settings: SourceSettings = field(default_factory=SourceSettings)

    def __post_init__(self) -> None:
        if self.save_knowledge and not (self.sparql or self.wikipedia):
            raise InputError("--save-knowledge saves what --sparql and --wikipedia fetch. Pass one of those too.")
        for name in self.class_vectors or {}:
            if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", name) or name in (*_RESERVED_NAMES, "hierarchy"):
                raise InputError(f"--class-vectors: '{name}' cannot name a space. Choose another, in lower case.")

    @property
    def has_sources(self) -> bool:
        return any(given for name, given in vars(self).items() if name not in ("out", "save_knowledge", "settings"))
