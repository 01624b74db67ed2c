"""Wikidata's numbered items and properties in words, and its amounts with their units."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from fieldmark.data.classes.names import local_name
from fieldmark.data.tables.quantities import convert
from fieldmark.kg.sources.sparql import Endpoint, iri_terms
from fieldmark.kg.sources.statements import LABEL, WIKIDATA_PROPERTY, Statement

WIKIDATA = "http://www.wikidata.org/entity/"
_WIKIBASE = "http://wikiba.se/ontology#"
_NO_UNIT = WIKIDATA + "Q199"  # The number one.
# The direct statements are those of the best rank.
_AMOUNTS = (
    f"?given ?claim ?statement . ?statement a <{_WIKIBASE}BestRank> ; ?p ?value . "
    f"?value <{_WIKIBASE}quantityAmount> ?amount ; <{_WIKIBASE}quantityUnit> ?unit . "
    'FILTER(STRSTARTS(STR(?p), "http://www.wikidata.org/prop/statement/value/P"))'
)
_SYMBOLS = {
    **{"micrometre": "µm", "millimetre": "mm", "centimetre": "cm", "metre": "m", "kilometre": "km"},
    **{"milligram": "mg", "gram": "g", "kilogram": "kg", "tonne": "t", "ounce": "oz", "pound": "lb"},
    **{"millilitre": "ml", "cubic centimetre": "cc", "litre": "l", "inch": "in", "foot": "ft"},
    **{"watt": "w", "kilowatt": "kw", "horsepower": "hp", "percent": "%"},
}


def in_words(statements: Sequence[Statement], endpoint: Endpoint) -> list[Statement]:
    """Label Wikidata's items and properties, and put units in the latter: `mass (g)`. The rest passes as it is."""
    properties = {s.predicate: WIKIDATA + s.relation for s in statements if s.predicate.startswith(WIKIDATA_PROPERTY)}
    items = {s.value for s in statements if s.kind == "entity" and s.value.startswith(WIKIDATA)}
    labels = _labels({*items, *properties.values()}, endpoint)
    names = {predicate: labels.get(item, local_name(item)) for predicate, item in properties.items()}
    amounts = _amounts({(s.subject, s.predicate) for s in statements if s.lacks_unit}, endpoint)
    measured = {(amount.subject, amount.predicate) for amount, _ in amounts}
    return [
        *(
            s if s.lacks_unit else s._replace(predicate=names.get(s.predicate, s.predicate))
            for s in statements
            if (s.subject, s.predicate) not in measured
        ),
        *(s._replace(predicate=names[s.predicate] + (f" ({unit})" if unit else "")) for s, unit in amounts),
        *(Statement(item, LABEL, labels[item], "text") for item in sorted(items) if item in labels),
    ]


def _labels(entities: Iterable[str], endpoint: Endpoint) -> dict[str, str]:
    def fetch(some: Sequence[str]) -> dict[str, str]:
        pattern = f'?given <{LABEL}> ?o . FILTER(LANG(?o) = "en" || LANG(?o) = "mul")'
        rows = endpoint.select(["given", "o"], pattern, iri_terms(some))
        english_last = sorted(rows, key=lambda row: row["o"]["xml:lang"] == "en")
        return {row["given"]["value"]: row["o"]["value"] for row in english_last}

    found = endpoint.service.cached("english or mul", sorted(entities), fetch, size=100)
    return {entity: label for entity, label in found.items() if label}


def _amounts(wanted: set[tuple[str, str]], endpoint: Endpoint) -> list[tuple[Statement, str]]:
    """Give the amounts of these subjects and predicates, each in its predicate's commonest unit if it converts."""

    def fetch(some: Sequence[str]) -> dict[str, list[tuple[str, float, str]]]:
        found = defaultdict(list)
        for row in endpoint.select(["given", "p", "amount", "unit"], _AMOUNTS, iri_terms(some)):
            predicate = WIKIDATA_PROPERTY + local_name(row["p"]["value"])
            found[row["given"]["value"]].append((predicate, float(row["amount"]["value"]), row["unit"]["value"]))
        return found

    found = endpoint.service.cached("amounts", sorted({subject for subject, _ in wanted}), fetch, size=25)
    rows = sorted(
        (subject, predicate, amount, unit)
        for subject, own in found.items()
        for predicate, amount, unit in own or ()
        if (subject, predicate) in wanted
    )
    units = {unit: local_name(unit) for *_, unit in rows}
    units |= {unit: _SYMBOLS.get(label, label) for unit, label in _labels(units, endpoint).items()} | {_NO_UNIT: ""}
    uses = Counter((predicate, units[unit]) for _, predicate, _, unit in rows)
    usual = {predicate: unit for (predicate, unit), _ in reversed(uses.most_common())}
    amounts = []
    for subject, predicate, amount, item in rows:
        unit = units[item]
        with suppress(ValueError):
            amount, unit = convert(amount, unit, usual[predicate]), usual[predicate]
        amounts.append((Statement(subject, predicate, f"{amount:.10g}", "number"), unit))
    return amounts
