import bz2
import json
import unicodedata
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fieldmark
from fieldmark import InputError
from fieldmark.data.remote.title_matching import is_same_name
from fieldmark.text.corpus import Corpus, prose
from fieldmark.text.tokens import _WORD, words


def dump(*pages):
    body = "".join(
        f"<page><title>T</title><ns>{space}</ns>{more}<revision><text>{escape(text)}</text></revision></page>"
        for space, more, text in pages
    )
    return f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/"><siteinfo/>{body}</mediawiki>'.encode()


@pytest.mark.parametrize(
    ("wikitext", "expected"),
    [
        ("{{Box|a={{b|c}}|d}}The '''Boeing 737''' [[fly|flies]] over [[wren]]s", "the boeing 737 flies over wrens"),
        ('a<ref name="x">{{cite|no}} <i>no</i></ref> b<ref name=y /> c<!-- no -- <b> --> d&nbsp;e', "a b c d e"),
        ("a\n{| class=x\n| no {{x\n|}}\n|}\nb [http://e.org/no c]", "a b c"),
        ("[[File:A.jpg|thumb|A [[jay]] sits]] b [[Category:Birds]] [[de:Vogel]]", "a jay sits b"),
    ],
)
def test_prose(wikitext, expected):
    assert " ".join(words(prose(wikitext))) == expected


@given(st.lists(st.sampled_from([*"[]{}|<>:\n-!/ ", "{{", "}}", "[[", "<ref>", "</ref>", "<!--", "word"]), max_size=40))
def test_markup_never_costs_the_words_before_it(parts):
    assert words(prose("first " + "".join(parts)))[0] == "first"


@given(st.text())
def test_the_quick_tokeniser_is_the_pattern(text):
    assert words(text) == _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def test_shards_and_extracted_text(write):
    files = [
        write(
            "1.xml-p1p9.bz2", bz2.compress(dump((0, "", "One jay"), (0, '<redirect title="A"/>', "no"), (1, "", "no")))
        ),
        write("2.xml", dump((0, "", "Two"))),
        write("wiki_00", json.dumps({"id": "1", "title": "No", "text": "Three\nbirds"}) + "\n"),
    ]
    assert list(Corpus(files)) == [["one", "jay"], ["two"], ["three", "birds"]]
    with pytest.raises(InputError, match="not a whole Wikipedia dump"):
        list(Corpus([write("cut.xml", dump((0, "", "Two"))[:-20])]))


def test_pretraining_serves_other_classes_too(write, tmp_path, empty_cache):
    write("dump/1.xml.bz2", bz2.compress(dump((0, "", "small brown birds sing " * 50))))
    write("dump/SHA256SUMS", "abc")

    def stages(name):
        for number in range(2):
            write(f"{name}/{name} {number}.txt", f"a small {name} sings {number}")
        options = {"articles": tmp_path / name, "corpus": tmp_path / "dump", "dim": 4}
        return fieldmark.build_embeddings(out=tmp_path / "e.safetensors", **options).stages

    assert stages("wren")["corpus"] is not None
    assert [stage for stage, seconds in stages("jay").items() if seconds is not None] == ["text"]


@pytest.mark.parametrize(
    ("name", "title", "expected"),
    [
        ("Artic_Tern", "Arctic tern", True),
        ("Chuck_will_Widow", "Chuck-will's-widow", True),
        ("Le_Conte_Sparrow", "LeConte's sparrow", True),
        ("Eastern_Grebe", "Western grebe", False),
        ("Audi A4", "Audi S4", False),
        ("Boeing 737-30000", "Boeing 737-300000", False),
        ("Plover", "Lover", False),
    ],
)
def test_near_spellings(name, title, expected):
    assert is_same_name(name, title) == expected


def test_the_printed_preset(write, tmp_path):
    table = write("t.csv", "class,wing::blue,wing::brown,family\nBlue Jay,90,5,Crow\nWren,0,60,Wrens\n")
    write("a/Blue Jay.txt", "the blue jay is loud")
    write("a/Wren.txt", "it is small")
    options = {"attributes": table, "articles": tmp_path / "a", "dim": 4, "settings": {"preset": "printed"}}
    spaces = fieldmark.build_embeddings(out=tmp_path / "e.safetensors", **options).embeddings.spaces
    assert {name: space.covered.tolist() for name, space in spaces.items()} == dict.fromkeys(
        ("transr", "word2vec"), [True] * 2
    )
