"""A small Wikipedia and a small DBpedia about CUB's birds, made from the test data's articles and taxonomy.

The titles follow Wikipedia's conventions, so that CUB's names miss them as they would miss the real ones.
"""

import csv
import re

from fieldmark.data.classes.names import name_key
from fieldmark.kg.sources.remote_graph import dbpedia_iri

DBO, LABEL = "http://dbpedia.org/ontology/", "http://www.w3.org/2000/01/rdf-schema#label"
HOSTS = [f"Caf{letter} {number}" for letter in "éōe" for number in range(90)]
_EPONYMS = "Anna|Baird|Bewick|Brandt|Brewer|Clark|Harris|Heermann|Henslow|Lincoln|Scott|Swainson|Wilson|Forster"
_RENAMED = {
    "artic tern": "Arctic tern",
    "cardinal": "Northern cardinal",
    "sayornis": "Phoebe (bird)",
    "chuck will widow": "Chuck-will's-widow",
    "black and white warbler": "Black-and-white warbler",
    "cape may warbler": "Cape May warbler",
    "eared grebe": "Black-necked grebe",
}
REDIRECTS = {
    "Sayornis": "Phoebe (bird)",
    "Eared grebe": "Black-necked grebe",
    "Chuck will widow": "Chuck-will's-widow",
    "Whisky jay": "Blue jay",
    "Northern blue jay": "Blue jay#Subspecies",
    "Ruppell vulture": "Rüppell's vulture",
}
OTHER_PAGES = {
    "Cardinal": "'''Cardinal''' may refer to:\n* [[Northern cardinal]]\n* [[Cardinal number]]",
    "Cardinal number": "A cardinal number is a count.",
    "Mercury": "Several things have this name. __DISAMBIG__",
    "Rüppell's vulture": "Rüppell's vulture is a large brown bird of the Sahel.\n== References ==\nA book.",
    "Songbird": "A songbird has a syrinx.",
}


def title_of(name):
    key = name_key(name)
    hyphened = re.sub(r"(\w+) (\w+ed)(?= )", r"\1-\2", key.capitalize())
    return _RENAMED.get(key) or re.sub(rf"^({_EPONYMS})s?\b", r"\1's", hyphened)


