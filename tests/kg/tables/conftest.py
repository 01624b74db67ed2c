import pytest

from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.names import Names
from fieldmark.data.classes.names_review import NamesReview
from fieldmark.pipelines.knowledge.class_index import ClassIndex
from fieldmark.pipelines.knowledge.options import KnowledgeOptions
from fieldmark.pipelines.knowledge.source_settings import SourceSettings
from fieldmark.pipelines.knowledge.tables import read_tables


@pytest.fixture(scope="session")
def read():
    """Read one table as `--attributes` does. `known` is the record of a model's columns."""

    def read_one(path, classes=(), *, known=(), **settings):
        options = KnowledgeOptions(attributes=path, out=path.parent / "e", settings=SourceSettings(**settings))
        model = Embeddings([], record={"columns": list(known)})
        (content,) = read_tables(options, ClassIndex(NamesReview(Names(), options.out), classes, model, ()))
        return content

    return read_one


@pytest.fixture(scope="session")
def facts_of(read):
    def strengths(path, *classes, **options):
        found = read(path, classes, **options).facts
        return {name: {(f.relation, f.value): f.strength for f in facts} for name, facts in found.items()}

    return strengths
