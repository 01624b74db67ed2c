"""Triple files: tab-separated text, and RDF through rdflib."""

import re
from collections.abc import Sequence
from pathlib import Path

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import content_suffix, read_lines
from fieldmark.data.tables.class_column import header_key
from fieldmark.data.tables.optional_header import is_aside
from fieldmark.data.tables.quantities import read_quantity
from fieldmark.data.tables.reader import Row, is_comment, read_rows
from fieldmark.kg.triples import Triple, TripleFile

_RDF_FORMATS = {".nt": "nt", ".ntriples": "nt", ".ttl": "turtle", ".rdf": "xml", ".xml": "xml", ".owl": "xml"}
_HEADERS = (  # Of the head, the relation and the tail.
    {"head", "subject", "source", "class", "species", "entity", "s", "h", "from", "node", "src", "name", "start"},
    {
        "relation",
        "relationship",
        "rel",
        "predicate",
        "property",
        "attribute",
        "trait",
        "p",
        "r",
        "type",
        "edge",
        "label",
    },
    {"tail", "object", "target", "value", "o", "t", "to", "dst", "end"},
)
_STRENGTH_HEADERS = {"strength", "weight", "score", "confidence", "probability", "certainty", "share"}
_LEAST_TOP_PERCENTAGE = 10


def rdf_format(path: Path) -> str | None:
    """Give rdflib's name for a file's format, or None for a table."""
    if content_suffix(path) in (".jsonld", ".json", ".n3", ".trig", ".nq"):
        raise InputError(f"{path}: this format is not read. Convert it to N-Triples (.nt) or Turtle (.ttl).")
    return _RDF_FORMATS.get(content_suffix(path))


def read_triples(path: Path) -> TripleFile:
    if syntax := rdf_format(path):
        from fieldmark.kg.sources.rdf import read_rdf  # rdflib is slow to import.

        file = read_rdf(path, syntax)
    else:
        file = TripleFile(_separated_triples(path))
    if not file.triples:
        raise InputError(f"{path}: holds no triples. Write each as head<TAB>relation<TAB>tail, or use RDF.")
    return file


def _rows(path: Path) -> list[Row]:
    lines = [] if content_suffix(path) == ".xlsx" else read_lines(path)
    if not any("\t" in line for _, line in lines):
        return read_rows(path)
    return [Row(number, tab_separated(line)) for number, line in lines]


def tab_separated(line: str) -> list[str]:
    # Not CSV's quoting, in which the lone quote of `17" wheels` would swallow the lines after it.
    return [_unquote(cell) for cell in line.rstrip().lstrip(" ").split("\t")]


def tab_line(triple: Triple) -> str:
    """Write a triple so that `tab_separated` reads it back, and not as a comment."""
    return "\t".join('"' + cell.replace('"', '""') + '"' if cell[0] in '"#' else cell for cell in triple[:3]) + "\n"


def _unquote(cell: str) -> str:
    cell = " ".join(cell.split())
    return cell[1:-1].replace('""', '"').strip() if re.fullmatch(r'"([^"]|"")*"', cell) else cell


def _separated_triples(path: Path) -> list[Triple]:
    rows = [row for row in _rows(path) if row.filled and not is_comment(row.cells)]
    for index, row in enumerate(rows[:10]):
        if order := _header_order(row, rows):
            rows = [_in_order(other, row, order) for other in rows[index + 1 :] if other.cells != row.cells]
            break
    else:
        rows = rows[next((index for index, row in enumerate(rows[:10]) if row.filled > 1), 0) :]
    triples = []
    for row in rows:
        cells = row.cells
        if len(cells) not in (3, 4) or not all(cells[:3]):
            raise InputError(
                f"{path}:{row.line}: expected a head, a relation and a tail, got {cells}.\n"
                "Write the line as head<TAB>relation<TAB>tail, e.g. Blue Jay<TAB>crown<TAB>blue."
            )
        strength = _strength(cells[3], path, row.line) if cells[3:] and cells[3] else 1.0
        triples.append(Triple(cells[0], cells[1], cells[2], strength))
    return _as_shares(triples, rows, path)


def _in_order(row: Row, header: Row, order: Sequence[int]) -> Row:
    """Put the head, the relation, the tail and the strength first, and drop the header's other columns."""
    others = [position for position in range(len(header.cells)) if position not in order]
    named = [position for position in others if header_key(header.cells[position]) in _STRENGTH_HEADERS]
    strength = named[:1] or [position for position in others if position == 3 and not is_aside(header.cells[3])]
    cells = row.cells + [""] * (len(header.cells) - len(row.cells))
    return Row(row.line, [cells[position] for position in (*order, *strength)] + cells[len(header.cells) :])


def _as_shares(triples: list[Triple], rows: Sequence[Row], path: Path) -> list[Triple]:
    """Take plain strengths for percentages if most of them can only be so."""
    is_plain = [any(row.cells[3:]) and not row.cells[3].endswith("%") for row in rows]
    given = [triple.strength for triple, plain in zip(triples, is_plain, strict=True) if plain and triple.strength]
    high = [row for triple, row in zip(triples, rows, strict=True) if triple.strength > 1]
    if not high:
        return triples
    if len(high) <= len(given) / 2 or max(given) <= _LEAST_TOP_PERCENTAGE:
        raise InputError(
            f"{path}:{high[0].line}: the strength {high[0].cells[3]} is over 1, but the strengths do not look like "
            "percentages. Write each from 0 to 1, or with a % sign."
        )
    return [t._replace(strength=t.strength / 100) if plain else t for t, plain in zip(triples, is_plain, strict=True)]


def _header_order(row: Row, rows: Sequence[Row]) -> list[int] | None:
    """Give the positions of the head, the relation and the tail, if this row names them."""
    words = [header_key(cell).split() for cell in row.cells]
    keys = [
        each[0] if each[1:] in (["id"], ["name"], ["type"], ["entity"], ["node"]) else " ".join(each) for each in words
    ]
    found = [next((index for index, key in enumerate(keys) if key in role), -1) for role in _HEADERS]
    if -1 not in found:
        return found
    # Two of the three are enough above the first triple, unless the middle one is in use as a relation.
    in_place = sum(key in role for key, role in zip(keys, _HEADERS, strict=False))
    if len(keys) >= 3 and in_place == 2 and row is next(each for each in rows if each.filled > 2 or each is row):
        return (
            None if any(each.cells[1:2] == row.cells[1:2] and each.cells != row.cells for each in rows) else [0, 1, 2]
        )
    return None


def _strength(cell: str, path: Path, line: int) -> float:
    quantity = read_quantity(cell, decimal="," if "," in cell else ".")
    if quantity is None or quantity.unit not in ("", "%") or not 0 <= quantity.low == quantity.high <= 100:
        raise InputError(f"{path}:{line}: the fourth field is '{cell}'. Write a strength from 0 to 1, or drop it.")
    return quantity.low / 100 if quantity.unit else quantity.low
