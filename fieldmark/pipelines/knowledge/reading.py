"""Reading every source of knowledge, and matching their names to one list of classes."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.files import PathLike
from fieldmark.data.classes.embeddings import Space, pack
from fieldmark.data.classes.facts import Fact
from fieldmark.data.classes.names import Names, misspelt_pairs, unmatched_error
from fieldmark.data.classes.vector_files import read_vectors, vector_columns
from fieldmark.kg.graph import CLASS_MARK, Graph, merge
from fieldmark.kg.numeric_triples import split_off_numbers
from fieldmark.kg.tables.attributes import read_attributes
from fieldmark.kg.tables.columns import Column
from fieldmark.kg.triples import Triple, TripleFile
from fieldmark.pipelines.knowledge.source_settings import Services, SourceSettings
from fieldmark.pipelines.knowledge.triple_files import read_triple_files
from fieldmark.text.articles import read_articles

Paths = PathLike | Sequence[PathLike]

_RESERVED_NAMES = ("class", "image", "features", "file", "allow_pickle")  # `embed` needs these in an npz file.
_MOST_NAMES_COMPARED = 20_000


def as_paths(given: Paths | None) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(path) for path in given or ()]


@dataclass(frozen=True)
class Source:
    """One source's part in the knowledge."""

    kind: str
    path: str
    covered: list[str]
    missing: list[str]
    columns: dict[str, Column] = field(default_factory=dict)
    triples: dict[str, int] = field(default_factory=dict)  # How many each class has, in a source of triples.

    def summary(self) -> dict[str, object]:
        """Describe the source for the record, without the folders of the machine that read it."""
        return {
            "kind": self.kind,
            "name": " + ".join(Path(p).name for p in self.path.split(" + ")),
            "covered": len(self.covered),
        }


@dataclass
class Knowledge:
    classes: dict[str, str]  # Each class's spelling, by its key. The fields below use keys too.
    graph: Graph
    articles: dict[str, str]
    class_vectors: dict[str, dict[str, np.ndarray]]
    vector_columns: dict[str, list[str]]
    sources: list[Source]
    identifiers: dict[str, str]  # A class's key, by the key of a name that some column gives it.
    matches: Path | None = None  # The table of the classes' titles and IRIs, if a service was asked.

    def facts_by_class(self, others: Mapping[str, str]) -> dict[str, list[Fact]]:
        """Give the classes' facts as people should read them. `others` spells further classes by key."""
        spelling = {CLASS_MARK + key: name for key, name in {**others, **self.classes}.items()}
        return {
            self.classes[key]: [
                fact._replace(value=spelling.get(fact.value, fact.value[1:])) if fact.value[0] == CLASS_MARK else fact
                for fact in facts
            ]
            for key, facts in self.graph.facts.items()
            if key in self.classes
        }

    def own_space(self, name: str) -> tuple[list[str], Space]:
        vectors = self.class_vectors[name]
        placement = {"columns": pack(self.vector_columns[name])}
        return list(vectors), Space(np.stack(list(vectors.values())), np.ones(len(vectors), dtype=bool), placement)


