import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldmark.data.classes.readable import readable, readable_names


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("144.Common_Tern", "Common Tern"),
        ("Tomato___Late_blight", "Tomato Late blight"),
        ("Tomato__Tomato_mosaic_virus", "Tomato mosaic virus"),
        ("n02085620-Chihuahua", "Chihuahua"),
        ("Chow_Chow", "Chow Chow"),
        ("http://dbpedia.org/resource/Arctic_tern", "Arctic tern"),
    ],
)
def test_numbering_and_underscores_go(name, expected):
    assert readable(name) == expected


@pytest.mark.parametrize("name", ["BMW 3 Series 2012", "737-800", "1.5 litre", "F/A-18", "n02085620", "007", "_"])
def test_other_names_stay(name):
    assert readable(name) == name


def test_two_classes_never_read_alike():
    names = ["n02012849-crane", "n03126707-Crane", "001.Rook"]
    assert list(readable_names(names).values()) == ["n02012849-crane", "n03126707-Crane", "Rook"]


@given(st.sets(st.text("aA1._ ", min_size=1, max_size=5), max_size=12))
def test_distinct_names_stay_distinct(names):
    assert len(set(readable_names(names).values())) == len(names)
