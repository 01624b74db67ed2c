import csv
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldmark import InputError
from fieldmark.data.base.cache import CacheSection, digest, trim
from fieldmark.data.base.files import replacing
from fieldmark.data.base.tensor_file import FileFormat
from fieldmark.data.classes.embeddings import FORMAT, Embeddings, Space
from fieldmark.data.classes.facts import Fact
from fieldmark.data.classes.vector_files import csv_line, read_vectors, write_vectors

EMBEDDINGS = Embeddings(
    ["Wren", "Mésange"],
    {"transr": Space.of(np.array([[1.0, 2.0], [0, 0]]), {"centre": np.array([3.0])})},
    {"Wren": [Fact("wing", "brown", 0.3, graded=True), Fact("family", "Troglodytidae")]},
    {"settings": {"dim": 2}},
)


def test_embeddings_come_back_whole(write):
    loaded = Embeddings.load(write("e.safetensors", EMBEDDINGS.to_bytes()))
    space = loaded.spaces["transr"]
    assert (loaded.classes, loaded.facts, loaded.record) == (EMBEDDINGS.classes, EMBEDDINGS.facts, EMBEDDINGS.record)
    assert (space.vectors.tolist(), space.covered.tolist()) == ([[1, 2], [0, 0]], [True, False])
    assert space.placement["centre"].tolist() == [3]


@pytest.mark.parametrize(
    "harm", [lambda b: b[:-9], lambda b: b[:-1] + b"\7", lambda b: b.replace(b"Wren", b"Wran"), lambda b: b""]
)
def test_damaged_embeddings_are_refused(write, harm):
    with pytest.raises(InputError, match="is damaged"):
        Embeddings.load(write("e.safetensors", harm(EMBEDDINGS.to_bytes())))


def test_a_newer_format_asks_for_an_upgrade(write):
    newer = FileFormat(FORMAT.name, version=FORMAT.version + 1, made_by="")
    with pytest.raises(InputError, match="Upgrade fieldmark"):
        Embeddings.load(write("e.safetensors", newer.to_bytes({}, {})))


def test_a_failed_write_leaves_the_earlier_file(tmp_path, write):
    path = write("out.csv", "earlier")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier", [path])


def test_a_damaged_cache_entry_counts_as_missing(empty_cache):
    section, key = CacheSection("photos"), digest("a")
    section.put(key, {"vector": np.arange(500)})
    assert section.get(key)["vector"][499] == 499
    ((path, _),) = section.entries()
    content = bytearray(path.read_bytes())
    content[2000] ^= 1
    path.write_bytes(content)
    assert section.get(key) is None


def test_trimming_drops_the_least_recently_used_and_nothing_else(empty_cache, write):
    section, bystander = CacheSection("photos"), write("cache/photos/ab/holiday.npz", "mine")
    for name in "abc":
        section.put(digest(name), {"vector": np.zeros(1000)})
    for path, _ in section.entries():
        os.utime(path, (1, 1))
    section.get(digest("a"))
    trim(limit=9000)
    assert [section.get(digest(name)) is not None for name in "abc"] == [True, False, False]
    assert bystander.exists()


@given(st.text(st.characters(exclude_characters="\0"), min_size=1))
def test_csv_text_is_never_a_formula(text):
    ((cell, number),) = csv.reader([csv_line([text, -1.5])])
    assert cell in (text, f"'{text}")
    assert not cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
    assert number == "-1.5"


@pytest.mark.parametrize("name", ["v.csv", "v.npz"])
def test_written_vectors_read_back(tmp_path, name):
    matrix = np.array([[1.5, -2], [np.nan, np.nan], [0, 1e-7]])
    write_vectors(tmp_path / name, "class", ["=Wren, winter", "Crow", "12"], {"own": matrix})
    read = read_vectors(tmp_path / name, prefer="own")
    assert list(read) == ["=Wren, winter", "12"]
    assert np.stack(list(read.values())) == pytest.approx(matrix[[0, 2]])


@pytest.mark.parametrize(
    "content",
    [
        "Jay,1.5,1200\n",
        "My vectors\nname;x;y\nJay;1,5;1.200\nTotal;1,5;1.200\n",
        'x,notes,class,y\n1.5,seen,Jay,"1,200"\n',
    ],
)
def test_vector_tables_as_people_save_them(write, content):
    assert {name: v.tolist() for name, v in read_vectors(write("v.csv", content), prefer="").items()} == {
        "Jay": [1.5, 1200]
    }


def test_a_bad_number_in_the_first_row_does_not_pass_for_a_header(write):
    with pytest.raises(InputError, match=r"v\.csv:1: 'n/a' is not a number"):
        read_vectors(write("v.csv", "Jay,1,n/a\nCrow,2,3\n"), prefer="")


def test_what_a_killed_run_left_is_swept_once_it_is_old(tmp_path, write):
    old, recent = write(".out.csv.12345678.partial", "a"), write(".out.csv.abcdefgh.partial", "b")
    os.utime(old, (1, 1))
    with replacing(tmp_path / "out.csv"):
        pass
    assert (old.exists(), recent.exists()) == (False, True)


@pytest.mark.parametrize(
    "array",
    [np.array(3.5), np.zeros((0, 2), "f4"), np.arange(6).reshape(2, 3).T, np.array(["é", "wren"]), np.array([True])],
)
def test_any_array_comes_back_as_it_was_and_can_be_changed(array, empty_cache):
    CacheSection("photos").put("a" * 64, {"array": array})
    found = CacheSection("photos").get("a" * 64)["array"]
    np.testing.assert_array_equal(found, array, strict=True)
    assert found.flags.writeable
