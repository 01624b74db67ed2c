from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldmark import InputError
from fieldmark.data.tables.class_column import find_class_column
from fieldmark.data.tables.reader import Row, Table


def table(text):
    header, *rows = [line.split(",") for line in text.split("/")]
    return Table(Path("t.csv"), header, [Row(line, cells) for line, cells in enumerate(rows, start=2)])


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ("class,order,species/Insecta,Odonata,Emperor/Insecta,Odonata,Darter", "species"),
        ("class,order,species/Insecta,Odonata,Emperor/Aves,Gruiformes,Coot", "species"),
        ("class,order,insect/Insecta,Odonata,Emperor/Insecta,Odonata,Darter/Insecta,Diptera,Gnat", "insect"),
        ("species,class/Anax imperator,Emperor/Aeshna grandis,Hawker", "class"),
        ("class,species/Bean rust,Bean/Bean spot,Bean", "class"),
        ("species,breed/cat,Manx/cat,Korat/dog,Pug", "breed"),
        ("Class ID (int),Coarse Class Name (str),Class Name (str)/0,Tea,Assam/1,Jam,Plum", "Class Name (str)"),
        ("index,advice,disease_name/0,Prune,Canker/1,Spray,Rust", "disease_name"),
        ("site_name,scientificName/Fen,Anax/Bog,Aeshna", "scientificName"),
        ("Sequence,Family1,Species1/9,Aeshnidae,Anax/4,Gomphidae,Gomphus", "Species1"),
        (",coat,owner name/Pug,short,Ann/Puli,corded,Bo", ""),
        (",dog,coat/1,Pug,short/2,Puli,corded", "dog"),
        ("taxon_id,image,snap,dog/A7,a,a.jpg,Pug/B2,b,b.jpg,Puli", "dog"),
        ("label,name/0,Pug/1,Puli", "name"),
        ("class,engines/737,jet/747,prop", "class"),
        ("species,sex,note/Ruff,m,big/Ruff,f,small/Knot,m,red/Knot,f,grey", "species"),
    ],
)
def test_by_header(text, header):
    assert find_class_column(table(text)).header == header


def test_the_wanted_classes_beat_the_header_and_a_named_column_beats_both():
    birds = table("id,Scientific,English/1,Pica pica,Magpie/2,Corvus corax,Raven")
    assert find_class_column(birds).header == "Scientific"
    assert find_class_column(birds, wanted=["01.raven"]).header == "English"
    assert find_class_column(birds, wanted=["1", "2"]).header == "id"
    assert str(find_class_column(birds, wanted=["Raven"], named="scientific")) == "the column 'Scientific'"
    with pytest.raises(InputError, match=r"no column 'Latin'\. Choose from: id, Scientific, English"):
        find_class_column(birds, named="Latin")


def test_a_chance_match_does_not_beat_the_header():
    fruit = table("name,colour/" + "/".join(f"Fruit {letter},orange" for letter in "abcdefgh"))
    assert find_class_column(fruit, wanted=["Orange", *"stuvwxyz"]).header == "name"


def test_identifiers_alone_are_refused():
    with pytest.raises(InputError, match="no column of class names"):
        find_class_column(table("path,class_id/a.jpg,1/b.jpg,2"))


@settings(derandomize=True, max_examples=40)
@given(st.permutations(range(5)), st.sampled_from([str.upper, str.title, "{} (text)".format]), st.booleans())
def test_the_order_and_style_of_the_columns_never_matter(order, style, repeats):
    rows = [
        list(map(style, ["id", "class", "family", "species", "photo"])),
        ["x1", "Aves", "Corvidae", "Jay", "a.jpg"],
        ["x2", "Aves", "Paridae", "Tit", "b.jpg"],
    ]
    shuffled = table("/".join(",".join(row[index] for index in order) for row in rows))
    assert find_class_column(shuffled, repeats=repeats).position == order.index(3)
