"""The classes that the sources have named so far."""

from collections.abc import Iterable, Sequence

from fieldmark.data.base.errors import InputError
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.names import Names
from fieldmark.kg.tables.columns import Column
from fieldmark.pipelines.knowledge.content import SourceContent


class ClassIndex:
    """Gives every class one key, and keeps its first spelling."""

    def __init__(self, names: Names, listed: Sequence[str], known: Embeddings, fallback: Sequence[str]) -> None:
        self.names, self.wanted, self.known_classes = names, [*listed, *known.classes], known.classes
        self.known_columns = [Column(**c | {"knots": tuple(c["knots"])}) for c in known.record.get("columns", [])]
        self.spelling = {names.key(name): name for name in self.wanted}
        self.identifiers: dict[str, list[str]] = {}  # By a class's spelling.
        self._listed, self._fallback = listed, fallback
        self._named: set[str] = set()

    def find(self, given: Iterable[str]) -> dict[str, str]:
        """Give the key of each name that means a class."""
        return {n: self.names.key(found) for n, found in self.names.match(given, self.spelling.values()).items()}

    def add(self, content: SourceContent) -> dict[str, str]:
        """Take in a source's rows and articles, and give the key of each."""
        by_key = self.names.index([*content.facts, *content.articles, *content.vectors], where=content.path)
        keys = {name: key for key, name in by_key.items()} | self.find(by_key.values())
        for name, key in keys.items():
            self.spelling.setdefault(key, name)
        self.identifiers |= {self.spelling[keys[name]]: others for name, others in content.identifiers.items()}
        if not content.matches:  # A wiki's linked articles are no classes.
            self._named.update(keys.values())
        return keys

    def classes(self) -> dict[str, str]:
        """Give the classes' spellings by key: those listed, or else those that the sources name."""
        keys = set(map(self.names.key, self._asked_for())) or self._named
        if not keys:
            raise InputError("Triples and services alone do not say what the classes are. Add --classes.")
        return {key: self.spelling[key] for key in sorted(keys)}

    def to_fetch(self) -> list[str]:
        """Leave out the classes that a model has already, unless they were asked for."""
        skipped = set(self.known_classes) - set(self._asked_for())
        return [name for name in self.classes().values() if name not in skipped]

    def _asked_for(self) -> Sequence[str]:
        return self._listed or (() if self._named else self._fallback)
