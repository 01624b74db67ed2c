"""RDF statements from any reader, and the one rule by which they become triples and labels."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from fieldmark.data.base.errors import listing
from fieldmark.data.base.progress import log
from fieldmark.data.classes.names import local_name
from fieldmark.kg.triples import Triple, TripleFile

BASE_IRI = "http://fieldmark.invalid/"
LABEL = "http://www.w3.org/2000/01/rdf-schema#label"
LONGEST_VALUE = 100
REDIRECT, DISAMBIGUATES, PAGE_LINK = "wikiPageRedirects", "wikiPageDisambiguates", "wikiPageWikiLink"
NAMING = ("label", "prefLabel", "altLabel", "name", "scientificName", "vernacularName")
# Matched against a whole predicate, by Python and by SPARQL alike.
BOOKKEEPING = (
    "(^|[/#])(sameAs|seeAlso|differentFrom|depiction|thumbnail|isPrimaryTopicOf|wasDerivedFrom|comment|abstract|"
    "image[A-Za-z0-9]*|caption|wordnet_type|wikiPage(ID|RevisionID|Length|ExternalLink|UsesTemplate|"
    "InterLanguageLink|OutDegree|Extracted|Modified|EditLink|HistoryLink|RevisionLink|Disambiguates))$"
    "|wikidata.org/prop/(P[0-9]+|direct-normalized/.*|direct/P(18|373|910|1343))$"
    "|wikiba.se/|schema.org/(description|version|dateModified)$"
)
_BOOKKEEPING = re.compile(BOOKKEEPING)
# Maps, recordings and other media, and the stand-in for an unknown value.
_NOT_A_VALUE = re.compile(r"commons\.wikimedia\.org/(wiki/Special:FilePath|data)/|/\.well-known/genid/")
WIKIDATA_PROPERTY = "http://www.wikidata.org/prop/direct/"
_NUMERIC = re.compile("(integer|int|long|decimal|double|float)$|dbpedia.org/datatype/", re.IGNORECASE)


class Statement(NamedTuple):
    subject: str
    predicate: str
    value: str
    kind: str = "entity"  # Or text, number, or foreign for text in a language other than English.

    @property
    def relation(self) -> str:
        return local_name(self.predicate)

    @property
    def is_name(self) -> bool:
        return self.kind != "entity" and self.relation in NAMING

    @property
    def is_fact(self) -> bool:
        if self.is_name or self.relation == REDIRECT or _BOOKKEEPING.search(self.predicate):
            return False
        return not _NOT_A_VALUE.search(self.value) if self.kind == "entity" else 0 < len(self.value) <= LONGEST_VALUE

    @property
    def lacks_unit(self) -> bool:
        """Wikidata's direct statements give 3 kg and 3 g alike as 3."""
        return self.kind == "number" and self.predicate.startswith(WIKIDATA_PROPERTY)


def literal(subject: str, predicate: str, text: str, *, language: str | None, datatype: str | None) -> Statement:
    # Wikidata gives a name that all languages share, such as a taxon's, only as `mul`.
    is_english = (language or "en").lower().startswith(("en", "mul"))
    kind = "number" if _NUMERIC.search(datatype or "") else "text" if is_english else "foreign"
    return Statement(subject, predicate, " ".join(text.split()), kind)


def is_category(iri: str) -> bool:
    """A Wikipedia category can have the very name of the class that it is about."""
    return "/Category:" in iri or "/Template:" in iri


def gather(statements: Iterable[Statement]) -> TripleFile:
    file, redirects, unitless = TripleFile(), {}, set()
    for statement in statements:
        if statement.is_name:
            labels = file.labels.setdefault(statement.subject, [])
            is_preferred = statement.relation in ("label", "prefLabel") and statement.kind != "foreign"
            if not is_category(statement.subject):
                labels.insert(0 if is_preferred else len(labels), statement.value)
        elif statement.relation == REDIRECT:
            redirects[statement.subject] = statement.value
        elif statement.lacks_unit:
            unitless.add(statement.relation)
        elif statement.is_fact:
            file.triples.append(Triple(statement.subject, statement.relation, statement.value))
    if unitless:
        log.warning("Left out Wikidata's amounts that come with no unit: %s", listing(sorted(unitless)))
    for source in redirects:  # Its names are other names for what it leads to.
        target = followed(source, redirects)
        file.labels[target] = [*file.names_of(target), *file.names_of(source)]
    return file


def followed(entity: str, redirects: dict[str, str], *, most: int = 5) -> str:
    for _ in range(most):
        entity = redirects.get(entity, entity)
    return entity
