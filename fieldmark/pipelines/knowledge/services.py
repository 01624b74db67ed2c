"""Knowledge from a SPARQL endpoint and from a wiki, for classes that are known only by name."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import replacing
from fieldmark.data.base.progress import log
from fieldmark.data.classes.names import Names, local_name, name_key
from fieldmark.data.classes.names_review import NamesReview
from fieldmark.data.remote.client import Service
from fieldmark.data.remote.title_matching import Match, match_classes
from fieldmark.kg.sources.neighbourhood import informative, neighbourhood
from fieldmark.kg.sources.remote_graph import RemoteGraph
from fieldmark.kg.sources.sparql import endpoint_address
from fieldmark.kg.sources.statements import gather
from fieldmark.kg.sources.triple_reader import tab_line
from fieldmark.kg.sources.wikidata import WIKIDATA, in_words
from fieldmark.kg.triples import Triple, TripleFile
from fieldmark.pipelines.knowledge.class_index import ClassIndex
from fieldmark.pipelines.knowledge.content import SourceContent
from fieldmark.pipelines.knowledge.options import KnowledgeOptions
from fieldmark.text.mediawiki import Wiki, api_address

_BINOMIAL = re.compile(r"[A-Z][a-z]+( [a-z-]{3,}){1,2}")
_GIVEN, _SCIENTIFIC = "from --names", "by its scientific name"


@dataclass
class _Matches:
    titles: dict[str, Match] = field(default_factory=dict)
    entities: dict[str, Match] = field(default_factory=dict)


def read_services(options: KnowledgeOptions, index: ClassIndex) -> Iterator[SourceContent]:
    """Match the classes, write the matches down, and fetch what is known of those that are sure."""
    if not (options.wikipedia or options.sparql):
        return
    settings, classes = options.settings, index.to_fetch()
    contact = settings.contact or os.environ.get("FIELDMARK_CONTACT", "")
    client = contact, settings.timeout, settings.retries, settings.refresh
    wiki = Wiki(Service(api_address(options.wikipedia), *client)) if options.wikipedia else None
    graph = RemoteGraph(Service(endpoint_address(options.sparql), *client)) if options.sparql else None
    matches = _match(classes, index, wiki, graph)
    table = _write_table(index.review, classes, matches)
    _report(matches)
    adding = bool(index.known_classes)  # A model's spaces already say which facts and words matter.
    articles, file = {}, None
    if wiki:
        found = _targets(matches.titles, wiki.service, table)
        articles = {found[title]: text for title, text in wiki.articles(list(found)).items()}
        linked = wiki.linked_articles(list(found), 0 if adding else settings.linked_articles)
        # So that a linked article is never taken for a class's own.
        articles |= {f"linked {number} {title}": text for number, (title, text) in enumerate(linked.items(), start=1)}
        yield SourceContent("articles", wiki.service.name, articles=articles, matches=table)
    if graph:
        found = _targets(matches.entities, graph.service, table)
        statements = neighbourhood(found, graph.describe, settings.traversal)
        statements = in_words(statements if adding else informative(statements), graph.endpoint)
        file = _named(gather(statements), found, index.names, classes)
        yield SourceContent("triples", graph.service.name, triples=file, matches=table)
    if options.save_knowledge:
        _save(Path(options.save_knowledge), articles, file)


def _match(classes: Sequence[str], index: ClassIndex, wiki: Wiki | None, graph: RemoteGraph | None) -> _Matches:
    names, matches = index.names, _Matches()
    given = {name: [cell.strip("<>") for cell in names.others.get(names.key(name), ())] for name in classes}
    scientific = {
        name: [start[0] for other in others if (start := _BINOMIAL.match(other.replace("_", " ")))]
        for name, others in index.identifiers.items()
    }
    if wiki:
        titles = {name: [title for cell in cells if (title := _as_title(cell))] for name, cells in given.items()}
        matches.titles = match_classes(classes, {_GIVEN: titles, _SCIENTIFIC: scientific}, wiki.lookup, wiki.search)
    if graph:
        matches.entities = _entities(graph, wiki, matches.titles, given, scientific)
    return matches


def _as_title(cell: str) -> str:
    """Give the title that a cell names. Of IRIs, only an article's and DBpedia's end in one."""
    if "://" not in cell:
        return cell
    return local_name(cell) if re.search("/(wiki|resource)/", cell) and "wikidata" not in cell else ""


def _entities(
    graph: RemoteGraph,
    wiki: Wiki | None,
    titles: Mapping[str, Match],
    given: Mapping[str, Sequence[str]],
    scientific: Mapping[str, Sequence[str]],
) -> dict[str, Match]:
    iris = {name: [cell for cell in cells if "://" in cell] for name, cells in given.items()}
    items = wiki.wikidata_items([match.target for match in titles.values()]) if wiki else {}
    by_article = {
        name: [WIKIDATA + items[match.target], match.target] if match.target in items else [match.target]
        for name, match in titles.items()
        if match.target
    }
    # A name that is in doubt in the wiki is no safer in a graph that happens to know only one meaning.
    asked = [name for name in given if iris[name] or not titles.get(name, Match()).doubtful]
    named = {name: [*iris[name], *filter(None, map(_as_title, given[name]))] for name in given}
    found = match_classes(asked, {_GIVEN: named, "": by_article, _SCIENTIFIC: scientific}, graph.lookup, None)
    return {name: found.get(name, Match()) for name in given}


def _targets(matches: Mapping[str, Match], service: Service, table: Path) -> dict[str, str]:
    found = {match.target: name for name, match in matches.items() if match.target}
    if not found:
        raise InputError(f"{service.name}: has a sure match for none of the classes. Fill in {table} as --names.")
    return found


def _named(file: TripleFile, found: Mapping[str, str], names: Names, classes: Sequence[str]) -> TripleFile:
    """Write the matched entities as their classes, and keep any other from being taken for one by its name."""
    keys = set(map(names.key, classes))
    short = {e: f"{n} (other)" if names.key(local_name(n)) in keys else n for e, n in file.display_names().items()}
    short |= found
    return TripleFile(sorted({Triple(short[head], relation, short[tail]) for head, relation, tail, _ in file.triples}))


def _notes(matches: _Matches, name: str) -> str:
    both = (("article", matches.titles.get(name)), ("entity", matches.entities.get(name)))
    return "; ".join(f"{kind}: {match.note}" for kind, match in both if match and match.note not in ("", _GIVEN))


def _report(matches: _Matches) -> None:
    for name in matches.titles or matches.entities:
        if notes := _notes(matches, name):
            both = [found[name] for found in (matches.titles, matches.entities) if found]
            taken = next((match.target for match in both if match.target), "nothing")
            say = log.info if all(match.target for match in both) else log.warning
            say("%s: took %s (%s)", name, taken, notes)


def _write_table(review: NamesReview, classes: Sequence[str], matches: _Matches) -> Path:
    for header, found in (("title", matches.titles), ("iri", matches.entities)):
        notes = {name: _notes(matches, name) for name in classes} if header == "iri" else {}
        review.add_column(header, {name: match.target for name, match in found.items()}, notes)
    return review.write()


def _save(folder: Path, articles: Mapping[str, str], file: TripleFile | None) -> None:
    files = {folder / "articles" / f"{_file_name(name)}.txt": text + "\n" for name, text in articles.items()}
    if file:
        files[folder / "triples.tsv"] = "".join(map(tab_line, file.triples))
    if changed := [path for path, text in files.items() if path.exists() and path.read_bytes() != text.encode()]:
        raise InputError(f"{changed[0]}: exists, and differs from what was fetched. Choose another --save-knowledge.")
    for path, text in files.items():
        with replacing(path) as out:
            out.write(text.encode())


def _file_name(name: str) -> str:
    return name if re.fullmatch(r'\w[^/\\:*?"]{0,99}', name) else name_key(name)[:100]
