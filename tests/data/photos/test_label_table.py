import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldmark import InputError
from fieldmark.data.photos.label_table import LabelTable
from fieldmark.data.photos.samples import read_samples

NAMES = st.text(st.sampled_from("ab é雀,;\"'=-+@#"), min_size=1, max_size=6)
LABELS = st.sampled_from(["Blue Jay", "12", "label", "path", "a, b", 'the "big" one', "NA", "柴犬", None])


@given(st.lists(st.tuples(NAMES, LABELS), max_size=8))
def test_train_reads_back_every_label_that_was_set(changes):
    with tempfile.TemporaryDirectory() as work:
        folder, expected = Path(work).resolve(), {}
        table = LabelTable(folder / "labels.csv")
        for name, label in changes:
            table.set(folder / f"{name}.jpg", label)
            expected[folder / f"{name}.jpg"] = label
        expected = {path: label for path, label in expected.items() if label}
        assert table.read() == expected
        if expected:
            assert {sample.path: sample.label for sample in read_samples(table.path)[0]} == expected


def test_a_table_that_a_spreadsheet_has_saved_is_carried_on(write, tmp_path):
    table = LabelTable(write("labels.csv", "Path;Label\r\nold\\a.jpg;Mésange\r\n;\r\n".encode("cp1252")))
    table.set(tmp_path / "b.jpg", "Rook")
    assert table.path.read_text("utf-8-sig") == "path,label\nold/a.jpg,Mésange\nb.jpg,Rook\n"


@pytest.mark.parametrize(
    "content", ["path,label,site\na.jpg,Rook,hill\n", "class,size\nRook,45\n", "path,label\na,b,c\n"]
)
def test_any_other_table_is_left_alone(content, write):
    with pytest.raises(InputError, match="not a table of only path and label"):
        LabelTable(write("mine.csv", content))
