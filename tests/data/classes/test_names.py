import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldmark import InputError
from fieldmark.data.classes.class_lists import read_class_list
from fieldmark.data.classes.names import Names, misspelt_pairs, name_key


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("001.Black_footed_Albatross", "black footed albatross"),
        ("Black-footed albatross", "black footed albatross"),
        ("  BLACK  footed\u00a0albatross ", "black footed albatross"),
        ("737-300", "737 300"),
        ("12", "12"),
        ("1.5 litre", "1 5 litre"),
        ("Brewer’s Blackbird", "brewers blackbird"),
        (unicodedata.normalize("NFD", "Mésange"), "mésange"),
        ("NA", "na"),
    ],
)
def test_name_key(name, key):
    assert name_key(name) == key


@given(st.text("abcé1 _-", min_size=1).filter(lambda text: text.strip(" _-")))
def test_case_spacing_and_unicode_form_never_matter(name):
    respelt = unicodedata.normalize("NFD", name.upper().replace(" ", "_").replace("-", "  "))
    assert name_key(respelt) == name_key(name)


def test_two_spellings_in_one_list_are_an_error():
    with pytest.raises(InputError, match="'Blue_Jay' and 'blue jay' are the same class"):
        Names().index(["Blue_Jay", "Crow", "blue jay"], where="photos")


@pytest.mark.parametrize(
    "written", ["Noctua pronuba (Linnaeus, 1758)", "Noctua pronuba L.", "Noctua pronuba Hübner, 1803"]
)
def test_a_scientific_name_matches_without_its_authority(written):
    assert Names().match([written], ["Noctua_pronuba"]) == {written: "Noctua_pronuba"}
    assert Names().match(["noctua pronuba"], [written]) == {"noctua pronuba": written}


def test_an_ambiguous_authority_matches_nothing():
    assert Names().match(["Aus bus L.", "Aus bus Mill."], ["Aus bus"]) == {}


def test_other_names_and_iris(write):
    names = Names.read(
        write("names.csv", "class;other\nArtic_Tern;Arctic tern;http://dbpedia.org/resource/Sterna_paradisaea\n")
    )
    assert names.key("arctic-tern") == names.key("Sterna paradisaea") == "artic tern"


def test_the_names_table_may_have_notes_and_any_column_order(write):
    names = Names.read(write("names.csv", "latin,Class,notes\nPica pica,Magpie,checked\nCorvus corax,Raven,checked\n"))
    assert (names.key("Pica pica"), names.key("checked")) == ("magpie", "checked")


def test_a_name_given_to_two_classes_is_an_error(write):
    with pytest.raises(InputError, match=r"names.csv:2: 'robin' names both"):
        Names.read(write("names.csv", "American Robin,robin\nEuropean Robin,robin\n"))


def test_saved_names_join_new_ones():
    joined = Names({"folder": "folder", "latin": "folder"}).over({"table": "table", "latin": "table"})
    assert joined.key("table") == joined.key("latin") == "folder"


def test_a_near_miss_gets_a_suggestion():
    with pytest.raises(InputError, match=r"'Artic Tern': did you mean 'Arctic_Tern'"):
        Names().resolve(["Artic Tern"], ["Arctic_Tern", "Crow"], where="list.txt")


def test_model_years_are_not_misspellings():
    assert misspelt_pairs(["Audi S4 Sedan 2007", "Artic Tern"], ["Audi S4 Sedan 2012", "Arctic Tern"]) == [
        ("Artic Tern", "Arctic Tern")
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Wren\r\n\r\n  NA  \r\n# a comment\r\n"),
        ("a.txt", "Wren\nNA".encode("utf-16")),
        ("a.txt", "\ufeffclass\nWren\nNA\nWren\n"),
        ("a.csv", "My list\nid;Species\n1;Wren\n2;NA\n"),
    ],
)
def test_class_lists(write, name, content):
    assert read_class_list(write(name, content)) == ["Wren", "NA"]
