"""`--triples`: small files whole, and dumps cut down to the classes' neighbourhood."""

from collections.abc import Collection, Sequence
from dataclasses import astuple
from pathlib import Path

from fieldmark.data.base.cache import CacheSection, digest
from fieldmark.data.base.files import PathLike, content_suffix, file_digest
from fieldmark.data.classes.embeddings import pack, unpack
from fieldmark.kg.sources.dumps import is_dump, read_dumps
from fieldmark.kg.sources.neighbourhood import Traversal
from fieldmark.kg.sources.statements import Statement, gather
from fieldmark.kg.sources.triple_reader import RDF_FORMATS, read_triples
from fieldmark.kg.triples import TripleFile

_CACHE = CacheSection("dumps")


def read_triple_files(paths: Sequence[Path], keys: Collection[str], traversal: Traversal) -> dict[PathLike, TripleFile]:
    """Read the files. Beside a dump, N-Triples and Turtle are read as one, since DBpedia keeps labels apart."""
    dumps = [path for path in paths if is_dump(path)]
    joint = [
        path for path in paths if path in dumps or (dumps and RDF_FORMATS.get(content_suffix(path)) in ("nt", "turtle"))
    ]
    files: dict[PathLike, TripleFile] = {path: read_triples(path) for path in paths if path not in joint}
    if joint:
        key = digest(list(map(file_digest, joint)), sorted(keys), astuple(traversal))
        if not (entry := _CACHE.get(key)):
            _CACHE.put(key, entry := {"json": pack(read_dumps(joint, keys, traversal))})
        files[" + ".join(map(str, joint))] = gather(Statement(*fields) for fields in unpack(entry["json"]))
    return files
