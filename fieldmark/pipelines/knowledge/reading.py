"""Reading every source of knowledge, and matching their names to one list of classes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fieldmark.data.classes.embeddings import Embeddings, Space, pack
from fieldmark.data.classes.facts import Fact
from fieldmark.data.classes.names import Names
from fieldmark.data.classes.names_review import NamesReview
from fieldmark.kg.graph import CLASS_MARK, merge
from fieldmark.kg.numeric_triples import split_off_numbers
from fieldmark.kg.triples import Triple, TripleFile
from fieldmark.pipelines.knowledge.class_index import ClassIndex
from fieldmark.pipelines.knowledge.content import SourceContent
from fieldmark.pipelines.knowledge.knowledge import Knowledge, Source
from fieldmark.pipelines.knowledge.name_checks import check_names
from fieldmark.pipelines.knowledge.options import KnowledgeOptions
from fieldmark.pipelines.knowledge.readers import READERS


class _Matched(NamedTuple):
    source: Source
    facts: dict[str, list[Fact]]  # By class key.
    triples: list[Triple]


def read_knowledge(
    options: KnowledgeOptions,
    names: Names,
    classes: Sequence[str] = (),
    *,
    known: Embeddings | None = None,
    fallback: Sequence[str] = (),
    review: NamesReview | None = None,
) -> Knowledge:
    """Read the sources. The classes are `classes`, else the tables' rows and the articles' names, else `fallback`.

    Args:
        known: an existing model's embeddings, whose spellings and readings of columns stand.
        review: the matching that the command has done so far, which goes into the same names table.
    """
    earlier = review or NamesReview(names, options.out)
    review = earlier.continued(names)
    index = ClassIndex(review, classes, known or Embeddings([]), fallback)
    read = [(content, index.add(content)) for reader in READERS for content in reader(options, index)]
    for content, keys in read:
        review.tell_apart(content.keys or keys)
    if wiser := review.contradicted():
        return read_knowledge(options, wiser, classes, known=known, fallback=fallback, review=earlier)
    read.sort(key=lambda pair: pair[0].triples is not None)
    matched = [
        _match_triples(content, content.triples, index) if content.triples else _match_rows(content, keys, index)
        for content, keys in read
    ]
    sources = [each.source for each in matched]
    check_names(sources, review, is_listed=bool(index.wanted), stop=options.settings.unmatched == "stop")
    uses = Counter(other for others in index.identifiers.values() for other in dict.fromkeys(map(names.key, others)))
    texts = defaultdict(list)
    for content, keys in read:
        for name, text in content.articles.items():
            texts[keys[name]].append(text)
    return Knowledge(
        classes=index.classes(),
        graph=merge([each.facts for each in matched], [triple for each in matched for triple in each.triples]),
        articles={key: "\n".join(parts) for key, parts in sorted(texts.items())},
        class_vectors={content.space: _own_space(content, keys) for content, keys in read if content.vectors},
        sources=sources,
        identifiers={
            names.key(other): names.key(name)
            for name, others in index.identifiers.items()
            for other in others
            if uses[names.key(other)] == 1
        },
        review=review,
    )


def _source(content: SourceContent, keys: Iterable[str], given: list[str], index: ClassIndex) -> Source:
    classes, present = index.classes(), set(keys)
    covered = [name for key, name in classes.items() if key in present]
    missing = [name for key, name in classes.items() if key not in present]
    source = Source(content.kind, content.path, covered, missing, given, content.matches, content.columns)
    return replace(source, class_column=content.class_column)


def _match_rows(content: SourceContent, keys: dict[str, str], index: ClassIndex) -> _Matched:
    given = [index.spelling.get(key, name) for name, key in (content.keys or keys).items()]
    source = _source(content, keys.values(), given, index)
    return _Matched(source, {keys[name]: facts for name, facts in content.facts.items()}, [])


def _match_triples(content: SourceContent, file: TripleFile, index: ClassIndex) -> _Matched:
    """Rewrite entities as classes, where their label or the end of their IRI names one."""
    display = file.display_names()
    found = index.find(name for entity in display for name in file.names_of(entity))
    keys = {entity: found[name] for entity in display for name in file.names_of(entity) if name in found}
    display |= {entity: CLASS_MARK + key for entity, key in keys.items()}
    marked = [triple._replace(head=display[triple.head], tail=display[triple.tail]) for triple in file.triples]
    measured, others = split_off_numbers(marked, known=index.known_columns)
    ends = Counter(end for triple in marked for end in (triple.head, triple.tail))
    counts = {name: ends[CLASS_MARK + key] for key, name in index.classes().items()}
    unmatched = [file.names_of(entity)[0] for entity in display if entity not in keys]
    source = _source(content, keys.values(), unmatched, index)
    return _Matched(replace(source, columns=measured.columns, triples=counts), measured.facts, others)


def _own_space(content: SourceContent, keys: dict[str, str]) -> Embeddings:
    vectors, placement = np.stack(list(content.vectors.values())), {"columns": pack(content.vector_columns)}
    space = Space(vectors, np.ones(len(vectors), dtype=bool), placement)
    return Embeddings([keys[name] for name in content.vectors], {content.space: space})
