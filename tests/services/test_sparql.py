import json
from email.utils import formatdate
from time import time
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyoxigraph import Store
from sample_knowledge import DBO, HOSTS, wikidata_birds

import fieldmark
from fieldmark import InputError
from fieldmark.data.classes.fact_text import describe
from fieldmark.data.remote.client import Service
from fieldmark.data.remote.title_matching import Hit
from fieldmark.kg.sources.neighbourhood import Traversal, neighbourhood
from fieldmark.kg.sources.remote_graph import RemoteGraph, dbpedia_iri
from fieldmark.kg.sources.sparql import Endpoint, iri_term, text_term
from fieldmark.kg.sources.triple_reader import read_triples

VULTURE, JAY = "http://dbpedia.org/resource/Rüppell's_vulture", dbpedia_iri("Blue jay")


@pytest.fixture
def graph(relay, virtuoso):
    relay.target = virtuoso
    return RemoteGraph(Service(relay.url))


def short(statements):
    return {(each.relation, each.value.rpartition("/")[2]) for each in statements if each.is_fact}


def test_paging_under_a_row_cap_and_past_the_sort_limit_loses_no_row(graph, relay):
    hosts = {("host", host.replace(" ", "_")) for host in HOSTS}
    assert short(graph.describe([VULTURE], float("inf"))[VULTURE]) == hosts | {("span", "240"), ("motto", "high")}
    assert "SELECT+%2A" in relay.requests[-1].body


def test_a_neighbourhood_has_its_depth_and_neither_hubs_nor_bookkeeping(graph):
    near = {("genus", "Cyanocitta_(genus)"), ("order", "Passeriformes"), ("kingdom", "Animal"), ("catalogue", "7072")}
    assert short(neighbourhood([JAY], graph.describe, Traversal(depth=1))) == near
    assert short(neighbourhood([JAY], graph.describe, Traversal(depth=3))) == near | {("family", "Corvidae")}
    assert ("domain", "Eukaryote") in short(neighbourhood([JAY], graph.describe, Traversal(hub_size=700)))
    assert short(
        neighbourhood([JAY], graph.describe, Traversal(only=("genus", DBO + "order"), skipped=("genus",)))
    ) == {("order", "Passeriformes")}


def test_titles_labels_and_iris_lead_to_entities(graph):
    odd = 'x" } UNION { ?entity ?p ?given } # \\u0022 > <'
    assert graph.lookup(["Whisky jay", "Ruppell vulture", "Garden friend", "Cardinal", "Robin", JAY, odd]) == {
        "Whisky jay": [Hit(JAY)],
        "Ruppell vulture": [Hit(VULTURE)],
        "Garden friend": [Hit(dbpedia_iri("Erithacus"))],
        "Cardinal": [Hit(dbpedia_iri("Cardinal"), "is a disambiguation page")],
        "Robin": [Hit(dbpedia_iri("Erithacus")), Hit(dbpedia_iri("Turdus"))],
        JAY: [Hit(JAY)],
        odd: [],
    }


def test_wikidatas_shape(virtuoso, write, tmp_path):
    table = write("t.csv", "class,scientific name,crest\nHoopoe,Upupa epops,yes\nOther,Nulla avis,no\n")
    built = fieldmark.build_embeddings(attributes=table, sparql=virtuoso, out=tmp_path / "e.safetensors", dim=4)
    facts = {fact[:2] for fact in built.embeddings.facts["Hoopoe"] if fact.relation not in ("crest", "scientific name")}
    assert facts == {("parent taxon", "Upupa")}


def test_wikidatas_labels_media_and_units(virtuoso, write, tmp_path):
    options = {"classes": write("c.txt", "Alpha\nBeta\nGamma\n"), "out": tmp_path / "e.safetensors", "dim": 4}
    built = fieldmark.build_embeddings(sparql=virtuoso, save_knowledge=tmp_path / "saved", **options).embeddings
    assert {name: describe(facts) for name, facts in built.facts.items()} == {
        "Alpha": {"parent taxon": "Avis", "mass": "20 g"},
        "Beta": {"parent taxon": "Avis", "mass": "800 g"},
        "Gamma": {"parent taxon": "Avis", "mass": "3500 g", "incubation day": "40"},
    }
    assert fieldmark.build_embeddings(triples=tmp_path / "saved/triples.tsv", **options).embeddings.facts == built.facts


