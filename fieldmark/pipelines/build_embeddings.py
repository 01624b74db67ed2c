"""`build-embeddings`: knowledge to one file of class vectors."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from fieldmark.data.base.cache import Arrays, CacheSection, digest, trim
from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike, check_output, existing, file_digest, replacing, walk
from fieldmark.data.base.progress import log
from fieldmark.data.base.settings import choice, number, override
from fieldmark.data.base.version import __version__
from fieldmark.data.classes.embeddings import Embeddings, Space, pack, unpack
from fieldmark.data.classes.names import Names
from fieldmark.data.photos.datasets import read_classes
from fieldmark.data.photos.nesting import ClassFolders
from fieldmark.kg import spaces as graph_spaces
from fieldmark.pipelines.knowledge.knowledge import Knowledge, Source
from fieldmark.pipelines.knowledge.options import BuildArguments, KnowledgeOptions, Paths, SourceArguments, as_paths
from fieldmark.pipelines.knowledge.reading import read_knowledge
from fieldmark.pipelines.knowledge.source_settings import SourceSettings
from fieldmark.pipelines.shared.settings import BuildSettings
from fieldmark.text import spaces as text_spaces

# Raise this when a change makes the same inputs give other vectors.
_METHOD_VERSION = 3
_TRIPLES_FOR_A_GPU = 1_000_000


@dataclass(frozen=True)
class EmbeddingRecipe(SourceSettings):
    """docs/settings.md explains each of these."""

    dim: int = number(120, least=2, most=1024)
    seed: int = number(0, least=0, most=2**32 - 1)
    transr_epochs: int = number(0, least=0)
    word2vec_epochs: int = number(0, least=0)
    corpus_workers: int = number(1, least=1, most=256)
    preset: str = choice("default", "printed")


@dataclass(frozen=True)
class BuildReport:
    out: Path
    embeddings: Embeddings
    sources: list[Source]
    stages: dict[str, float | None]  # Seconds of training, or None for a stage that came from the cache.
    link_prediction: dict[str, Any] | None
    matches: Path | None  # The names table, if there was anything to check in it.


def build_embeddings(
    *,
    out: PathLike,
    classes: Paths | None = None,
    names: PathLike | None = None,
    seed: int = 0,
    device: str | None = None,
    settings: BuildSettings | None = None,
    **knowledge: Unpack[BuildArguments],
) -> BuildReport:
    """Turn knowledge into class embeddings, and save them as `out`. Unchanged stages come from the cache."""
    chosen = override(EmbeddingRecipe(), {"seed": seed, **(settings or {})})
    out, matcher = check_output(out, ".safetensors"), Names.read(names)
    listed = read_classes(as_paths(classes), matcher, ClassFolders(chosen.class_folders))
    report = embed_knowledge(listed, matcher, chosen, out, device, **knowledge)
    with replacing(out) as file:
        file.write(report.embeddings.to_bytes())
    return report


def embed_knowledge(
    classes: Sequence[str],
    matcher: Names,
    chosen: EmbeddingRecipe,
    out: Path,
    device: str | None,
    *,
    corpus: Paths | None = None,
    vectors: PathLike | None = None,
    save_knowledge: PathLike | None = None,
    dim: int | None = None,
    **sources: Unpack[SourceArguments],
) -> BuildReport:
    """Make the embeddings without saving them. Tables of names to correct are written beside `out`."""
    chosen = chosen if dim is None else override(chosen, {"dim": dim})
    options = KnowledgeOptions(**sources, out=out, save_knowledge=save_knowledge, settings=chosen)
    if not options.has_sources:
        raise InputError(
            "There is no knowledge to embed. Pass --attributes, --triples, --sparql, --articles, --wikipedia or "
            "--class-vectors."
        )
    if corpus and vectors:
        raise InputError("Word2Vec starts from --corpus or from --vectors. Pass only one of them.")
    if taken := set(options.class_vectors or {}) & {*graph_spaces.SPACES, *text_spaces.SPACES}:
        raise InputError(f"--class-vectors: '{taken.pop()}' is the name of a built-in space. Choose another.")
    start_files = [file for path in as_paths(corpus or vectors) for file in _files(existing(path))]
    knowledge = read_knowledge(options, matcher, classes)
    if start_files and not knowledge.articles:
        raise InputError("Word2Vec starts from --corpus or from --vectors, and then needs articles to fine-tune on.")

    stages = _Stages(chosen, {})
    parts = [stages.graph(knowledge, device), stages.text(knowledge, start_files, is_corpus=bool(corpus))]
    parts += knowledge.class_vectors.values()
    rows: dict[str, str | None] = {name: key for key, name in knowledge.classes.items()}
    spaces = {name: s for part in parts for name, s in part.arranged(rows).spaces.items() if s.covered.any()}
    if not spaces:
        raise InputError("The knowledge says nothing that could tell the classes apart. Add facts or articles.")
    record = {
        "fieldmark": __version__,
        "settings": asdict(replace(chosen, contact="")),
        "link_prediction": stages.link_prediction,
        "sources": [source.summary() for source in knowledge.sources],
        "word2vec_start": [path.name for path in as_paths(corpus or vectors)],
        "columns": [asdict(column) for source in knowledge.sources for column in source.columns.values()],
        "identifiers": {o: knowledge.classes[k] for o, k in knowledge.identifiers.items() if k in knowledge.classes},
        "aliases": dict(knowledge.review.learnt(list(rows)).aliases),
    }
    embeddings = Embeddings(list(rows), spaces, knowledge.facts_by_class({}), record, knowledge.descriptions())
    return BuildReport(
        out, embeddings, knowledge.sources, stages.seconds, stages.link_prediction, knowledge.review.table
    )


@dataclass
class _Stages:
    settings: EmbeddingRecipe
    seconds: dict[str, float | None]
    link_prediction: dict[str, Any] | None = None

    def graph(self, knowledge: Knowledge, device: str | None) -> Embeddings:
        graph, options = knowledge.graph, self._options(self.settings.transr_epochs)
        if not graph.facts:
            return Embeddings([])

        def fit() -> Arrays:
            from fieldmark.vision.hardware import on_any_device  # A cached run needs no torch.

            # A GPU adds up in no fixed order, so a graph that takes the CPU seconds stays there, and repeatable.
            fitted = on_any_device(
                device or ("auto" if len(graph.triples) > _TRIPLES_FOR_A_GPU else "cpu"),
                lambda where: graph_spaces.fit_spaces(graph, device=str(where), printed=self._is_printed, **options),
            )
            return _flat(fitted.spaces) | {"/links": pack(fitted.link_prediction)}

        zeros = [(key, fact[:4]) for key, facts in graph.facts.items() for fact in facts if not fact.strength]
        arrays = self._cached("spaces", "graph", (graph.triples, zeros, options, self._is_printed), fit)
        self.link_prediction = unpack(arrays["/links"])
        return Embeddings(list(graph.facts), _spaces(arrays))

    def text(self, knowledge: Knowledge, start_files: Sequence[Path], *, is_corpus: bool) -> Embeddings:
        articles, options = knowledge.articles, self._options(self.settings.word2vec_epochs)
        if not articles:
            return Embeddings([])
        start_key = ([file_digest(file) for file in start_files], is_corpus, self._options(1))

        def fit() -> Arrays:
            from fieldmark.text.word2vec import name_vectors, pretrain, read_vectors  # A cached run needs no gensim.

            start, chosen = None, self.settings
            if start_files and is_corpus:
                first = partial(pretrain, start_files, dim=chosen.dim, seed=chosen.seed, workers=chosen.corpus_workers)
                start = self._cached("words", "corpus", start_key, first)
            elif start_files:
                start = read_vectors(start_files[0])
            if self._is_printed:
                return _flat({"word2vec": Space.of(name_vectors(articles, start=start, **options))})
            return _flat(text_spaces.fit_spaces(list(articles.values()), start=start, **options))

        inputs = (list(articles.values()), start_key, options, self._is_printed and list(articles))
        return Embeddings(list(articles), _spaces(self._cached("spaces", "text", inputs, fit)))

    @property
    def _is_printed(self) -> bool:
        return self.settings.preset == "printed"

    def _options(self, epochs: int) -> dict[str, int]:
        return {"dim": self.settings.dim, "seed": self.settings.seed, "epochs": epochs}

    def _cached(self, section: str, stage: str, inputs: object, fit: Callable[[], Arrays]) -> Arrays:
        key = digest(stage, _METHOD_VERSION, inputs)
        arrays = CacheSection(section).get(key)
        self.seconds[stage] = None
        if arrays is None:
            log.info("Training on the %s.", stage)
            began = time.perf_counter()
            arrays = fit()
            self.seconds[stage] = time.perf_counter() - began
            CacheSection(section).put(key, arrays)
            trim()
        return arrays


def _flat(spaces: Mapping[str, Space]) -> Arrays:
    return {key: array for name, space in spaces.items() for key, array in space.to_arrays(name).items()}


def _spaces(arrays: Arrays) -> dict[str, Space]:
    return {name: Space.from_arrays(arrays, name) for name in arrays if "/" not in name}


def _files(path: Path) -> list[Path]:
    # A folder of dumps comes with a list of their checksums.
    files = (
        [file for file in walk(path) if not re.search("(sha\\d+|md5)sums", file.name.lower())]
        if path.is_dir()
        else [path]
    )
    if not files:
        raise InputError(f"{path}: is empty. Pass a file, or a folder of text files.")
    return files
