"""The habits of tables that were made for people, and not for fieldmark."""

import datetime
from dataclasses import asdict
from itertools import pairwise

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldmark import InputError
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.fact_text import describe
from fieldmark.data.classes.ranks import hierarchy
from fieldmark.kg.tables.columns import Column


def shown(table):
    return {name: describe(facts) for name, facts in table.facts.items()}


def kinds(table):
    return {header: column.kind for header, column in table.columns.items()}


def distance(column, first, second):
    ours, theirs = (column.facts(repr(size), decimal=".") for size in (first, second))
    return sum(abs(a.strength - b.strength) for a, b in zip(ours, theirs, strict=True))


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ("of", "is not a number"),
        ("#DIV/0!", "is a spreadsheet's error"),
        ("5 cm", "is in 'cm'"),
        ("09/12/2026", "is a date"),
        ("-99", "looks like a code"),
        ("0", "looks like a code"),
    ],
)
def test_a_spoilt_cell_is_unknown_and_listed(write, read, caplog, cell, reason):
    table = read(write("t.csv", f"species,mass (g),fur\nVole,25,grey\nMole,{cell},black\nHare,3500,tan\nRat,300,tan\n"))
    assert (shown(table)["Mole"], shown(table)["Hare"]) == ({"fur": "black"}, {"fur": "tan", "mass": "3500 g"})
    assert f"line 3, Mole: '{cell}' under 'mass (g)' {reason}" in caplog.text


def test_a_strength_out_of_range_is_unknown(write, facts_of, caplog):
    facts = facts_of(write("t.csv", "class,wing::blue,wing::red\nJay,80,0\nCrow,120,10\n"))
    assert facts["Crow"] == {("wing", "red"): 0.1}
    assert "'120' under 'wing::blue' is not yes, no or a strength" in caplog.text


def test_missing_codes_and_errors_of_a_mean(write, read):
    table = read(
        write("t.tsv", "species\tBody_mass_g\tear (mm)\nVole\t-999.00\t9 ± 1\nHare\t3500\t95 ± 4\nRat\t300\t-999\n")
    )
    assert shown(table) == {
        "Vole": {"ear": "9 ± 1 mm"},
        "Hare": {"body mass": "3500 g", "ear": "95 ± 4 mm"},
        "Rat": {"body mass": "300 g"},
    }


def test_a_workbook_with_merged_cells_and_ranges_that_became_dates(tmp_path, read, caplog):
    book = openpyxl.Workbook()
    rows = [["Leporidae", "Hare", "50-70"], [None, "Rabbit", "35-45"], ["Muridae", "Mouse", datetime.date(2026, 7, 10)]]
    for row in [["family", "species", "length (cm)"], *rows]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "t.xlsx")
    found = shown(read(tmp_path / "t.xlsx"))
    assert (found["Rabbit"], found["Mouse"]) == ({"family": "Leporidae", "length": "35-45 cm"}, {"family": "Muridae"})
    assert "line 4, Mouse" in caplog.text


def test_notes_beside_a_row_do_not_make_it_the_header(write, read):
    table = read(write("t.csv", "species,digs,climbs,,,\nMole,yes,no,check,this,again\nRat,yes,yes\nHare,no,no\n"))
    assert list(table.facts) == ["Mole", "Rat", "Hare"]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
def test_only_a_wanted_class_stops_the_run_at_the_line_that_an_editor_shows(write, read, caplog, newline):
    lines = ["id,species,fur", "1,Hare,tan", "2,Vole,grey", "3,Mole,black,velvet", "4,Rat,tan", ",,Other"]
    path = write("t.csv", newline.join(lines))
    assert shown(read(path, ["Hare", "Vole"]))["Hare"] == {"fur": "tan"}
    assert "'Other' (line 6)" in caplog.text
    assert "'Mole' (line 4)" in caplog.text
    with pytest.raises(InputError, match=r"t.csv:4: has 4 cells.* the column 'species'"):
        read(path, ["Hare", "Mole"])


def test_the_rows_of_one_class_are_combined(write, read):
    rows = "Stoat,300,yes,voles\nStoat,200,no,eggs\nFox,6000,no,voles\n"
    assert shown(read(write("t.csv", "species,mass (g),white,food\n" + rows)))["Stoat"] == {
        "food": "voles, eggs",
        "mass": "200 g or 300 g",
        "white": "yes (50%), no (50%)",
    }


def test_two_rows_of_another_class_go_unremarked(write, read, caplog):
    caplog.set_level("INFO")
    table = read(write("t.csv", "species,fur\nStoat,red\nStoat,white\nFox,red\n"), ["Fox"])
    assert (shown(table)["Fox"], caplog.text) == ({"fur": "red"}, "")


def test_columns_of_prose_are_joined_into_an_article(write, read):
    look, cure = "Dark rings spread over the oldest of the leaves.", "Take off every leaf that shows any spots at all."
    table = read(
        write("t.csv", f"index,disease_name,description,What to do\n0,Blight,{look},{cure}\n1,Rust,Orange.,\n")
    )
    assert table.articles == {"Blight": f"{look}\n{cure}", "Rust": "Orange."}


def test_two_species_of_one_name_are_not_combined_unless_they_are_kin(write, read):
    rows = ["Robin,Erithacus rubecula,18", "Robin,Turdus migratorius,77", "Jay,Cyanocorax yncas,80"]
    rows += ["Jay,Cyanocorax luxuosus,70", *(f"Bird {n},Avis {'n' * n}ova,{n}" for n in range(2, 9))]
    found = shown(read(write("t.csv", "\n".join(["species,scientific name,mass (g)", *rows]))))
    assert "Robin" not in found
    assert [found[name]["mass"] for name in ("Turdus migratorius", "Jay")] == ["77 g", "70 g or 80 g"]