def birds(data):
    with (data / "taxonomy.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def redirects(data):
    by_science = {bird["scientific_name"]: title_of(bird["class"]) for bird in birds(data)}
    return by_science | REDIRECTS


def pages(data):
    texts = {name_key(path.stem): path.read_text(encoding="utf-8") for path in (data / "articles").iterdir()}
    articles = {
        # The first 4,000 characters keep the wiki quick to load.
        title_of(bird["class"]): texts[name_key(bird["class"])][:4000].replace("songbird", "[[songbird]]")
        for bird in birds(data)
    }
    return articles | OTHER_PAGES | {source: f"#REDIRECT [[{target}]]" for source, target in redirects(data).items()}


def triples(data):
    def link(head, relation, tail):
        return f"<{dbpedia_iri(head)}> <{DBO}{relation}> <{dbpedia_iri(tail)}> ."

    def text(head, predicate, value):
        return f"<{dbpedia_iri(head)}> <{predicate}> {value} ."

    for number, bird in enumerate(birds(data)):
        title, genus = title_of(bird["class"]), f"{bird['genus']} (genus)"
        yield from (link(title, "genus", genus), link(genus, "family", bird["family"]))
        yield from (link(title, "order", bird["order"]), link(title, "kingdom", "Animal"))
        yield from (text(title, LABEL, f'"{title}"@en'), text(title, DBO + "wikiPageID", f'"{number}"'))
        yield text(title, DBO + "catalogue", f'"{7000 + number}"')
    yield from (link(source, "wikiPageRedirects", to) for source, to in redirects(data).items() if "#" not in to)
    yield link("Cardinal", "wikiPageDisambiguates", "Northern cardinal")
    yield from (link("Animal", "member", f"Creature {number}") for number in range(600))
    yield link("Animal", "domain", "Eukaryote")
    yield from (link("Rüppell's vulture", "host", host) for host in HOSTS)
    yield text("Rüppell's vulture", DBO + "span", '"240"^^<http://www.w3.org/2001/XMLSchema#integer>')
    yield from (text("Rüppell's vulture", DBO + "motto", value) for value in ('"hoch"@de', '"high"@en'))
    yield from (text(title, LABEL, '"Robin"@en') for title in ("Erithacus", "Turdus"))
    yield from (text(title, LABEL, '"Garden friend"') for title in ("Erithacus", "Category:Garden friend"))
    yield from (data / "dbpedia-species.nt").read_text(encoding="utf-8").splitlines()
    # Wikidata's shape.
    item, claim = "http://www.wikidata.org/entity/", "http://www.wikidata.org/prop/"
    yield f'<{item}Q1> <{claim}direct/P225> "Upupa epops" .'
    yield f"<{item}Q1> <{claim}direct/P171> <{item}Q2> ."
    yield f"<{item}Q1> <{claim}P171> <{item}statement/Q1-a> ."
    yield from (
        f'<{item}{name}> <{LABEL}> "{label}"@en .' for name, label in (("Q2", "Upupa"), ("P171", "parent taxon"))
    )
    yield from wikidata_birds(item, claim)


def wikidata_birds(item, claim):
    """Birds named only in `mul`, with media, an unknown value, and amounts whose units only their statements hold."""
    base, decimal = "http://wikiba.se/ontology#", "^^<http://www.w3.org/2001/XMLSchema#decimal>"
    labels = {"Q10": "Alpha", "Q11": "Beta", "Q12": "Gamma", "Q13": "Avis", "Q41803": "gramme"}
    yield from (f'<{item}{name}> <{LABEL}> "{label}"@mul .' for name, label in labels.items())
    labels = {"Q41803": "gram", "Q11570": "kilogram", "Q573": "day", "P2067": "mass", "P7770": "incubation"}
    yield from (f'<{item}{name}> <{LABEL}> "{label}"@en .' for name, label in labels.items())
    for bird in ("Q10", "Q11", "Q12"):
        yield f"<{item}{bird}> <{claim}direct/P171> <{item}Q13> ."
        yield f"<{item}{bird}> <{claim}direct/P181> <http://commons.wikimedia.org/wiki/Special:FilePath/{bird}.png> ."
        yield f"<{item}{bird}> <{claim}direct/P51> <http://commons.wikimedia.org/wiki/Special:FilePath/{bird}.ogg> ."
        yield f"<{item}{bird}> <{claim}direct/P141> <http://www.wikidata.org/.well-known/genid/{bird}> ."
    amounts = [
        ("Q10", "P2067", 20, "Q41803", True),
        ("Q10", "P2067", 999, "Q41803", False),
        ("Q11", "P2067", 800, "Q41803", True),
        ("Q12", "P2067", 3.5, "Q11570", True),
        ("Q12", "P7770", 40, "Q573", True),
    ]
    for number, (bird, name, amount, unit, is_best) in enumerate(amounts):
        statement, value = f"<{item}statement/{bird}-{number}>", f"<http://www.wikidata.org/value/{number}>"
        yield f"<{item}{bird}> <{claim}{name}> {statement} ."
        yield f"{statement} <{claim}statement/value/{name}> {value} ."
        yield f'{value} <{base}quantityAmount> "{amount}"{decimal} .'
        yield f"{value} <{base}quantityUnit> <{item}{unit}> ."
        if is_best:
            yield f"{statement} <http://www.w3.org/1999/02/22-rdf-syntax-ns#type> <{base}BestRank> ."
            yield f'<{item}{bird}> <{claim}direct/{name}> "{amount}"{decimal} .'
