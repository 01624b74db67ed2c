"""What fieldmark asks of a SPARQL endpoint: which entity a name means, and what is said of it."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from urllib.parse import quote

from fieldmark.data.remote.client import Service
from fieldmark.data.remote.title_matching import Hit
from fieldmark.kg.sources.sparql import Endpoint, Row, iri_term, iri_terms, text_term
from fieldmark.kg.sources.statements import (
    BOOKKEEPING,
    DISAMBIGUATES,
    LABEL,
    LONGEST_VALUE,
    REDIRECT,
    Statement,
    followed,
    is_category,
    literal,
)

_DBPEDIA, _ONTOLOGY = "http://dbpedia.org/resource/", "http://dbpedia.org/ontology/"
_NAMED_BY = (
    LABEL,
    "http://www.w3.org/2004/02/skos/core#prefLabel",
    "http://www.wikidata.org/prop/direct/P225",
    "http://dbpedia.org/property/binomial",
    "http://rs.tdwg.org/dwc/terms/scientificName",
)
_STATEMENTS = (
    f"?given ?p ?o . FILTER(!isBlank(?o) && !REGEX(STR(?p), {text_term(BOOKKEEPING)})) "
    f"FILTER(isIRI(?o) || (STRLEN(STR(?o)) <= {LONGEST_VALUE} && "
    '(LANG(?o) = "" || LANG(?o) = "mul" || LANGMATCHES(LANG(?o), "en"))))'
)
_AT_ONCE = 25
_REDIRECT_HOPS = 4


def dbpedia_iri(title: str) -> str:
    """Write a title as DBpedia does, which leaves accents, apostrophes, commas and brackets as they are."""
    return _DBPEDIA + re.sub(r'["#%<>?\[\\\]^`{|}]', lambda found: quote(found[0]), title.replace(" ", "_"))


class RemoteGraph:
    def __init__(self, service: Service) -> None:
        self.service, self.endpoint = service, Endpoint(service)

    def lookup(self, names: Sequence[str]) -> dict[str, list[Hit]]:
        """Give the entities that each IRI, title or label leads to, through redirects."""
        is_iri = {name: bool(re.match(r"https?://", name)) for name in names}
        labelled = self.service.cached("label", [n for n in names if not is_iri[n]], self._by_label, size=_AT_ONCE)
        direct = {name: name if is_iri[name] else dbpedia_iri(name) for name in names}
        kinds: dict[str, dict[str, str] | None] = {}
        level = {*direct.values(), *(iri for iris in labelled.values() for iri in iris or ())}
        for _ in range(_REDIRECT_HOPS):
            kinds |= self.service.cached("kind", sorted(level), self._page_kinds, size=_AT_ONCE)
            redirects = {iri: kind[REDIRECT] for iri, kind in kinds.items() if kind and REDIRECT in kind}
            level = set(redirects.values()) - set(kinds)
        found = {}
        for name in names:
            iris = [direct[name]] if kinds[direct[name]] is not None else labelled.get(name) or []
            ends = {end: kinds.get(end) for end in (followed(iri, redirects) for iri in iris)}
            found[name] = [
                Hit(end, "is a disambiguation page" if DISAMBIGUATES in kind else "")
                for end, kind in ends.items()
                if kind is not None and REDIRECT not in kind
            ]
        return found

    def describe(self, entities: Collection[str], most: float) -> dict[str, list[Statement]]:
        if most < float("inf"):
            sizes = self.service.cached(("size", _STATEMENTS), entities, self._sizes, size=_AT_ONCE)
            entities = [entity for entity in entities if 0 < (sizes[entity] or 0) <= most]
        found = self.service.cached(("statements", _STATEMENTS), entities, self._statements, size=_AT_ONCE)
        return {entity: [Statement(entity, *rest) for rest in listed or ()] for entity, listed in found.items()}

    def _by_label(self, labels: Sequence[str]) -> dict[str, list[str]]:
        terms = [text_term(label) + language for label in labels for language in ("", "@en", "@mul")]
        either = " UNION ".join(f"{{ ?entity {iri_term(predicate)} ?given }}" for predicate in _NAMED_BY)
        found = defaultdict(set)
        for row in self.endpoint.select(["given", "entity"], f"{either} FILTER(isIRI(?entity))", terms):
            if not is_category(row["entity"]["value"]):
                found[row["given"]["value"]].add(row["entity"]["value"])
        return {label: sorted(entities) for label, entities in found.items()}

    def _page_kinds(self, iris: Sequence[str]) -> dict[str, dict[str, str]]:
        """Tell, for each IRI that the graph knows, whether it is a redirect or a disambiguation page."""
        kinds: dict[str, dict[str, str]] = {iri: {} for iri in self.endpoint.count("?given ?p ?o", iri_terms(iris))}
        special = f"?given ?p ?o . FILTER(?p IN (<{_ONTOLOGY}{REDIRECT}>, <{_ONTOLOGY}{DISAMBIGUATES}>))"
        for row in self.endpoint.select(["given", "p", "o"], special, iri_terms(list(kinds))) if kinds else ():
            kinds[row["given"]["value"]][row["p"]["value"].removeprefix(_ONTOLOGY)] = row["o"]["value"]
        return kinds

    def _sizes(self, entities: Sequence[str]) -> dict[str, int]:
        return self.endpoint.count(_STATEMENTS, iri_terms(entities))

    def _statements(self, entities: Sequence[str]) -> dict[str, list[tuple[str, str, str]]]:
        found = defaultdict(list)
        for row in self.endpoint.select(["given", "p", "o"], _STATEMENTS, iri_terms(entities)):
            found[row["given"]["value"]].append(_statement(row)[1:])
        return found


def _statement(row: Row) -> Statement:
    start, value = (row["given"]["value"], row["p"]["value"]), row["o"]
    if value["type"] == "uri":
        return Statement(*start, value["value"])
    # Virtuoso calls some literals `typed-literal`.
    return literal(*start, value["value"], language=value.get("xml:lang"), datatype=value.get("datatype"))
