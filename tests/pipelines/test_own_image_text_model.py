"""A small open_clip model in a folder. Its weights are random, so it tells colours apart but knows no names."""

import json
import shutil
from copy import copy
from itertools import product

import numpy as np
import onnxruntime
import pytest

import fieldmark
from fieldmark.data.photos.decoding import load_photo
from fieldmark.vision.image_text.towers import Towers


@pytest.fixture(scope="module")
def trained(swatches, tiny, tiny_clip, tmp_path_factory):
    options = {"embeddings": swatches.embeddings, "unseen": swatches.unseen, "settings": tiny | tiny_clip}
    return fieldmark.train(swatches.photos, out=tmp_path_factory.mktemp("own") / "model", **options)


@pytest.fixture
def chosen_by_default(swatches, tiny, tiny_clip, monkeypatch, tmp_path):
    """Train as the default recipe does, with the small models standing in for those that download."""
    monkeypatch.setattr("fieldmark.vision.encoder.backbones._downloaded", lambda _: tiny["backbone_weights"])
    monkeypatch.setattr("fieldmark.pipelines.training.run.DEFAULT_MODEL", str(tiny_clip["language_model"]))
    settings = tiny | {"backbone_weights": ""}
    return lambda photos=swatches.photos, **more: fieldmark.train(photos, out=tmp_path / "m", settings=settings, **more)


def test_names_that_mean_nothing_cost_nothing(trained, swatches):
    with_it, without = (fieldmark.evaluate(model, swatches.photos) for model in (trained.out, swatches.model))
    assert with_it["streams"]["names"] < 20
    assert with_it["seen"] >= without["seen"] - 2
    assert trained.image_text.shares["names"] < 10
    assert len(trained.doubted_names) > 12


def test_the_model_names_no_folder_and_is_told_where_the_text_tower_is(trained, tiny_clip, write, tmp_path):
    assert str(tiny_clip["language_model"].parent) not in (trained.out / "model.json").read_text()
    names = write("new.txt", "mauve\nsp_A\n")
    with pytest.raises(fieldmark.InputError, match=r"language_model.*FOLDER"):
        fieldmark.add_classes(trained.out, classes=names, out=tmp_path / "m")
    assert fieldmark.add_classes(trained.out, classes=names, out=tmp_path / "m", settings=tiny_clip).classes == [
        "mauve"
    ]


def test_photos_are_added_without_the_text_tower(trained, swatches, tmp_path, caplog):
    drawer = copy(swatches)
    drawer.colours = swatches.colours | {"murky": (0, 90, 0)}
    for (split, seed), name in product((("new", 2), ("asked", 3)), (swatches.unseen[0], "murky")):
        drawer.draw(tmp_path / split / name, name, 3, seed=seed)
    grown = fieldmark.add_classes(trained.out, photos=tmp_path / "new", out=tmp_path / "m").out
    assert "names are not used" in caplog.text
    assert fieldmark.evaluate(grown, tmp_path / "asked")["top1"] == 100


def test_another_models_text_tower_is_refused(trained, tiny_clip, tmp_path, monkeypatch):
    monkeypatch.setattr(Towers, "fingerprint", "another")
    with pytest.raises(fieldmark.InputError, match="not the image-text model that this model was trained with"):
        fieldmark.add_classes(trained.out, classes="mauve", out=tmp_path / "m", settings=tiny_clip)


def test_an_fp32_export_and_an_ensemble_give_its_answers(trained, swatches, tmp_path):
    photos = sorted(swatches.photos.glob("test/*/0.png"))[:4]

    def probabilities(model):
        return np.exp([scores.log_probabilities for scores in fieldmark.load(model, device="cpu").scores(photos)])

    session = onnxruntime.InferenceSession(fieldmark.export(trained.out, out=tmp_path / "m.onnx"))
    exported = session.run(None, {"pixels": np.stack([load_photo(photo, size=32) for photo in photos])})[0]
    np.testing.assert_allclose(exported, probabilities(trained.out), atol=1e-4)
    both = fieldmark.ensemble([trained.out, swatches.model], out=tmp_path / "both")
    np.testing.assert_allclose(probabilities(both), (exported + probabilities(swatches.model)) / 2, atol=1e-4)


def test_its_vectors_can_be_written_over_their_earlier_file(trained, tmp_path):
    for _ in range(2):
        fieldmark.embed(trained.out, out=tmp_path / "vectors.csv")
    assert "class.names_31" in (tmp_path / "vectors.csv").read_text()


def test_it_is_not_tried_where_the_small_encoder_does_well(chosen_by_default):
    report = chosen_by_default()
    assert (report.language_model, report.image_text) == (None, None)


def test_it_is_kept_where_classes_have_one_photo(chosen_by_default, tiny_clip):
    assert chosen_by_default(shots=1).language_model == tiny_clip["language_model"].name


def test_it_is_tried_and_left_out_where_nothing_can_tell_the_classes_apart(chosen_by_default, tmp_path, swatches):
    for number, name in enumerate(["first", "second", "third", "fourth", "fifth"]):
        swatches.draw(tmp_path / "same" / name, "aaa 0", 40, seed=number + 10)
    report = chosen_by_default(tmp_path / "same")
    assert (report.language_model, report.image_text.helps) == (None, False)
    assert "image-tower" not in json.loads((report.out / "model.json").read_text())["files"]


@pytest.mark.parametrize(
    ("listed", "settings", "message"),
    [
        (None, {}, "nothing to train on"),
        ("Rook\n", {}, "at least two classes"),
        ("Rook\nsp_A\n12\n", {}, "needs a name in words"),
        ("Rook\nJay\n", {"language_model": "No"}, "only the image-text model"),
        ("Rook\nJay\n", {"language_model": "ViT-Nothing"}, "neither a folder nor a model"),
        ("Rook\nJay\n", {"language_model": "ViT-B-32", "fine_tune": True}, "for a frozen backbone"),
    ],
)
def test_a_mistake_with_names_alone_is_explained(listed, settings, message, write, tmp_path):
    with pytest.raises(fieldmark.InputError, match=message):
        fieldmark.train(classes=listed and write("names.txt", listed), out=tmp_path / "m", settings=settings)


def test_a_folder_without_weights_is_refused(tiny_clip, swatches, tmp_path):
    folder = shutil.copytree(tiny_clip["language_model"], tmp_path / "clip", ignore=shutil.ignore_patterns("*.safe*"))
    with pytest.raises(fieldmark.InputError, match="is not an open_clip model"):
        fieldmark.train(swatches.photos, out=tmp_path / "m", settings={"language_model": folder})


def test_a_name_alone_cannot_be_added_to_a_model_without_it(swatches, tmp_path):
    with pytest.raises(fieldmark.InputError, match="has no image-text model"):
        fieldmark.add_classes(swatches.model, classes="mauve", out=tmp_path / "m")
