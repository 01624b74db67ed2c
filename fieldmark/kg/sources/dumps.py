"""Triple files that are too large to hold, read once to find the classes and once more for each hop from them."""

import re
import string
from codecs import BOM_UTF8
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from io import BytesIO
from pathlib import Path

import pyoxigraph as ox

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.files import check_expansion, content_suffix, open_bytes
from fieldmark.data.base.progress import log, track
from fieldmark.data.classes.names import local_name, name_key
from fieldmark.kg.sources.neighbourhood import Traversal, neighbourhood
from fieldmark.kg.sources.statements import BASE_IRI, NAMING, REDIRECT, Statement, followed, is_category, literal
from fieldmark.kg.sources.triple_reader import rdf_format, tab_separated

DUMP_BYTES = 32 * 2**20
_BLOCK_BYTES = 4 * 2**20  # Also the longest line.
_REDIRECT_HOPS = 3
_WHOLE_TRIPLE = re.compile(rb"(<[^<>]*>|_:\S+)\s+<[^<>]*>\s+.*\.\s*")
_LITERAL = re.compile(rb'"((?:[^"\\\n]+|\\.)*+)"')
_NAMING_ENDS = tuple(f"{relation}>".encode() for relation in NAMING)
_ESCAPE = re.compile(r"\\u([0-9A-Fa-f]{4})")
_SEPARATORS = (string.punctuation + string.whitespace).encode()

Filter = Callable[[bytes], Iterable[bytes]]  # Picks, from a block of whole lines, those worth parsing.


def is_dump(path: Path) -> bool:
    if content_suffix(path) in (".xlsx", ".csv") or rdf_format(path) == "xml":
        return False
    with open_bytes(path) as file:
        return len(file.read(DUMP_BYTES + 1)) > DUMP_BYTES


def read_dumps(paths: Sequence[Path], keys: Collection[str], traversal: Traversal) -> list[Statement]:
    """Give the neighbourhood of the entities that have one of these name keys, across all the files."""
    dumps = [_Dump(path) for path in paths]
    naming = [statement for dump in dumps for statement in dump.naming(keys)]
    if not naming:
        raise InputError(
            f"{listing(paths)}: no entity has the name of a class, by its IRI, a label or a redirect. Add the file of "
            "labels as one more --triples, or give each class's IRI in a table and pass it as --names."
        )

    def describe(entities: Collection[str], most: float) -> dict[str, list[Statement]]:
        found: dict[str, list[Statement]] = defaultdict(list)
        sizes: Counter[str] = Counter()
        for statement in (statement for dump in dumps for statement in dump.about(set(entities))):
            sizes[statement.subject] += statement.is_fact
            if sizes[statement.subject] <= most:
                found[statement.subject].append(statement)
        return {entity: statements for entity, statements in found.items() if sizes[entity] <= most}

    redirects = {each.subject: each.value for each in naming if each.relation == REDIRECT}
    classes = {followed(each.subject, redirects) for each in naming}
    described = describe(classes, float("inf"))
    for _ in range(_REDIRECT_HOPS):
        further = [s for entity in classes for s in described.get(entity, ()) if s.relation == REDIRECT]
        if further:
            naming += further
            classes = {followed(entity, {s.subject: s.value for s in further}) for entity in classes}
            described = describe(classes, float("inf"))
    kept = neighbourhood(
        classes, lambda ends, most: described if most == float("inf") else describe(ends, most), traversal
    )
    for dump in dumps:
        if dump.bad_lines:
            log.warning("%s: skipped %d lines that are not triples.", dump.path, len(dump.bad_lines))
    return sorted({*kept, *(each for each in naming if each.is_name or each.relation == REDIRECT)})


