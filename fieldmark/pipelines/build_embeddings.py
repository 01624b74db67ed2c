"""`build-embeddings`: knowledge to one file of class vectors."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from fieldmark import __version__
from fieldmark.data.cache import Arrays, Shelf, digest, trim
from fieldmark.data.datasets import read_classes
from fieldmark.data.embeddings import FORMAT, Embeddings, Space
from fieldmark.data.errors import InputError
from fieldmark.data.files import PathLike, check_output, existing, file_digest, replacing, walk
from fieldmark.data.names import Names
from fieldmark.data.progress import log
from fieldmark.data.settings import choice, number, override
from fieldmark.kg import spaces as graph_spaces
from fieldmark.pipelines.knowledge import Knowledge, Paths, Source, as_paths, read_knowledge
from fieldmark.text import spaces as text_spaces

# Raise this when a change makes the same inputs give other vectors.
_METHOD_VERSION = 1


@dataclass(frozen=True)
class BuildSettings:
    """docs/settings.md explains each of these."""

    dim: int = number(120, least=2, most=1024)
    seed: int = number(0, least=0, most=2**32 - 1)
    transr_epochs: int = number(0, least=0)
    word2vec_epochs: int = number(0, least=0)
    unmatched: str = choice("stop", "keep")


@dataclass(frozen=True)
class BuildReport:
    out: Path
    embeddings: Embeddings
    sources: list[Source]
    stages: dict[str, float | None]  # Seconds of training, or None for a stage that came from the cache.


def build_embeddings(
    *,
    out: PathLike,
    attributes: Paths | None = None,
    triples: Paths | None = None,
    articles: PathLike | None = None,
    corpus: Paths | None = None,
    vectors: PathLike | None = None,
    class_vectors: Mapping[str, PathLike] | None = None,
    classes: Paths | None = None,
    names: PathLike | None = None,
    dim: int = 120,
    seed: int = 0,
    device: str | None = None,
    settings: Mapping[str, object] | None = None,
) -> BuildReport:
    """Turn knowledge into class embeddings, and save them as `out`. Unchanged stages come from the cache."""
    chosen = override(BuildSettings(), {"dim": dim, "seed": seed, **(settings or {})})
    out, class_vectors = Path(out), class_vectors or {}
    _check_output(out)
    if not (attributes or triples or articles or class_vectors):
        raise InputError("There is no knowledge to embed. Pass --attributes, --triples, --articles or --class-vectors.")
    if (corpus or vectors) and (not articles or (corpus and vectors)):
        raise InputError("Word2Vec starts from --corpus or from --vectors, and then needs --articles to fine-tune on.")
    if taken := set(class_vectors) & {*graph_spaces.SPACES, *text_spaces.SPACES}:
        raise InputError(f"--class-vectors: '{taken.pop()}' is the name of a built-in space. Choose another.")
    start_files = [file for path in as_paths(corpus or vectors) for file in _files(existing(path))]
    matcher = Names.read(names)
    knowledge = read_knowledge(
        attributes=attributes,
        triples=triples,
        articles=articles,
        class_vectors=class_vectors,
        names=matcher,
        classes=read_classes(as_paths(classes), matcher),
        keep_unmatched=chosen.unmatched == "keep",
    )

    stages = _Stages(chosen, {})
    parts = [stages.graph(knowledge, device), stages.text(knowledge, start_files, is_corpus=bool(corpus))]
    for name in knowledge.class_vectors:
        keys, space = knowledge.own_space(name)
        parts.append(Embeddings(keys, {name: space}))
    rows: dict[str, str | None] = {name: key for key, name in knowledge.classes.items()}
    spaces = {name: s for part in parts for name, s in part.arranged(rows).spaces.items() if s.covered.any()}
    if not spaces:
        raise InputError("The knowledge says nothing that could tell the classes apart. Add facts or articles.")
    record = {
        "fieldmark": __version__,
        "settings": asdict(chosen),
        "sources": [source.summary() for source in knowledge.sources],
        "word2vec_start": [path.name for path in as_paths(corpus or vectors)],
        "columns": [asdict(column) for source in knowledge.sources for column in source.columns.values()],
        "identifiers": {o: knowledge.classes[k] for o, k in knowledge.identifiers.items() if k in knowledge.classes},
        "aliases": dict(matcher.aliases),
    }
    embeddings = Embeddings(list(rows), spaces, knowledge.facts_by_class({}), record)
    with replacing(out) as file:
        file.write(embeddings.to_bytes())
    return BuildReport(out, embeddings, knowledge.sources, stages.seconds)


@dataclass(frozen=True)
class _Stages:
    settings: BuildSettings
    seconds: dict[str, float | None]

    def graph(self, knowledge: Knowledge, device: str | None) -> Embeddings:
        graph, options = knowledge.graph, self._options(self.settings.transr_epochs)
        if not graph.facts:
            return Embeddings([])

        def fit() -> dict[str, Space]:
            from fieldmark.vision.hardware import pick_device  # A cached run needs no torch.

            # A GPU adds up in no fixed order, so by default the CPU keeps the vectors repeatable.
            return graph_spaces.fit_spaces(graph, device=str(pick_device(device or "cpu")), **options)

        zeros = [(key, fact) for key, facts in graph.facts.items() for fact in facts if not fact.strength]
        return Embeddings(list(graph.facts), self._spaces("graph", (graph.triples, zeros, options), fit))

    def text(self, knowledge: Knowledge, start_files: Sequence[Path], *, is_corpus: bool) -> Embeddings:
        articles, options = list(knowledge.articles.values()), self._options(self.settings.word2vec_epochs)
        if not articles:
            return Embeddings([])
        start_key = ([file_digest(file) for file in start_files], is_corpus, self._options(1))

        def fit() -> dict[str, Space]:
            from fieldmark.text.word2vec import pretrain, read_vectors  # A cached run needs no gensim.

            start = None
            if start_files and is_corpus:
                dim, seed = self.settings.dim, self.settings.seed
                start = self._cached("words", "corpus", start_key, lambda: pretrain(start_files, dim=dim, seed=seed))
            elif start_files:
                start = read_vectors(start_files[0])
            return text_spaces.fit_spaces(articles, start=start, **options)

        return Embeddings(list(knowledge.articles), self._spaces("text", (articles, start_key, options), fit))

    def _options(self, epochs: int) -> dict[str, int]:
        return {"dim": self.settings.dim, "seed": self.settings.seed, "epochs": epochs}

    def _spaces(self, stage: str, inputs: object, fit: Callable[[], dict[str, Space]]) -> dict[str, Space]:
        def flat() -> Arrays:
            return {key: array for name, space in fit().items() for key, array in space.to_arrays(name).items()}

        arrays = self._cached("spaces", stage, inputs, flat)
        return {name: Space.from_arrays(arrays, name) for name in arrays if "/" not in name}

    def _cached(self, shelf: str, stage: str, inputs: object, fit: Callable[[], Arrays]) -> Arrays:
        key = digest(stage, _METHOD_VERSION, inputs)
        arrays = Shelf(shelf).get(key)
        self.seconds[stage] = None
        if arrays is None:
            log.info("Training on the %s.", stage)
            began = time.perf_counter()
            arrays = fit()
            self.seconds[stage] = time.perf_counter() - began
            Shelf(shelf).put(key, arrays)
            trim()
        return arrays


def _check_output(out: Path) -> None:
    check_output(out, ".safetensors")
    if out.exists() and not FORMAT.claims(out):
        raise InputError(f"{out}: exists and does not hold fieldmark embeddings. Choose another --out, or delete it.")


def _files(path: Path) -> list[Path]:
    files = list(walk(path)) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path}: is empty. Pass a file, or a folder of text files.")
    return files
