"""`--triples`: small files whole, and dumps cut down to the classes' neighbourhood."""

from collections.abc import Collection, Sequence
from dataclasses import astuple
from pathlib import Path

from fieldmark.data.base.cache import CacheSection, digest
from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike, file_digest
from fieldmark.data.classes.embeddings import pack, unpack
from fieldmark.kg.sources.dumps import is_dump, read_dumps
from fieldmark.kg.sources.neighbourhood import Traversal
from fieldmark.kg.sources.statements import Statement, gather
from fieldmark.kg.sources.triple_reader import rdf_format, read_triples
from fieldmark.kg.triples import TripleFile

# Raise this when a change makes the same dumps give other statements.
_ENTRY_VERSION = 2
_CACHE = CacheSection("dumps")


def read_triple_files(paths: Sequence[Path], keys: Collection[str], traversal: Traversal) -> dict[PathLike, TripleFile]:
    """Read the files. Beside a dump, N-Triples and Turtle are read as one, since DBpedia keeps labels apart."""
    dumps = [path for path in paths if is_dump(path)]
    joint = [path for path in paths if path in dumps or (dumps and rdf_format(path) in ("nt", "turtle"))]
    files: dict[PathLike, TripleFile] = {path: read_triples(path) for path in paths if path not in joint}
    if joint:
        key = digest(_ENTRY_VERSION, list(map(file_digest, joint)), sorted(keys), astuple(traversal))
        if not (entry := _CACHE.get(key)):
            _CACHE.put(key, entry := {"json": pack(read_dumps(joint, keys, traversal))})
        name = " + ".join(map(str, joint))
        files[name] = gather(Statement(*fields) for fields in unpack(entry["json"]))
        if not files[name].triples:
            raise InputError(f"{name}: names some classes, but states no facts about them. Add the dump that does.")
    return files
