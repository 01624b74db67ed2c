import math
import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fieldmark.report.explanation_page import ExplanationPage
from fieldmark.report.headline import Headline
from fieldmark.report.overlays import placed_marks
from fieldmark.vision.explain.exemplars import box_around
from fieldmark.vision.explain.explanation import Case, Explanation, Mark, SeenFact

NAMES = {"1.Blue_Jay": "Blue Jay", "2.Rook": "Rook"}
UNSEEN = Case("1.Blue_Jay", 0.9, 0, {"prototype": 0.99, "facts": 0.01}, [], None, {"wing": "blue"}, {"2.Rook": 0.58})
SEEN = Case("2.Rook", 0.1, 9, {"global": 1}, [Mark((0, 0, 0.2, 0.2), 0.5, [])], np.ones((2, 2)), {}, {})


def unfolded(*cases, unknown=False, size=(200, 100)):
    """Give the page without what is folded away."""
    explanation, headline = Explanation(list(cases), unknown, cases[1].name, []), Headline("sure", "Said.", "")
    page = BeautifulSoup(ExplanationPage(explanation, headline, NAMES, Image.new("RGB", size)).whole(), "html.parser")
    for fold in page.select("details"):
        fold.decompose()
    return page.main


def test_a_class_without_photos_is_explained_in_words_and_shows_no_other_classs_boxes():
    page = unfolded(UNSEEN, SEEN)
    assert "never been shown Blue Jay" in page.text
    assert "resemble Rook" in page.text
    assert not page.select(".frame")
    assert not re.search(r"0\.58|prototype|_", page.text)


def test_the_facts_that_were_found_are_the_numbered_marks():
    seen = [
        SeenFact("wing color", "<b>blue", True, True, (0.5, 0.2, 0.75, 0.6)),
        SeenFact("crest", "tall", True, False, None),
        SeenFact("bill", "red", False, True, (0.1, 0.1, 0.2, 0.2)),
    ]
    page = unfolded(replace(SEEN, seen=seen), UNSEEN)
    assert [" ".join(line.text.split()) for line in page.select(".legend li")] == [
        "1 wing color <b>blue: expected, and seen here",
        "– crest tall: expected, but not found",
        "2 bill red: seen here, but not expected",
    ]
    frames = [[float(frame[key]) for key in ("x", "y", "width", "height")] for frame in page.select(".frame")]
    assert frames == [[20, 10, 20, 10], [100, 20, 50, 40]]


def test_training_patches_are_still_shown_when_facts_are_the_marks():
    marks = [Mark((0, 0, 0.2, 0.2), 0.5, [np.zeros((4, 4, 3), np.uint8)])]
    case = replace(SEEN, marks=marks, seen=[SeenFact("bill", "red", True, True, (0.1, 0.1, 0.2, 0.2))])
    explanation = Explanation([case], False, None, [])
    parts = ExplanationPage(explanation, Headline("sure", "", ""), NAMES, Image.new("RGB", (9, 9))).parts("photo")
    assert ["A like place in a photo of Rook" in parts[part] for part in ("marks", "reasons")] == [False, True]


@pytest.mark.parametrize("size", [(200, 100), (900, 1)])
def test_the_filters_places_are_marked_unless_the_photo_is_unknown(size):
    frames = [unfolded(SEEN, UNSEEN, unknown=unknown, size=size).select(".frame") for unknown in (False, True)]
    assert list(map(len, frames)) == [1, 0]


PLACES = st.tuples(*[st.sampled_from([0, 0.1, 0.45, 0.5, 0.55, 1])] * 2)


@given(st.lists(PLACES, max_size=6), st.sampled_from([(900, 900), (900, 600), (500, 900), (900, 300)]))
def test_no_number_hides_another_or_leaves_the_photo(places, size):
    marks = placed_marks([box_around(place) for place in places], size)
    assert all(math.dist((a.x, a.y), (b.x, b.y)) >= 2 * a.radius for a, b in combinations(marks, 2))
    assert all(m.radius <= m.x <= size[0] - m.radius and m.radius <= m.y <= size[1] - m.radius for m in marks)
