"""`--triples`: small files whole, and dumps cut down to the classes' neighbourhood."""

from collections.abc import Iterator
from dataclasses import astuple

from fieldmark.data.base.cache import CacheSection, digest
from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import file_digest
from fieldmark.data.classes.embeddings import pack, unpack
from fieldmark.kg.sources.dumps import is_dump, read_dumps
from fieldmark.kg.sources.statements import Statement, gather
from fieldmark.kg.sources.triple_reader import rdf_format, read_triples
from fieldmark.pipelines.knowledge.class_index import ClassIndex
from fieldmark.pipelines.knowledge.content import SourceContent
from fieldmark.pipelines.knowledge.options import KnowledgeOptions, as_paths

# Raise this when a change makes the same dumps give other statements.
_ENTRY_VERSION = 2
_CACHE = CacheSection("dumps")


def read_triple_files(options: KnowledgeOptions, index: ClassIndex) -> Iterator[SourceContent]:
    """Beside a dump, N-Triples and Turtle are read as one, since DBpedia keeps labels apart."""
    paths = as_paths(options.triples)
    dumps = [path for path in paths if is_dump(path)]
    joint = [path for path in paths if path in dumps or (dumps and rdf_format(path) in ("nt", "turtle"))]
    for path in paths:
        if path not in joint:
            yield SourceContent("triples", str(path), triples=read_triples(path))
    if joint:
        keys, traversal = {*index.classes(), *index.spelling, *index.names.aliases}, options.settings.traversal
        key = digest(_ENTRY_VERSION, list(map(file_digest, joint)), sorted(keys), astuple(traversal))
        if not (entry := _CACHE.get(key)):
            _CACHE.put(key, entry := {"json": pack(read_dumps(joint, keys, traversal))})
        name, file = " + ".join(map(str, joint)), gather(Statement(*fields) for fields in unpack(entry["json"]))
        if not file.triples:
            raise InputError(f"{name}: names some classes, but states no facts about them. Add the dump that does.")
        yield SourceContent("triples", name, triples=file)