def read_knowledge(
    *,
    attributes: Paths | None,
    triples: Paths | None,
    articles: PathLike | None,
    class_vectors: Mapping[str, PathLike],
    names: Names,
    classes: Sequence[str] = (),
    known_classes: Sequence[str] = (),
    known_columns: Sequence[Column] = (),
    settings: SourceSettings = SourceSettings(),  # noqa: B008 - frozen
    services: Services | None = None,
) -> Knowledge:
    """Read the sources. The classes are `classes`, or else the tables' rows and the articles' names.

    Args:
        known_classes: those of an existing model, whose spelling stands and which triples may mention.
        known_columns: how that model's columns were read.
    """
    for name in class_vectors:
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", name) or name in _RESERVED_NAMES:
            raise InputError(f"--class-vectors: '{name}' cannot name a space. Choose another, in lower case.")
    wanted = [*classes, *known_classes]
    tables = {p: read_attributes(p, names, classes=wanted, known=known_columns) for p in as_paths(attributes)}
    texts: dict[PathLike, dict[str, str]] = {path: read_articles(path) for path in as_paths(articles)}
    vectors = {name: read_vectors(Path(path), prefer=name) for name, path in class_vectors.items()}
    naming: list[tuple[str, PathLike, Iterable[str]]] = [
        *(("attributes", path, table.facts) for path, table in tables.items()),
        *(("articles", path, text) for path, text in texts.items()),
        *(("class vectors", class_vectors[name], rows) for name, rows in vectors.items()),
    ]
    roster = _Roster(names, {names.key(name): name for name in wanted})
    keyed = {path: roster.enrol(given, where=path) for _, path, given in naming}
    chosen = set(map(names.key, classes)) or {key for keys in keyed.values() for key in keys.values()}
    if not chosen:
        raise InputError("Triples and services alone do not say what the classes are. Add --classes.")
    spelling = {key: roster.spelling[key] for key in sorted(chosen)}

    files = read_triple_files(as_paths(triples), {*roster.spelling, *names.aliases}, settings.traversal)
    identifiers = {
        roster.spelling[keyed[path][row]]: others
        for path, table in tables.items()
        for row, others in table.identifiers.items()
    }
    exact, matches = set(), None
    if services:
        from fieldmark.pipelines.knowledge.services import fetch

        asked = [name for name in spelling.values() if name not in known_classes or name in classes]
        fetched = fetch(services, asked, names, identifiers, settings, adding=bool(known_classes))
        for wiki, found in fetched.articles.items():
            texts[wiki], keyed[wiki] = found, roster.enrol(found, where=wiki)
            naming.append(("articles", wiki, found))
        files.update(fetched.triples.items())
        exact, matches = {*fetched.articles, *fetched.triples}, fetched.table

    def source(kind: str, path: PathLike, keys: Iterable[str], columns: Mapping[str, Column]) -> Source:
        present = set(keys)
        covered = [name for key, name in spelling.items() if key in present]
        missing = [name for key, name in spelling.items() if key not in present]
        return Source(kind, str(path), covered, missing, dict(columns))

    sources, stated, linked = [], [], []
    given = [[roster.spelling[key] for key in keyed[path].values()] for _, path, _ in naming]
    for kind, path, _ in naming:
        sources.append(
            source(
                kind,
                path,
                keyed[path].values(),
                tables[path].columns if isinstance(path, Path) and path in tables else {},
            )
        )
    for path, table in tables.items():
        stated.append({keyed[path][row]: facts for row, facts in table.facts.items()})
    for path, file in files.items():
        marked, keys = _mark_classes(file, roster.find)
        measured, others = split_off_numbers(marked, known=known_columns, where=Path(path))
        stated.append(measured.facts)
        linked += others
        ends = Counter(end for triple in marked for end in (triple.head, triple.tail))
        counts = {name: ends[CLASS_MARK + key] for key, name in spelling.items()}
        sources.append(replace(source("triples", path, keys.values(), measured.columns), triples=counts))
        strangers = [file.names_of(entity)[0] for entity in file.entities() if entity not in keys]
        given.append(strangers[:_MOST_NAMES_COMPARED])
    if settings.unmatched == "stop":
        # A service's names have been matched already, and its doubts told.
        loose = [[] if read.path in exact else own for read, own in zip(sources, given, strict=True)]
        _check_names(sources, [set(wanted), *map(set, given)], loose)
        _check_overlap([] if wanted else sources)
    for read, own in zip(sources, given, strict=True):
        if not read.covered:
            raise InputError(
                f"{read.path}: covers none of the classes. It names {listing(own, most=3)}, while the classes are "
                f"{listing(read.missing, most=3)}. Pair the names in a table and pass it as --names."
            )
    prose: dict[str, list[str]] = defaultdict(list)
    for path, found in texts.items():
        for name, text in found.items():
            prose[keyed[path][name]].append(text)
    return Knowledge(
        spelling,
        merge(stated, linked),
        {key: "\n".join(parts) for key, parts in sorted(prose.items())},
        {space: {keyed[class_vectors[space]][n]: v for n, v in rows.items()} for space, rows in vectors.items()},
        {space: vector_columns(Path(path)) for space, path in class_vectors.items()},
        sources,
        {names.key(other): names.key(name) for name, others in identifiers.items() for other in others},
        matches,
    )


@dataclass
class _Roster:
    """Every class that a source has named so far, under its first spelling."""

    names: Names
    spelling: dict[str, str]

    def find(self, given: Iterable[str]) -> dict[str, str]:
        return {n: self.names.key(found) for n, found in self.names.match(given, self.spelling.values()).items()}

    def enrol(self, given: Iterable[str], *, where: object) -> dict[str, str]:
        by_key = self.names.index(given, where=where)
        keys = {name: key for key, name in by_key.items()} | self.find(by_key.values())
        for name, key in keys.items():
            self.spelling.setdefault(key, name)
        return keys


def _mark_classes(
    file: TripleFile, find: Callable[[Iterable[str]], dict[str, str]]
) -> tuple[list[Triple], dict[str, str]]:
    """Rewrite a file's entities as classes, where their label or the end of their IRI names one."""
    display = file.display_names()
    found = find(name for entity in display for name in file.names_of(entity))
    keys = {entity: found[name] for entity in display for name in file.names_of(entity) if name in found}
    display |= {entity: CLASS_MARK + key for entity, key in keys.items()}
    return [triple._replace(head=display[triple.head], tail=display[triple.tail]) for triple in file.triples], keys


def _check_names(sources: Sequence[Source], rosters: Sequence[set[str]], given: Sequence[Sequence[str]]) -> None:
    """Stop where one class seems to go by two names.

    Args:
        rosters: the names that each list of classes holds. Two names in one list are two classes.
        given: the names in each source.
    """
    for source, own in zip(sources, given, strict=True):
        pairs = misspelt_pairs(source.missing, own, rosters)
        if pairs:
            raise unmatched_error(f"{source.path}: lacks some classes, but has names that nearly match them.", pairs)


def _check_overlap(sources: Sequence[Source]) -> None:
    """Stop at a source that shares nothing with the others, as when it alone uses scientific names."""
    for source in sources:
        others = [other for other in sources if other is not source]
        if others and not any({*source.covered, *source.columns} & {*o.covered, *o.columns} for o in others):
            raise unmatched_error(
                f"{source.path}: has no class in common with the other sources. It names "
                f"{listing(source.covered, most=3)}, while they name {listing(source.missing, most=3)}.",
                [],
            )