def test_identifiers_and_provenance_are_no_traits(write, read):
    header = "Sequence,Species1,Taxon ID (int),Total.individuals,Female,Mass,Mass.Source,Diet-EnteredBy,DateCreated,"
    header += "NumberOfDietAccounts,References,Food source,OBS"
    rows = "7,Hare,1,5,2,3500,Smith,Ann,3/9/2022,4,12;13,grass,seen\n9,Stoat,2,4,0,250,Jones,Bo,3/9/2022,2,7,voles,\n"
    assert shown(read(write("t.csv", f"{header}\n{rows}")))["Hare"] == {"food source": "grass", "mass": "3500"}


def test_a_coarse_class_is_a_rank(write, read):
    rows = "Gala,0,Apple,0\nFuji,1,Apple,0\nAnjou,2,Pear,1\n"
    facts = read(write("t.csv", "Class Name (str),Class ID (int),Coarse Class Name (str),Coarse ID\n" + rows)).facts
    ranks = hierarchy(Embeddings(list(facts), facts=facts))
    assert ranks == {"coarse class name": {"Gala": "Apple", "Fuji": "Apple", "Anjou": "Pear"}}


def test_epithets_get_their_genus_and_headers_lose_their_codes(write, read):
    rows = "Lepus,europaeus,3800\nErinaceus,europaeus,780\n"
    found = shown(read(write("t.csv", "MSW_Genus,MSW_Species,5-1_AdultBodyMass_g\n" + rows)))
    assert {name: facts["adult body mass"] for name, facts in found.items()} == {
        "Lepus europaeus": "3800 g",
        "Erinaceus europaeus": "780 g",
    }


def test_a_gap_among_ticks_means_no(write, facts_of):
    rows = [f"frog {n},{'1' if n % 2 else 'NA'},{'1' if n % 3 else 'NA'},{'1' if n % 4 else 'NA'}" for n in range(12)]
    frog = facts_of(write("t.csv", "\n".join(["species,digs,swims,climbs", *rows])))["frog 2"]
    assert [frog[habit, "yes"] for habit in ("digs", "swims", "climbs")] == [0, 1, 1]


def test_settings_name_the_class_column_and_pick_or_drop_others(write, read):
    path = write("t.csv", "species,pet,ear (mm),tail (mm),source\nHare,Harry,95,80,wild\nRat,Ron,20,200,bred\n")
    assert shown(read(path, class_column=("pet",), columns=("ear", "source")))["Ron"] == {
        "ear": "20 mm",
        "source": "bred",
    }
    assert shown(read(path, skip_columns=("pet", "t*")))["Rat"] == {"ear": "20 mm"}
    with pytest.raises(InputError, match=r"no table has a column 'pets'.*'pet'"):
        read(path, columns=("pets",))


def test_a_column_of_text_files_gives_articles_from_the_tables_own_folder(write, read, caplog):
    write("set/texts/gala.txt", "A striped apple.")
    write("private.txt", "Not for the model.")
    table = read(
        write("set/t.csv", "class,kind,Description Path\nGala,apple,/texts/gala.txt\nAnjou,pear,../private.txt\n")
    )
    assert (table.articles, kinds(table)["Description Path"]) == ({"Gala": "A striped apple."}, "articles")
    assert "line 3, Anjou: '../private.txt'" in caplog.text


def test_a_table_that_is_not_in_utf_8_says_so(write, read, caplog):
    assert "Grèbe" in read(write("fr.csv", "nom;couleur\nGrèbe;gris\nMerle;noir\n".encode("cp1252"))).facts
    read(write("cz.csv", "druh;barva\nJeřáb;šedá\nKos;černá\n".encode("cp1250")))
    assert "cz.csv: is not in UTF-8" in caplog.text
    assert "'Jeøáb'. If any letters are wrong, save the file as UTF-8." in caplog.text


def test_sizes_keep_their_ratios_from_grams_to_tonnes(write, read):
    column = read(write("t.csv", "species,mass\nShrew,2 g\nVole,25 g\nRat,300 g\nWhale,150 t\n")).columns["mass"]
    tenfold = [distance(column, size, 10 * size) for size in (3, 200, 3146, 5e6)]
    assert tenfold == pytest.approx([tenfold[0]] * 4, rel=0.01)
    assert distance(column, 121, 3146) > tenfold[0] > 1


@given(st.lists(st.integers(1, 10**9), min_size=3, max_size=8, unique=True))
def test_sizes_keep_their_order(sizes):
    column = Column.of_sizes("mass", "g", sizes)
    apart = [distance(column, min(sizes), size) for size in sorted(sizes)]
    assert all(nearer <= further + 1e-4 for nearer, further in pairwise(apart))
    assert apart[-1] > 1


def test_a_later_class_is_read_on_the_models_scale(write, read, facts_of):
    known = map(asdict, read(write("t.csv", "class,length (cm)\nA,10\nB,50\n")).columns.values())
    facts = facts_of(write("new.csv", "class,length (mm)\nC,240\n"), known=known)["C"]
    assert [facts["length", f"over {size} cm"] for size in (10, 20, 30, 40)] == [1, 0.4, 0, 0]


def test_a_model_of_version_1_still_shares_a_size_between_its_nearest_knots(write, facts_of):
    known = [{"relation": "length", "kind": "measurements", "knots": [10, 20, 30, 40, 50]}]
    facts = facts_of(write("new.csv", "class,length\nC,24\nD,20–30\n"), known=known)
    assert {value: share for (_, value), share in facts["C"].items() if share} == {"about 20": 0.6, "about 30": 0.4}
    assert {value: share for (_, value), share in facts["D"].items() if share} == {"about 20": 0.5, "about 30": 0.5}
