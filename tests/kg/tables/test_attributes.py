import csv
import io
from contextlib import suppress

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldmark import InputError
from fieldmark.data.tables.quantities import read_quantity
from fieldmark.data.tables.reader import read_table
from fieldmark.kg.tables.cells import read_months

CLEAN = "class,wing::blue,wing::red,crest,length (cm),food\nJay,80,20.5,yes,30,nuts\nNA,0,100,no,10,seeds\n"


def test_a_clean_table(write, facts_of):
    facts = facts_of(write("t.csv", CLEAN))
    assert {key: strength for key, strength in facts["Jay"].items() if strength} == {
        ("wing", "blue"): 0.8,
        ("wing", "red"): 0.205,
        ("crest", "yes"): 1,
        **{("length", f"over {size} cm"): 1 for size in (10, 15, 20, 25)},
        ("food", "nuts"): 1,
    }
    assert facts["NA"]["wing", "blue"] == 0


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        "Birds, by size,,,,\n,,,,,\n\n" + CLEAN.replace("\n", "\n\n") + "Source: a guide\n",
        CLEAN.replace(",", " , "),
        CLEAN.replace("class,wing::blue", "CLASS,Wing::Blue").replace("yes", "TRUE"),
        CLEAN.replace("80,20.5", "80%,20.5 %"),
        CLEAN.replace("80,20.5", "0.8,0.205").replace("0,100", "0,1"),
        CLEAN.replace(",30,", ",0.3 m,").replace(",10,", ",100mm,"),
        CLEAN.replace("(cm)", "（cm）").replace("80", "８０"),
        CLEAN + "Total,80,120.5,,40,\n",
        "id,food,length (cm),crest,wing::red,wing::blue,species\n2,seeds,10,no,100,0,NA\n1,nuts,30,yes,20.5,80,Jay\n",
        "class,attribute,value\nJay,wing::blue,80\nJay,wing::red,20.5\nJay,crest,yes\nJay,length (cm),30\n"
        "Jay,food,nuts\nNA,wing::blue,0\nNA,wing::red,100\nNA,crest,no\nNA,length (cm),10\nNA,food,seeds\n",
    ],
)
def test_tables_as_people_save_them(write, saved, facts_of):
    assert facts_of(write("saved.csv", saved)) == facts_of(write("clean.csv", CLEAN))


def test_a_workbook_with_percent_cells(tmp_path, write, facts_of):
    book = openpyxl.Workbook()
    for row in [
        ["My birds"],
        [],
        CLEAN.split("\n")[0].split(","),
        ["Jay", 0.8, 0.205, True, 30, "nuts"],
        ["NA", 0, 1, False, 10, "seeds"],
    ]:
        book.active.append(row)
    for cell in ("B4", "C4", "B5", "C5"):
        book.active[cell].number_format = "0.0%"
    book.save(tmp_path / "t.xlsx")
    assert facts_of(tmp_path / "t.xlsx") == facts_of(write("clean.csv", CLEAN))


def test_an_empty_cell_states_nothing(write, facts_of):
    facts = facts_of(write("t.csv", "class,wing::blue,wing::red\nJay,,20\nCrow,0,n/a\n"))
    assert facts == {"Jay": {("wing", "red"): 0.2}, "Crow": {("wing", "blue"): 0}}


def test_unmarked_strengths_on_either_scale(write, facts_of):
    hundreds = write("a.csv", "class,furry,swims,stripes,length\nOtter,80,95,0.5,90\nZebra,10,0,0,12\n")
    ones = write("b.csv", "class,furry,swims,stripes,length\nOtter,0.8,0.95,0.005,90\nZebra,0.1,0,0,12\n")
    assert facts_of(hundreds) == facts_of(ones)
    otter = facts_of(hundreds)["Otter"]
    assert (otter["furry", "yes"], otter["length", "over 70.5"]) == (0.8, 1)


def test_a_rare_colour_keeps_the_scale_of_its_relation(write, facts_of):
    assert (
        facts_of(write("t.csv", "class,wing::pink,wing::red\nJay,0.5,20\nCrow,1,70\n"))["Crow"]["wing", "pink"] == 0.01
    )


def test_lists_months_prose_and_identifiers(write, read):
    rows = [
        f"moth {chr(97 + n)},oak; birch,May–Aug,Aus b{'u' * n}s,K{n}x,Seen once by the old mill late in year {n}"
        for n in range(12)
    ]
    table = read(write("t.csv", "\n".join(["class,host,flies,latin,voucher,seen", *rows])))
    assert [column.kind for column in table.columns.values()] == ["lists", "months", "names", "identifiers", "articles"]
    assert [f.value for f in table.facts["moth a"] if f.strength] == ["oak", "birch", "may", "june", "july", "august"]
    assert table.articles["moth b"] == "Seen once by the old mill late in year 1"


def test_a_column_called_class_may_be_a_rank(write, facts_of):
    assert list(facts_of(write("t.csv", "class,order,species\nAves,A,Jay\nAves,B,Crow\nAves,B,Rook\n"))) == [
        "Jay",
        "Crow",
        "Rook",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("class,a,b,c\nJay,1,1,1\nCrow,1,5,1,1\n", "t.csv:3: has 5 cells"),
        ('class,a\n"Jay,1\nCrow,0\n', "quote that is never closed"),
        ("Jay,1,2\nCrow,3,4\n", "Add a header"),
        ("class,a\n", "no rows"),
        ("", "no table"),
    ],
)
def test_mistakes_name_their_place(write, content, message, facts_of):
    with pytest.raises(InputError, match=message):
        facts_of(write("t.csv", content))


@pytest.mark.parametrize(
    ("cell", "decimal", "expected"),
    [
        ("1,200", ".", (1200, 1200, "")),
        ("1,200", ",", (1.2, 1.2, "")),
        ("1.234,5 g", ".", (1234.5, 1234.5, "g")),
        ("1 200", ".", (1200, 1200, "")),
        ("30–40 cm", ".", (30, 40, "cm")),
        ("900 g to 1.2 kg", ".", (0.9, 1.2, "kg")),
        ("-5 - -1", ".", (-5, -1, "")),
        ("1.5E-03", ".", (0.0015, 0.0015, "")),
        ("1.2.2020", ".", None),
    ],
)
def test_quantities(cell, decimal, expected):
    assert read_quantity(cell, decimal=decimal) == expected


def test_months_wrap_around_the_year():
    assert read_months("Nov to Feb; June") == {10, 11, 0, 1, 5}
    assert read_months("maroon") is None


def test_cub_folder_equals_its_table(real_data, facts_of):
    folder, table = facts_of(real_data / "cub"), facts_of(real_data / "attributes.csv")
    assert list(folder) == list(table)
    assert all(folder[name] == pytest.approx(table[name], abs=6e-4) for name in table)


cells = st.text('ab1é,;"', min_size=1, max_size=6)


@given(st.lists(st.lists(cells, min_size=3, max_size=3), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_written_table_reads_back(tmp_path_factory, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["class", "first", "second"], *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    assert [row.cells for row in read_table(path).rows] == rows


pieces = st.sampled_from(
    [*',,,;\n\n\n\t"%-–. ', "class", "a::b", "1", "0.5", "1e999", "cm", "kg", "yes", "May", "value", "trait", "Jay"]
)


@given(st.lists(pieces, max_size=40).map("".join))
def test_any_text_gives_facts_or_a_message(tmp_path_factory, facts_of, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.encode())
    with suppress(InputError):
        assert all(0 <= strength <= 1 for facts in facts_of(path).values() for strength in facts.values())
