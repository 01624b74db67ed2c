import json
from pathlib import Path

import numpy as np
import pytest

import fieldmark
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.kg.tables.columns import Column

FIXTURES = Path(__file__).parents[1] / "fixtures"
ANSWERS = {
    model: answers
    for path in FIXTURES.glob("*/answers.json")
    for model, answers in json.loads(path.read_text()).items()
}


def assert_answers_as_saved(folder, model):
    classifier = fieldmark.load(folder, device="cpu", settings={"precision": "fp32"})
    for colour, expected in ANSWERS[model].items():
        (found,) = classifier.query(np.full((32, 32, 3), json.loads(colour), "u1"), top=9)
        saved, now = ({p["class"]: p["probability"] for p in each["predictions"]} for each in (expected, found))
        assert now == pytest.approx(saved, rel=2e-3, abs=1e-9)
        assert found["familiarity"] == pytest.approx(expected["familiarity"], abs=0.02)
        assert found["unknown"] == expected["unknown"]


@pytest.mark.parametrize("model", ["v1/model", "v1-more/model", "v2/model"])
def test_a_saved_model_answers_as_it_did_also_once_saved_again(model, tmp_path):
    assert_answers_as_saved(FIXTURES / model, model)
    fieldmark.load(FIXTURES / model, device="cpu").model.save(tmp_path / "again")
    assert json.loads((tmp_path / "again" / "model.json").read_text())["version"] == 2
    assert_answers_as_saved(tmp_path / "again", model)
    both = fieldmark.ensemble([FIXTURES / model, tmp_path / "again"], out=tmp_path / "both")
    assert_answers_as_saved(both, model)


def test_a_model_of_version_1_explains_and_grows(tmp_path, write):
    model, photo = FIXTURES / "v1" / "model", FIXTURES / "v1" / "photo.png"
    expected = json.loads((FIXTURES / "v1" / "answer.json").read_text())["predictions"]
    assert [case.name for case in fieldmark.explain(model, photo, top=4).cases] == [p["class"] for p in expected]
    assert len(fieldmark.explain(model, photo, among=["Red"]).cases[0].marks[0].exemplars) == 2
    table = write("t.csv", "class,mix::red,mix::green,mix::blue\nPink,100,25,35\n")
    grown = fieldmark.add_classes(model, attributes=table, out=tmp_path / "m").out
    assert fieldmark.neighbours(grown, "Pink")["attributes"][0]["class"] == "Red"


def test_saved_embeddings_open_whole():
    vectors = fieldmark.embed(FIXTURES / "v1" / "embeddings.safetensors")
    assert vectors.labels == ["Blue", "Green", "Red", "Yellow"]
    assert vectors.matrices["attributes"][2] == pytest.approx([0.5, 0.5, 1])
    assert vectors.matrices["transr"].shape == vectors.matrices["word2vec"].shape == (4, 4)


def test_saved_embeddings_of_version_2_keep_their_scales():
    saved = Embeddings.load(FIXTURES / "v2" / "embeddings.safetensors")
    assert saved.classes == ["Gull", "Jay", "Swan", "Wren"]
    assert list(saved.spaces) == ["transr", "attributes", "word2vec", "tfidf", "lead", "marks", "colours"]
    # The masses run from 10 g to 10 kg in ten equal ratios, so 100 g is a third of the way up the fourth.
    fact = next(fact for fact in saved.facts["Jay"] if fact.value == "over 79.43 g")
    assert (fact.strength, fact.as_written) == (pytest.approx(1 / 3, abs=1e-4), "100 g")
    mass = Column(**saved.record["columns"][0])
    assert fact in mass.facts("100", decimal=".")