def test_a_file_of_wikidatas_direct_statements_gives_no_amounts(write, caplog):
    lines = wikidata_birds("http://www.wikidata.org/entity/", "http://www.wikidata.org/prop/")
    file = read_triples(write("a.nt", "\n".join(line for line in lines if "/direct/" in line or "#label" in line)))
    assert {(file.names_of(t.head)[0], t.relation) for t in file.triples} == {
        (name, "P171") for name in ("Alpha", "Beta", "Gamma")
    }
    assert "no unit: P2067, P7770" in caplog.text


@given(st.text(st.characters(codec="utf-8") | st.sampled_from('"\\>{}u0 \n')))
def test_no_name_changes_the_shape_of_a_query(name):
    query = f"SELECT ?given WHERE {{ VALUES ?given {{ {text_term(name)} }} }}"
    (row,) = Store().query(query)
    assert len(row["given"].value) == len(name)
    assert not set(iri_term(name)[1:-1]) & set('<>"{}\\ \n')


def test_virtuosos_own_timeout_is_never_taken_for_an_answer(virtuoso):
    endpoint = Endpoint(Service(f"{virtuoso}?timeout=1500", retries=0))
    heavy = "?given ?p ?o . ?a ?b ?c . ?d ?e ?f . ?g ?h ?i . FILTER(STR(?c) < CONCAT(STR(?f), STR(?i)))"
    with pytest.raises(InputError, match="timed out"):
        endpoint.count(heavy, [iri_term(JAY)])


@pytest.mark.parametrize(
    "partial",
    [
        (200, {"X-SQL-State": "S1TAT"}, json.dumps({"results": {"bindings": []}}).encode()),
        (200, {}, b'{"results": {"bindings": [java.util.concurrent.TimeoutException'),
        (500, {}, b"java.util.concurrent.TimeoutException"),
    ],
)
def test_a_query_that_times_out_is_split(graph, relay, partial):
    relay.faults = [partial]
    found = graph.describe([JAY, VULTURE], float("inf"))
    assert (len(short(found[JAY])), len(short(found[VULTURE])), relay.waits) == (4, 272, [])


def test_retry_after_is_honoured_and_a_dropped_connection_retried(graph, relay):
    later = formatdate(time() + 60, usegmt=True)
    relay.faults = [(429, {"Retry-After": "7"}, b""), "drop", (503, {"Retry-After": later}, b""), (200, {}, b"<html>")]
    assert len(short(graph.describe([JAY], float("inf"))[JAY])) == 4
    assert relay.waits == pytest.approx([7, 2, 60, 8], rel=0.2)


@pytest.mark.parametrize(
    ("fault", "requests"), [((500, {}, b"Broken"), 5), ((400, {}, b""), 1), ((429, {"Retry-After": "9999"}, b""), 1)]
)
def test_retries_are_capped(graph, relay, fault, requests):
    relay.faults = [fault] * 9
    with pytest.raises(InputError, match="Check the address"):
        graph.describe([JAY], float("inf"))
    assert len(relay.requests) == requests


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_keeps_the_query(relay, virtuoso, status):
    relay.faults = [(status, {"Location": "/moved"}, b""), (status, {"Location": virtuoso}, b"")]
    assert Endpoint(Service(relay.url)).count(f"?given <{DBO}genus> ?o", [iri_term(JAY)]) == {JAY: 1}
    assert relay.requests[0] == relay.requests[1]


@pytest.mark.parametrize(("location", "requests"), [("/{}", 6), ("ftp://127.0.0.1:{port}/", 1), ("file:///none", 1)])
def test_redirects_are_few_and_stay_on_the_web(graph, relay, location, requests):
    port = urlsplit(relay.url).port
    relay.faults = [(302, {"Location": location.format(hop, port=port)}, b"") for hop in range(20)]
    with pytest.raises(InputError, match="Pass the final address"):
        graph.describe([JAY], float("inf"))
    assert len(relay.requests) == requests
