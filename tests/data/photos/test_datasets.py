import unicodedata

import numpy as np
import pytest
from scipy.io import savemat

from fieldmark import InputError
from fieldmark.data.classes.names import Names
from fieldmark.data.photos.datasets import read_dataset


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


def test_cubs_boxes(real_data):
    assert read_dataset(real_data / "cub", Names()).samples[0].region.box == (60, 27, 385, 331)


def test_stanford_cars_with_its_devkit(real_data, tmp_path):
    (tmp_path / "devkit").symlink_to(real_data / "cars-devkit")
    (tmp_path / "cars_train" / "cars_train").mkdir(parents=True)
    dataset = read_dataset(tmp_path, Names())
    first = dataset.samples[0]
    assert (len(dataset.classes), len(dataset.for_training())) == (196, 8144)
    assert (first.label, first.region.box) == ("Audi TTS Coupe 2012", (38, 115, 569, 375))
    assert first.path == tmp_path / "cars_train" / "cars_train" / "00001.jpg"

    save_annotations(tmp_path / "cars_test_annos_withlabels.mat", "fname", "00001.jpg")
    split, samples = read_dataset(tmp_path, Names()).for_evaluation()
    assert (split, samples[0].path, samples[0].label) == ("test", tmp_path / "cars_test/00001.jpg", dataset.classes[0])


def save_annotations(path, key, file, **more):
    fields = [key, "bbox_x1", "bbox_y1", "bbox_x2", "bbox_y2", "class", "test"]
    rows = np.array([(file, 1, 1, 9, 9, 1, 0), (file, 1, 1, 9, 9, 2, 1)], dtype=[(name, "O") for name in fields])
    savemat(path, {"annotations": rows, **more})


@pytest.mark.parametrize(
    ("files", "missing"),
    [
        (["cars_train/cars_train/1.jpg", "cars_annos.mat"], "devkit/cars_train_annos.mat, devkit/cars_meta.mat"),
        (["cars_train/1.jpg", "cars_train_annos.mat"], "cars_meta.mat"),
        (["car_ims/1.jpg"], "cars_annos.mat"),
    ],
)
def test_part_of_stanford_cars_names_the_rest(tmp_path, write, files, missing):
    for name in files:
        write(name, "")
    with pytest.raises(InputError, match=f"lacks {missing}. The"):
        read_dataset(tmp_path, Names())


def test_stanford_cars_as_one_folder(tmp_path):
    (tmp_path / "car_ims").mkdir()
    names = np.array(["Ram C/V", "Fiat 500"], dtype="O")
    save_annotations(tmp_path / "cars_annos.mat", "relative_im_path", "car_ims/1.jpg", class_names=names)
    samples = read_dataset(tmp_path, Names()).samples
    assert [(s.label, s.split, s.path.parent.name) for s in samples] == [
        ("Ram C/V", "train", "car_ims"),
        ("Fiat 500", "test", "car_ims"),
    ]


def test_fgvc_aircraft(tmp_path, write):
    root = "fgvc-aircraft-2013b/data"
    write(f"{root}/images_variant_trainval.txt", "0034309 DC-8\n0062781 F/A-18\n")
    write(f"{root}/images_variant_test.txt", "1514522 Cessna 172\n")
    write(f"{root}/images_box.txt", "0034309 83 155 964 462\n0062781 1 1 9 9\n1514522 1 1 9 9\n")
    dataset = read_dataset(tmp_path, Names())
    first = dataset.samples[0]
    assert (labels(dataset.for_training()), labels(dataset.for_evaluation()[1])) == (["DC-8", "F/A-18"], ["Cessna 172"])
    assert (first.path, first.region.box) == (tmp_path / root / "images/0034309.jpg", (82, 154, 964, 462))
