import pytest

from fieldmark.report.headline import Among, headline

NAMES = {"1.Common_Tern": "Common Tern", "2.Arctic_Tern": "Arctic Tern", "3.Rook": "Rook"}


def worded(shares, *, sure=None, unknown=False, familiarity=1.0, allowed=3, ask=()):
    answer = {
        "predictions": [{"class": name, "probability": share} for name, share in zip(NAMES, shares, strict=False)],
        "answer": sure and dict(zip(("name", "rank", "probability"), sure, strict=True)),
        "unknown": unknown,
        "ask": ask,
        "familiarity": familiarity,
    }
    found = headline(answer, Among(NAMES, allowed, 0.25, "ticked"))
    return found.kind, f"{found.sentence} {found.note}"


@pytest.mark.parametrize(
    ("found", "kind", "text"),
    [
        (
            worded([1, 0], sure=("1.Common_Tern", "class", 1)),
            "sure",
            "This is very likely Common Tern. Over 99.9% likely, among all 3 classes.",
        ),
        (
            worded([0.85, 0.15], sure=("1.Common_Tern", "class", 0.85), allowed=2),
            "sure",
            "This is probably Common Tern. 85.0% likely, among the 2 classes that you ticked.",
        ),
        (
            worded([0.6, 0.39], sure=("Sterna", "genus", 0.99)),
            "doubtful",
            "This is in the genus Sterna, perhaps Common Tern. "
            "99.0% for Sterna and 60.0% for Common Tern, among all 3 classes.",
        ),
        (
            worded([0.5, 0.4]),
            "doubtful",
            "This may be Common Tern or Arctic Tern. 50.0% and 40.0% likely, among all 3 classes.",
        ),
        (
            worded([0.9, 0.1]),
            "doubtful",
            "This may be Common Tern. 90.0% among all 3 classes, but it could be a look-alike that the model lacks.",
        ),
        (
            worded([0.9, 0.1], unknown=True, familiarity=-1, ask=[{"fact": "bill", "values": ["red"]}]),
            "unknown",
            "Unknown: this looks like none of the 3 classes. It may be something else, or a poor photo of Common Tern.",
        ),
        (worded([0.5, 0.05]), "doubtful", "This may be Common Tern. 50.0% likely, among all 3 classes."),
        (
            worded([1], sure=("1.Common_Tern", "class", 1), allowed=1),
            "doubtful",
            "This could be Common Tern. You ticked no other class. Among all 3, it has 25.0%.",
        ),
        (
            worded([0.9, 0.1], unknown=True, allowed=2),
            "excluded",
            "This looks like none of the 2 classes that you ticked. It is more like a class that you left out.",
        ),
        (
            worded([1], unknown=True, familiarity=-1, allowed=1),
            "unknown",
            "Unknown: this looks like none of the 3 classes. "
            "It may be something else, or too small or blurred to tell.",
        ),
    ],
)
def test_each_kind_of_answer_in_words(found, kind, text):
    assert found == (kind, text)


@pytest.mark.parametrize(
    ("name", "rank", "named"), [("Hound Group", "group", "Hound Group"), ("Sea_birds", "level1", "group Sea birds")]
)
def test_a_rank_is_named_once_and_in_words(name, rank, named):
    assert worded([0.6, 0.39], sure=(name, rank, 0.99))[1].startswith(f"This is in the {named}, perhaps")
