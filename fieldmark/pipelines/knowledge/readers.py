"""A reader for each kind of source. To add a kind, write one and list it in `READERS`."""

from collections.abc import Callable, Iterator
from pathlib import Path

from fieldmark.data.classes.vector_files import read_vectors, vector_columns
from fieldmark.pipelines.knowledge.class_index import ClassIndex
from fieldmark.pipelines.knowledge.content import SourceContent
from fieldmark.pipelines.knowledge.options import KnowledgeOptions, as_paths
from fieldmark.pipelines.knowledge.services import read_services
from fieldmark.pipelines.knowledge.tables import read_tables
from fieldmark.pipelines.knowledge.triple_files import read_triple_files
from fieldmark.text.articles import read_articles

Reader = Callable[[KnowledgeOptions, ClassIndex], Iterator[SourceContent]]


def read_article_folders(options: KnowledgeOptions, index: ClassIndex) -> Iterator[SourceContent]:
    for path in as_paths(options.articles):
        yield SourceContent("articles", str(path), articles=read_articles(path))


def read_class_vectors(options: KnowledgeOptions, index: ClassIndex) -> Iterator[SourceContent]:
    for space, path in (options.class_vectors or {}).items():
        vectors, columns = read_vectors(Path(path), prefer=space), vector_columns(Path(path))
        yield SourceContent("class vectors", str(path), vectors=vectors, space=space, vector_columns=columns)


# Those that name classes come before those that look the classes up.
READERS: tuple[Reader, ...] = (read_tables, read_article_folders, read_class_vectors, read_triple_files, read_services)
