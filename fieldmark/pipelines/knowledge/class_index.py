"""The classes that the sources have named so far."""

from collections.abc import Iterable, Sequence

from fieldmark.data.base.errors import InputError
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.names_review import NamesReview, other_names
from fieldmark.data.classes.pairing import OtherNames
from fieldmark.kg.tables.columns import Column
from fieldmark.kg.triples import TripleFile
from fieldmark.pipelines.knowledge.content import SourceContent

_MOST_NAMES_COMPARED = 20_000


class ClassIndex:
    """Gives every class one key, and keeps its first spelling."""

    def __init__(self, review: NamesReview, listed: Sequence[str], known: Embeddings, fallback: Sequence[str]) -> None:
        self.review, self.names = review, review.names
        self.wanted, self.known_classes = [*listed, *known.classes], known.classes
        self.known_columns = [Column(**c | {"knots": tuple(c["knots"])}) for c in known.record.get("columns", [])]
        self.spelling = {self.names.key(name): name for name in self.wanted}
        self.identifiers = other_names(known, self.names)  # By a class's spelling.
        self.listed, self._fallback = listed, fallback
        self._named: set[str] = set()

    def find(self, given: Iterable[str]) -> dict[str, str]:
        """Give the key of each name that means a class."""
        return {n: self.names.key(found) for n, found in self.names.match(given, self.spelling.values()).items()}

    def overlap(self, given: OtherNames) -> int:
        """Count the classes that a source surely has."""
        keys = {self.names.key(each) for name, others in given.items() for each in (name, *others)}
        return sum(any(self.names.key(n) in keys for n in (name, *more)) for name, more in self._sought().items())

    def match(self, source: str, given: OtherNames) -> dict[str, str]:
        """Give each of a source's names a key: that of the class which it means, or else its own."""
        sought = self._sought()
        expected = {self.spelling[self.names.key(name)] for name in self.listed or self._fallback}
        # With a list of classes, a row that is not on it adds no class, and so cannot double one of the model's.
        settled = sought.keys() - expected if self.listed else ()
        found = self.review.pair(source, sought, given, expected=expected, settled=settled)
        keys = {name: self.names.key(found.get(name, name)) for name in given}
        for name, key in keys.items():
            if name in found or not self.listed:
                own = self.spelling.setdefault(key, name)
                others = [*self.identifiers.get(own, ()), *given[name], name]
                self.identifiers[own] = [other for other in dict.fromkeys(others) if other != own]
        return keys

    def add(self, content: SourceContent) -> dict[str, str]:
        """Take in a source's rows and articles, and give the key of each."""
        held = [*content.facts, *content.articles, *content.vectors]
        if content.keys is not None:
            keys = content.keys
        elif content.matches:  # A service's names have been matched already, and its doubts told.
            keys = {name: self.names.key(name) for name in held}
        else:
            given = self.names.index(held, where=content.path).values()
            keys = self.match(content.path, dict.fromkeys(given, ()))
        keys = {name: keys[name] for name in held}
        for name, key in keys.items():
            self.spelling.setdefault(key, name)
        if not content.matches:  # A wiki's linked articles are no classes.
            self._named.update(keys.values())
        if content.triples and not content.matches:
            self._check_entities(content.path, content.triples)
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

    def _sought(self) -> dict[str, list[str]]:
        keys = map(self.names.key, self.wanted) if self.listed else self.spelling
        return {self.spelling[key]: self.identifiers.get(self.spelling[key], []) for key in keys}

    def _check_entities(self, source: str, file: TripleFile) -> None:
        """Raise doubts, but guess nothing: most entities are no classes, and `Terns` may well be a family."""
        entities = [file.names_of(entity) for entity in file.entities()]
        found = self.find(name for names in entities for name in names)
        unmatched = [names[0] for names in entities if not any(name in found for name in names)]
        given = dict.fromkeys([*found, *unmatched[:_MOST_NAMES_COMPARED]], ())
        self.review.pair(source, dict.fromkeys(self.classes().values(), ()), given, guess=False)

    def _asked_for(self) -> Sequence[str]:
        return self.listed or (() if self._named else self._fallback)
