"""One round of matching for all sources, and the table that corrects it."""

import csv
from pathlib import Path

import pytest

from fieldmark import InputError
from fieldmark.data.classes.fact_text import describe
from fieldmark.data.classes.names import Names
from fieldmark.pipelines.knowledge.options import KnowledgeOptions
from fieldmark.pipelines.knowledge.reading import read_knowledge


@pytest.fixture
def know(tmp_path):
    def run(tables, classes=(), names=None, **sources):
        options = KnowledgeOptions(attributes=tables, out=tmp_path / "model", **sources)
        return read_knowledge(options, Names.read(names), classes)

    return run


def shown(knowledge):
    return {name: describe(facts) for name, facts in knowledge.facts_by_class({}).items()}


def rows_of(path):
    return list(csv.reader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_one_tables_scientific_names_lead_to_the_next_table(write, know):
    sizes = write("sizes.csv", "Species1,ear (mm)\nLepus europaeus,95\nMicrotus agrestis,11\n")
    diets = write("diets.csv", "Scientific,English,food\nLepus europaeus,Brown Hare,grass\nTalpa europaea,Mole,worms\n")
    assert shown(know([sizes, diets], ["brown_hares"])) == {"brown_hares": {"ear": "95 mm", "food": "grass"}}


def test_a_taxonomy_serves_as_a_names_table(write, know):
    rows = "Hare,Lagomorpha,Leporidae,Lepus europaeus\nRabbit,Lagomorpha,Leporidae,Oryctolagus cuniculus\n"
    names = write("n.csv", "class,order,family,scientific_name\n" + rows)
    sizes = write("t.csv", "species,ear (mm)\nLepus europaeus,95\nOryctolagus cuniculus,65\n")
    assert shown(know(sizes, ["Hare", "Rabbit"], names)) == {"Hare": {"ear": "95 mm"}, "Rabbit": {"ear": "65 mm"}}


def test_one_edit_settles_every_source(write, know, tmp_path, caplog):
    caplog.set_level("INFO")
    fur = write("fur.csv", "species,fur\nBrown Hare,tan\nMountain Hare,white\nStoats,red\nErmine Moth,none\n")
    food = write("food.csv", "species,food\nEuropean Hare,grass\nStoat,voles\nBrock,worms\n")
    classes = ["Hare", "Stoat", "Badger"]
    assert shown(know([fur, food], classes)) == {"Stoat": {"fur": "red", "food": "voles"}}
    assert "Stoat = Stoats" in caplog.text
    assert "Hare: perhaps Brown Hare or Mountain Hare" in caplog.text
    header, *rows = rows_of(table := tmp_path / "model-names.csv")
    assert header == ["class", "name in food.csv", "name in fur.csv", "note"]
    assert [row[:3] for row in rows] == [["Badger", "", ""], ["Hare", "", ""], ["Stoat", "Stoat", "Stoats"]]

    edited = table.read_text().replace("Badger,,", "Badger,Brock,").replace("Hare,,", "Hare,European Hare,Brown Hare")
    table.write_text(edited := edited.replace("Stoat,Stoats", "Stoat,"))
    assert shown(know([fur, food], classes, table)) == {
        "Badger": {"food": "worms"},
        "Hare": {"fur": "tan", "food": "grass"},
        "Stoat": {"food": "voles"},  # An emptied cell undoes a match.
    }
    know([fur, food], classes)
    assert table.read_text() == edited


def test_a_near_spelling_stops_and_the_unedited_table_says_that_it_is_another_class(write, know, tmp_path):
    table = write("t.csv", "species,crest\nRed-crested Cuckoo,yes\nWren,no\n")
    with pytest.raises(InputError, match=r"Red-chested Cuckoo, in t.csv: perhaps Red-crested Cuckoo"):
        know(table, ["Red-chested Cuckoo", "Wren"])
    assert list(shown(know(table, ["Red-chested Cuckoo", "Wren"], tmp_path / "model-names.csv"))) == ["Wren"]


def test_the_table_lies_beside_an_output_that_is_the_current_folder(write, tmp_path, monkeypatch):
    table = write("t.csv", "species,fur\nStoats,red\n")
    (tmp_path / "weasels").mkdir()
    monkeypatch.chdir(tmp_path / "weasels")
    found = read_knowledge(KnowledgeOptions(attributes=table, out=Path()), Names(), ["Stoat"])
    assert found.review.table == tmp_path / "weasels-names.csv"


def test_a_name_within_another_is_a_class_of_its_own_and_a_warning(write, know, caplog):
    first = write("a.csv", "class,coat\nGreyhound,short\nPug,short\n")
    second = write("b.csv", "class,size\nItalian Greyhound,small\nPug,small\n")
    assert list(shown(know([first, second]))) == ["Greyhound", "Italian Greyhound", "Pug"]
    assert "Greyhound: perhaps Italian Greyhound" in caplog.text


def test_a_guess_is_undone_by_a_source_that_has_both_names(write, know):
    first = write("a.csv", "class,lens\nGlass,no\nCup,no\n")
    second = write("b.csv", "class,worn\nGlasses,yes\nCup,no\n")
    both = write("c.csv", "class,holds\nGlass,water\nGlasses,lenses\n")
    assert shown(know([first, second, both]))["Glass"] == {"holds": "water", "lens": "no"}


def test_a_table_that_lacks_every_class_names_the_column_that_was_taken(write, know):
    with pytest.raises(InputError, match=r"covers none.*In the column 'Species1' it names Lepus europaeus"):
        know(write("t.csv", "Sequence,Species1,ear\n1,Lepus europaeus,95\n"), ["Hare"])


def test_a_folder_of_parts_is_one_article(write, know, tmp_path):
    write("texts/Pome/Gala/Gala_Description.txt", "Striped.")
    write("texts/Pome/Gala/info.txt", "From New Zealand.")
    write("texts/Pome/Pome Granate.txt", "Full of seeds.")
    assert know(None, articles=tmp_path / "texts").articles == {
        "gala": "Striped.\nFrom New Zealand.",
        "pome granate": "Full of seeds.",
    }


def test_most_dog_breeds_match_the_akc_table_and_none_wrongly(real_data, know):
    right = {row[0]: row for row in rows_of(real_data / "tables/dog-names.csv")}
    same = ["Maltese", "Shih-Tzu"]
    strangers = ["Cockapoo", "Coyote", "Dhole", "Dingo", "Labradoodle"]
    found = know(real_data / "tables/akc-data-latest.csv", [*right, *same, *strangers])
    assert len(found.sources[0].covered) >= 50
    assert not set(strangers) & set(found.sources[0].covered)
    assert all(row[1] in right[row[0]] for row in rows_of(found.review.table)[1:] if row[1])
    assert "bark" in found.articles["basenji"]


def test_avonet_and_eltontraits_for_cubs_species(real_data, know):
    classes = [row[0] for row in rows_of(real_data / "taxonomy.csv")[1:]]
    tables = [real_data / "tables" / name for name in ("AVONET1_BirdLife.csv", "BirdFuncDat.txt")]
    found = know(tables, classes, real_data / "taxonomy.csv")
    assert min(len(source.covered) for source in found.sources) >= 192
    albatross = shown(found)["002.Laysan_Albatross"]
    assert (float(albatross["mass"]), albatross["diet 5cat"]) == (pytest.approx(3146, abs=1), "Invertebrate")
    assert not {"female", "total individuals", "mass source", "diet entered by", "spec id"} & set(albatross)


def test_plantvillages_folders_find_their_descriptions(real_data, know):
    classes = ["Tomato__Tomato_mosaic_virus", "Tomato__Tomato_YellowLeaf__Curl_Virus", "Potato___Late_blight"]
    found = know(real_data / "tables/disease_info.csv", classes)
    assert sorted(found.sources[0].covered) == sorted(classes)
    assert "mosaic" in found.articles["tomato tomato mosaic virus"].lower()
