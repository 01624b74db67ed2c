"""The default image-text model, which downloads once, on real birds."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from fastapi.testclient import TestClient
from PIL import Image

import fieldmark
from fieldmark.data.photos.decoding import load_photo
from fieldmark.pipelines.explain import passes_of
from fieldmark.pipelines.review import opened_review
from fieldmark.vision.image_text.towers import DEFAULT_MODEL, Towers
from fieldmark.vision.ladder import FULL, SMALL, Rung
from fieldmark.vision.recipe import read_recipe
from fieldmark.vision.runtime.quantising import int8_graphs
from fieldmark.vision.sureness import lead
from fieldmark.web.api import create_app
from fieldmark.web.limits import Limits

PICTURED = ("014.Indigo_Bunting", "141.Artic_Tern", "143.Caspian_Tern")
UNSEEN, ADDED = "017.Cardinal", "012.Yellow_headed_Blackbird"
QUICK = {"precision": "fp32"}  # Saving a head for int8 takes longer than these few photos do.
JUNK = [np.zeros((99, 99, 3), np.uint8), np.random.default_rng(0).integers(256, size=(99, 99, 3), dtype=np.uint8)]


@pytest.fixture(scope="module")
def photos(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for split, count in (("train", 2), ("test", 5)):
        for name in (*PICTURED, UNSEEN, ADDED) if split == "test" else (*PICTURED, UNSEEN):
            (folder / split / name).mkdir(parents=True)
            for photo in sorted((real_data / "birds20" / split / name).iterdir())[:count]:
                shutil.copy(photo, folder / split / name)
    return folder


@pytest.fixture(scope="module")
def trained(photos, tmp_path_factory):
    """With default settings and no knowledge."""
    return fieldmark.train(photos / "train", unseen=[UNSEEN], out=tmp_path_factory.mktemp("mixed") / "model")


@pytest.fixture(scope="module")
def named(photos, tmp_path_factory):
    """It asks for the photos, so that a run without them skips before the download."""
    folder = tmp_path_factory.mktemp("named")
    (folder / "names.txt").write_text("\n".join([*PICTURED, UNSEEN]))
    return fieldmark.train(classes=folder / "names.txt", out=folder / "model")


def recall(model, photos):
    return {row["class"]: row["recall"] for row in fieldmark.evaluate(model, photos)["classes"]}


def test_a_class_with_neither_photos_nor_knowledge_is_named(trained, photos):
    assert (trained.language_model, trained.photo_counts[UNSEEN]) == (DEFAULT_MODEL, 0)
    assert sum(trained.image_text.shares.values()) == pytest.approx(100)
    found = recall(trained.out, photos)
    assert min(found[UNSEEN], found[PICTURED[0]]) >= 80


def test_names_alone_make_a_model(named, photos):
    found = recall(named.out, photos)
    assert (named.photos, named.held_out) == (0, None)
    assert min(found[UNSEEN], found[PICTURED[0]]) >= 80


@pytest.mark.parametrize("kind", ["trained", "named"])
def test_a_bare_name_is_added(kind, photos, tmp_path, request, cli):
    model = request.getfixturevalue(kind).out
    status, printed, _ = cli("add-classes", model, "--classes", "Yellow-headed Blackbird", "--out", tmp_path / "m")
    assert (status, "1 new class" in printed) == (0, True)
    answers = fieldmark.query(tmp_path / "m", photos / "test" / ADDED)
    assert sum(a["predictions"][0]["class"] == "Yellow-headed Blackbird" and not a["unknown"] for a in answers) >= 4


@pytest.mark.parametrize("kind", ["trained", "named"])
def test_every_command_gives_one_answer_and_knows_junk(kind, photos, tmp_path, request):
    model, photo = request.getfixturevalue(kind).out, min((photos / "test" / PICTURED[1]).iterdir())
    classifier = fieldmark.load(model, device="cpu")
    answer, *junk = classifier.query([photo, *JUNK])
    assert [each["unknown"] for each in (answer, *junk)] == [False, True, True]
    expected = {each["class"]: each["probability"] for each in answer["predictions"]}

    session = onnxruntime.InferenceSession(fieldmark.export(model, out=tmp_path / "m.onnx"))
    exported, familiarity = session.run(None, {"pixels": np.stack([load_photo(p, size=280) for p in (photo, JUNK[0])])})
    assert dict(zip(classifier.classes, exported[0], strict=True)) == pytest.approx(expected, abs=1e-4)
    assert familiarity == pytest.approx([answer["familiarity"], junk[0]["familiarity"]], abs=0.01)

    client, files = TestClient(create_app(classifier, Limits(), hosts=["testserver"])), {"photo": photo.read_bytes()}
    assert client.post("/api/query", files=files).json()[0]["predictions"] == answer["predictions"]
    case = client.post("/api/explain", files=files).json()["classes"][0]
    assert case["probability"] == pytest.approx(expected[case["class"]], abs=1e-4)
    assert case["shares"]["names"] > 0


def test_each_pass_of_a_ladder_says_in_onnx_what_it_says_in_torch(trained, photos, tmp_path):
    """Its few photos give this model no ladder, so it gets one whose rungs share them out."""
    model, some = fieldmark.load(trained.out, device="cpu").model, sorted(photos.glob("test/*/*"))[::2]
    runtime = replace(model.runtime, int8_graphs=int8_graphs(model.encoder, read_recipe()))
    model = replace(model, runtime=runtime, ladder=[Rung(SMALL, 0, 0), Rung(FULL, 0, 0)])
    passes = [passes_of(model, next(model.extractor.features([photo])), photo) for photo in some]
    small, full = np.array([[lead(*scores)[0] for scores in each.scores[:2]] for each in passes]).T
    first = float(np.sort(small)[-2:].mean())
    rungs = [Rung(SMALL, first, 0), Rung(FULL, float(np.sort(full[small < first])[-2:].mean()), 0)]
    replace(model, ladder=rungs).save(tmp_path / "m")

    passes = [each._replace(rungs=rungs) for each in passes]
    assert {int(each.answering()[0]) for each in passes} == {0, 1, 2}
    for found, each in zip(fieldmark.load(tmp_path / "m", device="cpu").scores(some), passes, strict=True):
        np.testing.assert_allclose(found.log_probabilities, each.answer().log_probabilities[0], atol=1e-3)
    session = onnxruntime.InferenceSession(fieldmark.export(tmp_path / "m", out=tmp_path / "m.onnx"))
    exported, _ = session.run(None, {"pixels": np.stack([load_photo(photo, size=280) for photo in some])})
    np.testing.assert_allclose(exported, [np.exp(each.answer().log_probabilities[0]) for each in passes], atol=1e-4)


def test_a_query_needs_neither_torch_nor_the_downloaded_model(trained, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    code = (
        "import sys, fieldmark; print(fieldmark.query(*sys.argv[1:], device='cpu')); sys.exit('torch' in sys.modules)"
    )
    photo = min((photos / "test" / UNSEEN).iterdir())
    run = subprocess.run([sys.executable, "-c", code, trained.out, photo], check=True, capture_output=True, text=True)
    assert f"'predictions': [{{'class': '{UNSEEN}'" in run.stdout


def test_the_int8_tower_agrees_with_open_clip(trained, photos):
    import open_clip

    model, _, transform = open_clip.create_model_and_transforms(f"local-dir:{Towers.find('auto').folder}")
    some = sorted(photos.glob("test/*/*"))[::8]
    with torch.no_grad():
        expected = model.eval().encode_image(torch.stack([transform(Image.open(p)) for p in some]), normalize=True)
    found = fieldmark.embed(trained.out, some, space="class.names").matrices["class.names"]
    assert (found * expected.numpy()).sum(axis=1).min() > 0.96


def test_offline_training_goes_on_without_it(photos, tmp_path, cli, monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.list_repo_files", refuse)
    status, printed, errors = cli(
        "train", photos / "train", "--out", tmp_path / "m", "--format", "json", "--set", "precision=fp32"
    )
    assert (status, json.loads(printed)["language_model"]) == (0, None)
    assert "three times as slow" in errors
    assert "Cannot download" in errors and "goes on without it" in errors
    assert not list((tmp_path / "m").glob("image-tower-*"))


def test_names_and_a_pool_teach_the_small_encoder(named, photos, tmp_path):
    options = {
        "embeddings": named.out,
        "unlabelled": photos / "test",
        "settings": QUICK | {"keep_language_model": False},
    }
    report = fieldmark.train(out=tmp_path / "m", **options)
    assert (report.language_model, list((tmp_path / "m").glob("image-tower-*"))) == (None, [])
    found = recall(report.out, photos / "train")
    assert found[UNSEEN] == found[PICTURED[0]] == 100


def test_a_pool_of_junk_leaves_a_model_of_names(named, photos, tmp_path, caplog):
    for number, pixels in enumerate(JUNK):
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
    report = fieldmark.train(embeddings=named.out, unlabelled=tmp_path, out=tmp_path / "m", settings=QUICK)
    assert "made from the names alone" in caplog.text
    assert recall(report.out, photos) == recall(named.out, photos)


def test_a_review_can_start_from_names_alone(named, photos, tmp_path):
    with opened_review(named.out, photos / "test", out=tmp_path / "labels.csv", photos=None, device=None) as review:
        review.label(0, "sp_A")  # The photos are in the order of their folders, five in each.
        assert review.next_round()["classes"][-1] == "sp_A"
        for row, name in zip((5, 10, 15, 20), sorted([*PICTURED, UNSEEN]), strict=True):
            review.label(row, name)
        review.label(1, None)
        (card,) = review.undo()["cards"]
        assert (card["name"].startswith("Yellow"), card["choices"][0]["class"]) == (True, "sp_A")


def test_first_photos_for_a_model_of_names_need_training(named, photos, tmp_path):
    with pytest.raises(fieldmark.InputError, match="first photos need training"):
        fieldmark.add_classes(named.out, photos=photos / "train", out=tmp_path / "m")
