"""RDF files as plain triples and labels."""

import io
from pathlib import Path
from typing import Any

from rdflib import BNode, Graph, Literal

from fieldmark.data.errors import InputError
from fieldmark.data.files import read_bytes, read_text
from fieldmark.data.names import local_name
from fieldmark.kg.triples import Triple, TripleFile

_NAMING = {"label", "prefLabel", "altLabel", "name", "scientificName", "vernacularName"}
_BOOKKEEPING = {"sameAs", "depiction", "thumbnail", "isPrimaryTopicOf", "wasDerivedFrom", "seeAlso", "comment"}
_LONGEST_VALUE = 100


class _Collector(Graph):
    """Takes triples in the file's order and indexes none, so blank nodes get the same names in every run."""

    def __init__(self, file_name: str) -> None:
        super().__init__()
        self.file = TripleFile()
        self._file_name = file_name
        self._blank_nodes: dict[BNode, str] = {}

    def add(self, triple: Any) -> "_Collector":
        subject, predicate, value = triple
        head, relation, tail = self._text(subject), local_name(str(predicate)), self._text(value)
        is_foreign = isinstance(value, Literal) and not (value.language or "en").lower().startswith("en")
        if relation in _NAMING and isinstance(value, Literal):
            labels = self.file.labels.setdefault(head, [])
            is_preferred = relation in ("label", "prefLabel") and not is_foreign
            labels.insert(0 if is_preferred else len(labels), tail)
        elif relation not in _BOOKKEEPING and tail and (len(tail) <= _LONGEST_VALUE or not isinstance(value, Literal)):
            self.file.triples.append(Triple(head, relation, tail))
        return self

    def _text(self, term: Any) -> str:
        if isinstance(term, BNode):
            return self._blank_nodes.setdefault(term, f"{self._file_name} node {len(self._blank_nodes) + 1}")
        return " ".join(str(term).split())


def read_rdf(path: Path, rdf_format: str) -> TripleFile:
    # XML declares its own encoding. rdflib is handed bytes, because it would open a path or a URL itself.
    raw = read_bytes(path) if rdf_format == "xml" else read_text(path).encode()
    collector = _Collector(path.name)
    try:
        collector.parse(io.BytesIO(raw), format=rdf_format, publicID="http://fieldmark.invalid/")
    except Exception as error:  # Each of rdflib's parsers has its own errors.
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"{path}: is not valid RDF ({cause}). Correct that place, or give the file the extension of "
            "its format: .nt, .ttl or .rdf."
        ) from error
    return collector.file
