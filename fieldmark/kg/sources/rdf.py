"""RDF files that fit in memory, through rdflib."""

import io
from pathlib import Path
from typing import Any
from xml.parsers import expat

from rdflib import BNode, Graph, Literal

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import read_bytes, read_text
from fieldmark.kg.sources.statements import BASE_IRI, Statement, gather, literal
from fieldmark.kg.triples import TripleFile


class _Collector(Graph):
    """Takes triples in the file's order and indexes none, so blank nodes get the same names in every run."""

    def __init__(self, file_name: str) -> None:
        super().__init__()
        self.statements: list[Statement] = []
        self._file_name = file_name
        self._blank_nodes: dict[BNode, str] = {}

    def add(self, triple: Any) -> "_Collector":
        subject, predicate, value = triple
        start = self._text(subject), str(predicate)
        if isinstance(value, Literal):
            self.statements.append(literal(*start, str(value), language=value.language, datatype=value.datatype))
        else:
            self.statements.append(Statement(*start, self._text(value)))
        return self

    def _text(self, term: Any) -> str:
        if isinstance(term, BNode):
            return self._blank_nodes.setdefault(term, f"{self._file_name} node {len(self._blank_nodes) + 1}")
        return str(term)


def read_rdf(path: Path, rdf_format: str) -> TripleFile:
    # XML declares its own encoding. rdflib is handed bytes, because it would open a path or a URL itself.
    raw = read_bytes(path) if rdf_format == "xml" else read_text(path).encode()
    collector = _Collector(path.name)
    try:
        if rdf_format == "xml":  # Alone, expat refuses runaway entities at once. Under rdflib that takes many seconds.
            expat.ParserCreate().Parse(raw, True)
        collector.parse(io.BytesIO(raw), format=rdf_format, publicID=BASE_IRI)
    except Exception as error:  # Each of rdflib's parsers has its own errors.
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"{path}: is not valid RDF ({cause}). Correct that place, or give the file the extension of "
            "its format: .nt, .ttl or .rdf."
        ) from error
    return gather(collector.statements)
