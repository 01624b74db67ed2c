import json
from pathlib import Path

import pytest

import fieldmark

VERSIONS = sorted((Path(__file__).parents[1] / "fixtures").glob("v*"))


@pytest.mark.parametrize("saved", VERSIONS, ids=lambda path: path.name)
def test_a_saved_model_answers_as_it_did(saved, tmp_path, write):
    expected = json.loads((saved / "answer.json").read_text())
    (answer,) = fieldmark.query(saved / "model", saved / "photo.png")
    assert answer["familiarity"] == pytest.approx(expected["familiarity"], abs=0.3)
    for found, recorded in zip(answer["predictions"], expected["predictions"], strict=True):
        assert (found["class"], found["probability"]) == (
            recorded["class"],
            pytest.approx(recorded["probability"], rel=0.3, abs=0),
        )
    assert len(fieldmark.explain(saved / "model", saved / "photo.png", among=["Red"]).cases[0].marks[0].exemplars) == 2
    table = write("t.csv", "class,mix::red,mix::green,mix::blue\nPink,100,25,35\n")
    grown = fieldmark.add_classes(saved / "model", attributes=table, out=tmp_path / "m").out
    assert fieldmark.neighbours(grown, "Pink")["attributes"][0]["class"] == "Red"


@pytest.mark.parametrize("saved", VERSIONS, ids=lambda path: path.name)
def test_saved_embeddings_open_whole(saved):
    vectors = fieldmark.embed(saved / "embeddings.safetensors")
    assert vectors.labels == ["Blue", "Green", "Red", "Yellow"]
    assert vectors.matrices["attributes"][2] == pytest.approx([0.5, 0.5, 1])
    assert vectors.matrices["transr"].shape == vectors.matrices["word2vec"].shape == (4, 4)
