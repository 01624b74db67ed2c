import math
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldmark import InputError
from fieldmark.data.classes.facts import Fact
from fieldmark.kg.tables.columns import Column
from fieldmark.pipelines.observer.guide import Guide
from fieldmark.pipelines.observer.statements import Statement, reweighed


def agreement(guide, stated):
    (statement,) = guide.statements(stated)
    return statement.agreement.round(2).tolist()


@pytest.mark.parametrize(
    "month",
    [
        *("June", "jun", "JUN.", "6", "06", "mid-June", "15 June 2024", "June 15, 2024", "15-Jun-24", "May to July"),
        *("5-7", "2024-06-15", "2024-06-15T21:30:00+02:00", "2024:06:15 21:30:00", "15/06/2024", "6/15/2024"),
        *("03.06.2024", "June or July", "late May - early July", "between May and July", date(2024, 6, 15), 6),
    ],
)
def test_a_month_as_people_write_it(terns, month):
    assert agreement(terns, {"Month": month}) == [1, 1, 0, 1]


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ("season=Dec-Apr", [0, 1, 1, 1]),
        ("season=between March and September", [1, 1, 0, 1]),
        ("date=2024-10-01", [0, 1, 0, 1]),
        ("Bill = ORANGE", [0, 1, 0, 1]),
        ("bill=orange or yellow", [0, 1, 1, 1]),
        ("forked=false", [0, 0, 1, 1]),
        ("forked=1", [1, 1, 0, 1]),
        ("genus=Sterna", [1, 1, 0, 1]),
    ],
)
def test_values_agree_with_the_classes_that_have_them_or_lack_the_fact(terns, stated, expected):
    assert agreement(terns, stated) == expected


@pytest.mark.parametrize(
    "size",
    [
        *("length=23", "length=23cm", "length=0,23 m", "length=9 in", 'length=9"', "length=230 millimetres"),
        *("length (mm)=230", "length=about 23", "length=18-22 cm", "length=18±4", "length=180 mm +/- 4 cm"),
        *("length=20 ± 10%", "length=under 25 cm", "length=<25", "length=between 20 and 22 cm"),
    ],
)
def test_a_size_takes_units_and_tolerances(terns, size):
    assert agreement(terns, size) == [0, 0, 1, 1]


def test_a_column_for_each_month(guide_of):
    rows = {"a": {"may": "x", "jun": "x", "jul": ""}, "b": {"may": "", "jun": "", "jul": "x"}}
    guide = guide_of(rows, [Column(month, "ticks") for month in rows["a"]])
    assert (agreement(guide, "month=June"), agreement(guide, "date=2024-07-01")) == ([1, 0], [0, 1])


def test_a_near_miss_counts_for_something(terns):
    # The slack is a tenth of the 15 cm that the classes span, which is less than any of their lengths.
    assert agreement(terns, "length=26.5")[2] == round(math.exp(-0.5), 2)
    assert agreement(terns, "length=over 26.5")[:3] == [1, 1, round(math.exp(-0.5), 2)]


def test_a_least_and_a_most_make_a_range(guide_of):
    rows = {"a": {"min height": "20", "max height": "40"}, "b": {"min height": "60", "max height": "70"}}
    guide = guide_of(rows, [Column.of_sizes(name, "", [20, 70]) for name in rows["a"]])
    assert agreement(guide, "height=30") == [1, 0]
    with pytest.raises(InputError, match="no unit, from 20 to 70"):
        guide.statements("height=30 cm")


@pytest.mark.parametrize(("written", "decimal", "grams"), [("1,200", ".", 1200), ("1,200", ",", 1.2)])
def test_a_size_is_read_as_its_table_was(written, decimal, grams):
    column = Column.of_sizes("mass", "g", [1, 5000])
    guide = Guide(["a"], {"a": column.facts(written, decimal=decimal)})
    assert guide.trait("mass").lows.tolist() == [grams]


def test_a_size_in_embeddings_of_version_1():
    facts = [Fact("length", "about 10 cm", 0.75, True), Fact("length", "about 30 cm", 0.25, True)]
    assert Guide(["a"], {"a": facts}).trait("length").lows.tolist() == [15]


def test_strengths_and_loose_spellings():
    facts = {
        "a": [Fact("has wing color", "grey", 0.7, True), Fact("has size", "small 5 9 in", 0.2, True)],
        "b": [Fact("has wing color", "grey", 0.1, True), Fact("has size", "very small 3 5 in", 1, True)],
    }
    guide = Guide(["a", "b"], facts)
    assert agreement(guide, "Wing_Colour=gray") == [0.7, 0.1]
    assert agreement(guide, "size=small") == agreement(guide, "has_size=small (5-9 in)") == [0.2, 0.2]


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ("bil=red", "no fact 'bil'. Did you mean 'bill'"),
        ("bill=yelow", "no class has the bill 'yelow'. Did you mean 'yellow'"),
        ("bill=Yelow", "Did you mean 'yellow'"),
        ("genus=Sterma", "Did you mean 'Sterna'"),
        ("forked=maybe", "Choose from: no, yes"),
        ("month=13", "is not a month"),
        ("month=Juin", "is not a month"),
        ("month=03/06/2024", "the day or the month first"),
        ("length=3 kg", "length is in cm, to which 'kg' does not convert"),
        ("length=long", "is not a size"),
        ("June", "a fact, an equals sign and a value"),
        ("bill=" + "red," * 100, "300 characters at most"),
    ],
)
def test_a_mistake_is_named(terns, stated, message):
    with pytest.raises(InputError, match=message):
        terns.statements([stated])


def test_the_weights_by_hand(terns):
    # Three colours share the observer's slips, so a contradiction costs a factor of 1/9 / 2.
    after = reweighed(np.array([0.4, 0.2, 0.3, 0.1]), terns.statements(["bill=orange", "bill=orange", "length=?"]))
    assert after / after[1] == pytest.approx([2 / 18, 1, 1.5 / 18, 0.5])


@given(st.lists(st.floats(0, 1), min_size=3, max_size=3), st.floats(0.901, 1), st.floats(0, 1), st.integers(1, 300))
def test_no_statement_overturns_a_clear_photo(agreements, lead, split, choices):
    before = np.array([lead, (1 - lead) * split, (1 - lead) * (1 - split)])
    assert reweighed(before, [Statement.of("any", np.array(agreements), choices)]).argmax() == 0


@given(st.lists(st.tuples(st.floats(0.01, 1), st.floats(0, 1)), min_size=2, max_size=5))
def test_a_class_that_lacks_the_fact_never_loses(pairs):
    before, agreements = np.array(pairs).T
    before, agreements[0] = before / before.sum(), math.nan
    assert reweighed(before, [Statement.of("any", agreements, 12)])[0] >= before[0] - 1e-12


@given(st.sampled_from(["month", "length", "bill", "forked"]), st.text("0123456789 .,-/±%<>:eJunmtor", max_size=14))
def test_any_text_gives_agreements_or_a_message(terns, fact, text):
    try:
        (statement,) = terns.statements({fact: text})
    except InputError:
        return
    assert statement.agreement is None or ((statement.agreement >= 0) & (statement.agreement <= 1)).all()
