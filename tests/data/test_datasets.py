import unicodedata

import pytest

from fieldmark import InputError
from fieldmark.data.datasets import read_dataset
from fieldmark.data.names import Names


def labels(samples):
    return [sample.label for sample in samples]


@pytest.mark.parametrize("validation", ["val", "valid", "Validation"])
def test_splits_share_one_spelling_and_may_lack_a_class(tmp_path, write, validation):
    for name in [
        "train/Blue_Jay/1.jpg",
        "train/12/x/1.jpg",
        f"{validation}/blue jay/1.jpg",
        f"{validation}/Wren/1.jpg",
    ]:
        write(name, b"")
    (tmp_path / "train" / "Empty").mkdir()
    dataset = read_dataset(tmp_path, Names())
    split, samples = dataset.for_evaluation()
    assert dataset.classes == ["12", "Blue_Jay", "Empty", "Wren"]
    assert labels(dataset.for_training()) == ["12", "Blue_Jay"]
    assert (split, labels(samples)) == ("val", ["Wren", "Blue_Jay"])


def test_a_class_may_be_called_train(tmp_path, write):
    write("train/1.jpg", b"")
    write("bus/1.jpg", b"")
    assert read_dataset(tmp_path, Names()).classes == ["bus", "train"]


def test_decomposed_names_and_linked_folders(tmp_path, write):
    write("elsewhere/1.jpg", b"")
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / unicodedata.normalize("NFD", "Mésange")).symlink_to(tmp_path / "elsewhere")
    assert labels(read_dataset(tmp_path / "data", Names()).samples) == ["Mésange"]


def test_colliding_folders_are_an_error(tmp_path, write):
    write("Blue_Jay/1.jpg", b"")
    write("blue-jay/1.jpg", b"")
    with pytest.raises(InputError, match="same class"):
        read_dataset(tmp_path, Names())


def test_a_table_of_photos(tmp_path, write):
    table = write("photos.csv", "Label;Path;Split;Group\nWren;a\\1.jpg;Train;nest\nwren;2.jpg;test;\n")
    dataset = read_dataset(table, Names())
    (sample,) = dataset.for_training()
    assert (sample.path, sample.label, sample.group) == (tmp_path / "a" / "1.jpg", "Wren", "nest")
    assert labels(dataset.for_evaluation()[1]) == ["Wren"]


def test_cub_as_downloaded(real_data):
    dataset = read_dataset(real_data / "cub", Names())
    assert (len(dataset.classes), len(dataset.for_training()), len(dataset.for_evaluation()[1])) == (200, 5994, 5794)
    assert all(sample.path.parent.name == sample.label for sample in dataset.samples)
