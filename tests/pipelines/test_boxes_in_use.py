import json

import numpy as np
import pytest
from PIL import Image

import fieldmark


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
    assert cli("query", swatches.model, pairs, "--format", "csv")[1].endswith(",32 0 64 32\n")


@pytest.mark.parametrize("recipe", ["default", "dfl-resnet50"])
def test_several_boxes_in_a_photo_are_each_a_sample(pairs, tiny, small_dfl, tmp_path, recipe):
    settings = tiny if recipe == "default" else small_dfl
    model = fieldmark.train(pairs, out=tmp_path / "m", recipe=recipe, settings=settings).out
    figures = fieldmark.evaluate(model, pairs, report=tmp_path / "r.html")
    assert (figures["images"], figures["top1"]) == (8, 100)
