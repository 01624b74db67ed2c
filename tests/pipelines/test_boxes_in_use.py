import csv
import json
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

import fieldmark
from fieldmark.data.classes.names import Names
from fieldmark.data.photos.boxes import Region, crops
from fieldmark.data.photos.datasets import read_dataset
from fieldmark.data.photos.decoding import load_photo
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.web.api import create_app
from fieldmark.web.limits import Limits


@pytest.fixture
def pairs(swatches, write, tmp_path):
    """A table of photos that each show two classes side by side."""
    rows = ["path,label,split,xmin,ymin,xmax,ymax"]
    for split, count in (("train", 8), ("test", 4)):
        for number in range(count):
            halves = [Image.open(swatches.photos / split / name / f"{number}.png") for name in ("aaa 0", "sss 18")]
            Image.fromarray(np.hstack(halves)).save(tmp_path / f"{split}{number}.png")
            rows += [f"{split}{number}.png,aaa 0,{split},0,0,32,32", f"{split}{number}.png,sss 18,{split},32,0,64,32"]
    return write("pairs.csv", "\n".join(rows))


def test_query_answers_for_each_box(swatches, pairs, cli):
    answers = json.loads(cli("query", swatches.model, pairs, "--format", "json")[1])[-2:]
    assert [(a["box"], a["predictions"][0]["class"]) for a in answers] == [
        ([0, 0, 32, 32], "aaa 0"),
        ([32, 0, 64, 32], "sss 18"),
    ]
    *_, last = csv.DictReader(cli("query", swatches.model, pairs, "--format", "csv")[1].splitlines())
    assert last["box"] == "32 0 64 32"


@pytest.mark.parametrize("recipe", ["default", "dfl-resnet50"])
def test_several_boxes_in_a_photo_are_each_a_sample(pairs, tiny, small_dfl, tmp_path, recipe):
    settings = tiny if recipe == "default" else small_dfl
    model = fieldmark.train(pairs, out=tmp_path / "m", recipe=recipe, settings=settings).out
    figures = fieldmark.evaluate(model, pairs, report=tmp_path / "r.html")
    assert (figures["images"], figures["top1"]) == (8, 100)


@pytest.fixture
def one_box(swatches, write, tmp_path):
    """A table with one box a photo. Outside its box, a test photo shows the other class."""
    rows, names = ["path,label,split,xmin,ymin,xmax,ymax"], ["aaa 0", "sss 18"]
    for split, count in (("train", 8), ("test", 4)):
        for number in range(count):
            for name, other in (names, names[::-1]):
                own, rest = (Image.open(swatches.photos / split / each / f"{number}.png") for each in (name, other))
                path = tmp_path / f"{split} {name} {number}.png"
                Image.fromarray(np.hstack([own, *[rest if split == "test" else own] * 5])).save(path)
                rows.append(f"{path.name},{name},{split},0,0,32,32")
    return write("one.csv", "\n".join(rows))


@pytest.mark.parametrize(("setting", "cropped", "top1"), [("auto", 16, 100), ("no", 0, 0)])
def test_every_command_follows_the_models_rule_on_boxes(one_box, tiny, tmp_path, cli, setting, cropped, top1):
    report = fieldmark.train(one_box, out=tmp_path / "m", settings=tiny | {"crop_to_box": setting})
    assert (report.cropped, fieldmark.evaluate(report.out, one_box)["top1"]) == (cropped, top1)
    answer = fieldmark.query(report.out, one_box, top=1)[-1]
    (expected,), photo = answer["predictions"], Path(answer["image"])
    assert (expected["class"], answer["box"]) == ("sss 18" if top1 else "aaa 0", [0, 0, 32, 32])
    for given, box in ((photo, "0,0,32,32"), (Image.open(photo), (0, 0, 1 / 6, 1))):
        case = fieldmark.explain(report.out, given, box=box).cases[0]
        assert (case.name, case.probability) == (expected["class"], pytest.approx(expected["probability"], abs=1e-4))
    assert (
        expected["class"]
        in cli("explain", report.out, photo, "--box", "0,0,32,32", "--top", 1, "--out", tmp_path / "w.png")[1]
    )
    client = TestClient(create_app(fieldmark.load(report.out), Limits(), hosts=["testserver"]))
    form = {"files": {"photo": photo.read_bytes()}, "data": {"box": "0,0,32,32", "top": 1}}
    assert client.post("/api/query", **form).json()[0]["predictions"] == [
        expected | {"probability": pytest.approx(expected["probability"], abs=1e-4)}
    ]
    assert client.post("/api/explain", **form).json()["classes"][0]["class"] == expected["class"]
    assert client.post("/api/query", **form | {"data": {"box": "1,2,3"}}).status_code == 400


def test_a_public_data_sets_boxes_are_used_only_when_asked_for():
    marked = Region(Path("a.jpg"), (0, 0, 9, 9), is_annotation=True)
    assert [crops([marked], setting) for setting in ("auto", "yes")] == [[None], [marked]]


def test_an_aircraft_loses_its_banner(write, tmp_path):
    pixels = np.full((100, 60, 3), 200, np.uint8)
    pixels[80:] = 0
    for split in ("trainval", "test"):
        write(f"data/images_variant_{split}.txt", "01 A320\n")
    write("data/images_box.txt", "01 1 1 30 100\n")
    Image.fromarray(pixels).save(write("data/images/01.jpg", ""), "PNG")
    for setting in ("auto", "yes"):
        shown = LabelledPhotos.read(read_dataset(tmp_path, Names()).samples, crop_to_box=setting).shown[0]
        assert (load_photo(shown, size=16) == 200).all()
