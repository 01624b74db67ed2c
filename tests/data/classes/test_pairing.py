import csv
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat

from fieldmark.data.classes.names import Names, name_key
from fieldmark.data.classes.pairing import pair_names


def pair(classes, given):
    return pair_names(dict.fromkeys(classes, ()), dict.fromkeys(given, ()), Names())


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("Husky", "Huskies"),
        ("Sea Horse", "Seahorse"),
        ("Arctic Tern", "Terns (Arctic)"),
        ("Arctic Tern", "Tern, Arctic"),
        ("141.Artic_Tern", "Arctic Tern"),
        ("Brewer_Blackbird", "Brewer's Blackbird"),
        ("Gray Heron", "Grey Heron"),
        ("Mesange bleue", "Mésange bleue"),
        ("Grape__Grape_black_rot", "Grape : Black Rot"),
        ("Red fox (Vulpes vulpes)", "Vulpes vulpes"),
        ("Poecile montanus", "Poecile montana"),
    ],
)
def test_one_name_written_in_two_ways(ours, theirs):
    assert pair([ours, "Wren"], ["Crow", theirs]).matches == {ours: theirs}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("Audi S4 Sedan 2007", "Audi S4 Sedan 2012"),
        ("Audi TT Coupe", "Audi TTS Coupe"),
        ("Red-chested Cuckoo", "Red-crested Cuckoo"),
        ("Coracias temminckii", "Coracina temminckii"),
        ("Greyhound", "Italian Greyhound"),
        ("Milk chocolate", "Chocolate milk"),
        ("Apple", "Apple juice"),
        ("Mole", "Vole"),
    ],
)
def test_near_twins_stay_apart(ours, theirs):
    assert pair([ours], [theirs]).matches == pair([theirs], [ours]).matches == {}


def test_two_candidates_are_a_doubt():
    found = pair(["Sea horse"], ["Seahorse", "Sea horses"])
    assert (found.matches, found.doubts["Sea horse"].candidates) == ({}, ["Sea horses", "Seahorse"])


def test_a_word_is_taken_as_left_out_only_where_the_list_has_that_habit():
    kinds = {"Tern": ("Caspian", "Roseate", "Sooty"), "Gull": ("Ivory", "Herring", "Kelp")}
    kinds["Owl"] = ("Tawny", "Snowy", "Barn")
    full = {first: f"{first} {kind}" for kind, firsts in kinds.items() for first in firsts}
    same = [f"Bird {n}" for n in range(9)]
    assert pair([*full, *same], [*full.values(), *same]).matches == full | {name: name for name in same}
    alone = pair(["Tawny", *same], [*full.values(), *same])
    assert ("Tawny" in alone.matches, alone.doubts["Tawny"].candidates) == (False, ["Tawny Owl"])


def test_the_row_that_shares_most_names_wins():
    rows = {"Erithacus rubecula": ["Robin"], "Turdus migratorius": ["Robin"]}
    assert pair_names({"Robin": ()}, rows, Names()).matches == {}
    assert pair_names({"Robin": ["Turdus migratorius"]}, rows, Names()).matches == {"Robin": "Turdus migratorius"}


words = st.sampled_from(["arctic", "artic", "tern", "terns", "sea", "horse", "seahorse", "grey", "gray", "2", "(x)"])
lists = st.lists(st.lists(words, min_size=1, max_size=3).map(" ".join), max_size=6, unique_by=name_key)


@given(lists, lists)
def test_pairs_are_one_to_one_whatever_the_order(classes, names):
    matches = pair(classes, names).matches
    assert len(set(matches.values())) == len(matches)
    assert pair(classes[::-1], names[::-1]).matches == matches
    assert all(matches[name] == name for name in set(classes) & set(names))


@pytest.mark.parametrize(
    ("file", "header", "separator"),
    [
        ("taxonomy.csv", "class", ","),
        ("tables/AVONET1_BirdLife.csv", "Species1", ","),
        ("tables/BirdFuncDat.txt", "English", "\t"),
        ("tables/akc-data-latest.csv", "", ","),
        ("cars-devkit", "", ""),
    ],
)
def test_two_halves_of_a_real_list_share_nothing(real_data, file, header, separator):
    if separator:
        with (real_data / file).open(encoding="latin-1", newline="") as text:
            names = [row[header] for row in csv.DictReader(text, delimiter=separator) if row[header]]
    else:
        names = [str(name[0]) for name in loadmat(next((real_data / file).rglob("cars_meta.mat")))["class_names"][0]]
    names = list({name_key(name): name for name in names}.values())
    for seed in range(1 if len(names) > 1000 else 8):
        random.Random(seed).shuffle(names)
        assert pair(names[::2], names[1::2]).matches == {}
