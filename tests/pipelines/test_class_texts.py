import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.facts import Fact
from fieldmark.pipelines.training.class_texts import VIEWS, class_texts, readable, with_text


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("012.Yellow_headed_Blackbird", "yellow headed blackbird"),
        ("Tomato___Late_blight", "tomato late blight"),
        ("GoldenRetriever", "golden retriever"),
        ("Granny-Smith", "granny smith"),
        ("Ford F-150 Regular Cab 2012", "ford f-150 regular cab 2012"),
        ("Parus major Linnaeus, 1758", "parus major"),
        ("Mésange bleue", "mésange bleue"),
        ("柴犬", "柴犬"),
        *((code, "") for code in ("12", "sp_A", "class_3", "OTU 17", "n02085620", "B2", "Species B")),
    ],
)
def test_a_name_is_reduced_to_its_words(name, words):
    assert readable(name) == words


def test_a_text_holds_all_that_is_known_of_a_class():
    facts = {
        name: [Fact("genus", genus), Fact("family", family), Fact("wing", colour), Fact("diet", "seeds")]
        for name, genus, family, colour in [
            ("Blue_Jay", "Cyanocitta", "Corvidae", "blue"),
            ("Steller_Jay", "Cyanocitta", "Corvidae", "black"),
            ("Rook", "Corvus", "Corvidae", "black"),
            ("sp_A", "Parus", "Paridae", "blue"),
        ]
    }
    known = Embeddings(
        [*facts, "7"],
        facts=facts,
        record={"aliases": {"cyanocitta cristata": "blue jay"}},
        descriptions={"Blue_Jay": "It has a crest"},
    )
    jay, coded = (
        dict(zip(VIEWS, text.views("bird"), strict=True)) for text in class_texts(known, ["Blue_Jay", "sp_A"])
    )
    assert jay["photo of its kind"] == "a photo of a blue jay bird."
    assert jay["other names"] == "a photo of a cyanocitta cristata, a kind of bird."
    assert jay["groups"] == "a photo of a blue jay, a kind of cyanocitta, corvidae."
    assert jay["looks"] == "a photo of a blue jay. blue wing. It has a crest."
    assert coded["name"] == "parus"
    assert with_text(known) == list(facts)


@given(st.text(min_size=1, max_size=30))
def test_any_name_gives_a_text_for_every_view_or_none_for_its_name(name):
    views = class_texts(Embeddings([name]), [name])[0].views("bird")
    assert [bool(view) for view in views] == [bool(readable(name))] * 4 + [False] * 3
