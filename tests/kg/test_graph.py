import gzip
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldmark import InputError
from fieldmark.data.classes.facts import Fact
from fieldmark.data.classes.names import Names
from fieldmark.kg.fact_matrix import FactColumns
from fieldmark.kg.graph import as_printed
from fieldmark.kg.sources.triple_reader import read_triples
from fieldmark.kg.triples import Triple
from fieldmark.pipelines.knowledge.options import KnowledgeOptions
from fieldmark.pipelines.knowledge.reading import read_knowledge

TURTLE = """@prefix : <http://example.org/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:Q1 rdfs:label "Geai bleu"@fr, "Blue jay"@en ; :genus :Cyanocitta ; :wingSpan 38 .
:Cyanocitta :family :Corvidae . :Hawk :eats :Q1 . :Crow :family :Corvidae ; :wingSpan 90 .
"""


def knowledge(classes=(), attributes=None, triples=None):
    with TemporaryDirectory() as folder:
        options = KnowledgeOptions(attributes=attributes, triples=triples, out=Path(folder, "e"))
        return read_knowledge(options, Names(), classes)


def stated(found, name):
    return {(fact.relation, fact.value) for fact in found.facts_by_class({})[name] if fact.strength}


def test_a_class_is_one_entity_across_sources(write):
    table = write("t.csv", "class,crest\n001.Blue_Jay,yes\nCrow,no\n")
    found = knowledge(attributes=table, triples=[write("a.ttl", TURTLE), write("b.tsv", "blue-jay\tlike\tCROW\n")])
    assert stated(found, "001.Blue_Jay") == {
        ("crest", "yes"),
        ("genus", "Cyanocitta"),
        ("family", "Corvidae"),
        *(("wing span", f"under {size}") for size in (51, 64, 77, 90)),
        ("eats of", "Hawk"),
        ("like", "Crow"),
    }
    assert len({triple.head for triple in found.graph.triples if "jay" in triple.head}) == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.nt.gz", gzip.compress(b"<http://e.org/Jay> <http://e.org/food> <http://e.org/Nuts> .\n", mtime=0)),
        (
            "a.rdf",
            '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="http://e.org/"><r:Description '
            'r:about="http://e.org/Jay"><food>Nuts</food></r:Description></r:RDF>',
        ),
        ("a.tsv", "My triples\r\nTail\tRelation\tHead\r\n\r\nNuts\tfood\t Jay \r\n".encode("utf-16")),
        ("a.csv", "Jay;food;Nuts\n"),
    ],
)
def test_formats(write, name, content):
    assert stated(knowledge(["Jay"], triples=write(name, content)), "Jay") == {("food", "Nuts")}


def test_quotes_and_strengths_in_tsv(write):
    triples = read_triples(write("a.tsv", 'NA\twheels\t17" alloy\t0,5\n"a ""b"""\twheels\tnull\t25%\n')).triples
    assert triples == [Triple("NA", "wheels", '17" alloy', 0.5), Triple('a "b"', "wheels", "null", 0.25)]


def test_iris_that_end_alike_stay_apart(write):
    rows = "Jay\tin\thttp://e.org/genus/1\nCrow\tin\thttp://e.org/family/1\n"
    assert len({t.tail for t in knowledge(["Jay", "Crow"], triples=write("a.tsv", rows)).graph.triples}) == 2


def test_rdf_opens_no_other_file(write):
    secret = write("secret.txt", "hidden")
    xml = (
        f'<!DOCTYPE r [<!ENTITY x SYSTEM "{secret.as_uri()}">]><r:RDF xmlns="http://e.org/" '
        'xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><r:Description r:about="Jay"><food>a&x;</food>'
        "</r:Description></r:RDF>"
    )
    assert [triple.tail for triple in read_triples(write("a.rdf", xml)).triples] == ["a"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", "a\tb\tc\na\tb\n", "a.tsv:2: expected a head"),
        ("a.ttl", "<a> <b>", "not valid RDF"),
        ("a.nt.gz", "plain", "cannot be read"),
    ],
)
def test_bad_triples(write, name, content, message):
    with pytest.raises(InputError, match=message):
        read_triples(write(name, content))


def test_real_dbpedia_triples(real_data):
    found = knowledge(["African_Grey_Hornbill", "Enallagma truncatum"], triples=real_data / "dbpedia-species.nt")
    assert {("family", "Hornbill"), ("genus", "Tockus")} <= stated(found, "African_Grey_Hornbill")


def test_unknown_is_typical_and_a_category_rules_out_the_others():
    facts = [
        [Fact("wing", "blue", 1, True), Fact("family", "A")],
        [Fact("wing", "blue", 0.5, True)],
        [Fact("family", "B")],
    ]
    strengths, known = FactColumns.of(facts).strengths(facts)
    np.testing.assert_allclose(strengths, [[1, 0, 1], [0.5, 0.5, 0.5], [0, 1, 0.75]])
    assert known.tolist() == [[True] * 3, [False, False, True], [True, True, False]]


@given(
    st.lists(st.sampled_from([*'\t\t\t\n,"# ', "head", "relation", "tail", "a", "50", "0.5", "%"]), max_size=30).map(
        "".join
    )
)
def test_any_text_gives_triples_or_a_message(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.tsv"
    path.write_bytes(text.encode())
    with suppress(InputError):
        assert all(t.head and t.relation and t.tail and 0 <= t.strength <= 1 for t in read_triples(path).triples)


def test_as_printed_attributes_share_one_relation(write):
    table = write("t.csv", "class,wing::blue,wing::brown,family\nJay,90,5,Crow\nWren,0,60,Wrens\n")
    triples = as_printed(knowledge(attributes=table).graph).triples
    assert [triple[1:] for triple in triples[:2]] == [("family", "crow", 1), ("has property of", "wing::blue", 1)]
    assert len(triples) == 4