class _Dump:
    """Where each line is a triple, as in DBpedia's dumps, only the lines that pass a filter on bytes are parsed."""

    def __init__(self, path: Path) -> None:
        self.path, self.format = path, rdf_format(path)
        self.bad_lines: set[int] = set()
        with open_bytes(path) as file:
            sample = file.read(2**16).removeprefix(BOM_UTF8)
        start = [line for line in sample.split(b"\n")[:-1] if line.strip() and not line.startswith(b"#")]
        is_plain_turtle = self.format == "turtle" and start and all(map(_WHOLE_TRIPLE.fullmatch, start))
        self.by_line = self.format in (None, "nt") or bool(is_plain_turtle)
        self.end_of_subject = b">" if self.format else b"\t"
        # Only lines about the classes are parsed later, so a file of another kind would pass as having none.
        if b"\0" in sample:
            raise InputError(
                f"{path}: is not UTF-8 text. Decompress it, or end its name in .gz, .bz2 or .xz if it is one of those."
            )
        if self.by_line and start and not any(map(self._parse, start)):
            raise InputError(
                f"{path}: is read as {'N-Triples' if self.format else 'head<TAB>relation<TAB>tail'}, going by its "
                f"name, but starts with '{start[0][:80].decode(errors='replace').strip()}'. Give it the extension of "
                "its format: .nt, .ttl, .rdf or .tsv."
            )
        self.bad_lines.clear()

    def naming(self, keys: Collection[str]) -> Iterator[Statement]:
        """Yield the statements that show an entity to have one of the name keys, by its IRI or by a label."""
        wanted, seen = {_reduced(key.encode()) for key in keys}, set()

        def may_match(name: bytes) -> bool:
            if name.isascii() and b"%" not in name and b"\\" not in name:
                return _reduced(name) in wanted
            text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), name.decode(errors="replace"))
            return name_key(local_name(f"http://./{text.replace(' ', '_')}")) in keys

        def select(block: bytes) -> Iterator[bytes]:
            end = self.end_of_subject
            subjects = {line.partition(end)[0] for line in BytesIO(block)}
            found = {s for s in subjects if may_match(s.rpartition(b"/")[2].rpartition(b"#")[2] if b"://" in s else s)}
            yield from self._lines_of(found, block) if found else ()
            for text in _LITERAL.finditer(block):
                at = text.start()
                if block[max(0, at - 80) : at].rstrip().endswith(_NAMING_ENDS) and may_match(text[1]):
                    yield block[block.rfind(b"\n", 0, at) + 1 : block.index(b"\n", at)]

        for each in self._statements(select):
            is_label = each.is_name and name_key(each.value) in keys
            is_telling = each.subject not in seen or each.relation == REDIRECT
            if (is_label or (is_telling and name_key(local_name(each.subject)) in keys)) and not is_category(
                each.subject
            ):
                seen.add(each.subject)
                yield each

    def about(self, entities: set[str]) -> Iterator[Statement]:
        # N-Triples may write what is not ASCII as \uXXXX, in either case.
        forms = {
            "".join(char if char.isascii() else form.format(char, ord(char)) for char in entity)
            for entity in entities
            for form in ("{0}", r"\u{1:04X}", r"\u{1:04x}")
        }
        frames = ("<{}",) if self.format else ("{}", '"{}"', " {}", "{} ", " {} ")  # A cell may be quoted or padded.
        subjects = {frame.format(form).encode() for form in forms for frame in frames}
        return (s for s in self._statements(lambda block: self._lines_of(subjects, block)) if s.subject in entities)

    def _lines_of(self, subjects: set[bytes], block: bytes) -> list[bytes]:
        end = self.end_of_subject
        return [line[:-1] for line in BytesIO(block) if line.partition(end)[0] in subjects]

    def _statements(self, select: Filter) -> Iterator[Statement]:
        with open_bytes(self.path) as file:
            if not self.by_line:
                try:
                    yield from _from_quads(ox.parse(file, ox.RdfFormat.TURTLE, base_iri=BASE_IRI, lenient=True))
                except (SyntaxError, MemoryError) as error:
                    raise InputError(f"{self.path}: is not valid RDF ({error}). Correct that place.") from error
                return
            for block in track(iter(lambda: file.read(_BLOCK_BYTES), b""), f"Reading {self.path.name}", unit="blocks"):
                rest = file.readline(_BLOCK_BYTES)
                check_expansion(file, self.path)
                if len(rest) == _BLOCK_BYTES:
                    raise InputError(f"{self.path}: has a line of over {_BLOCK_BYTES >> 20} MB. Write a triple a line.")
                for line in select(block.removeprefix(BOM_UTF8) + rest + b"\n"):
                    yield from self._parse(line)

    def _parse(self, line: bytes) -> list[Statement]:
        try:
            if self.format:
                return list(_from_quads(ox.parse(line, ox.RdfFormat.N_TRIPLES, lenient=True)))
            head, relation, tail = tab_separated(line.decode())[:3]
            return [Statement(head, relation, tail)]
        except (SyntaxError, ValueError):
            if line.strip() and not line.startswith(b"#"):
                self.bad_lines.add(hash(line))
            return []


def _reduced(name: bytes) -> bytes:
    """Reduce a name further than `name_key` does, and faster, so that no match is missed."""
    bare = name.lower().translate(None, _SEPARATORS)
    return bare.lstrip(b"0123456789") or bare


def _from_quads(quads: Iterable[ox.Quad]) -> Iterator[Statement]:
    for quad in quads:
        subject, value = quad.subject, quad.object
        if isinstance(subject, ox.NamedNode) and isinstance(value, ox.NamedNode):
            yield Statement(subject.value, quad.predicate.value, value.value)
        elif isinstance(subject, ox.NamedNode) and isinstance(value, ox.Literal):
            yield literal(
                subject.value, quad.predicate.value, value.value, language=value.language, datatype=value.datatype.value
            )
