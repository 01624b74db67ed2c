"""`train --unlabelled`, `pick` and several sets of photos."""

import json
import shutil

import pytest
from PIL import Image

import fieldmark


@pytest.fixture(scope="module")
def pool(swatches, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pool")
    for name in swatches.colours:
        swatches.draw(folder / name, name, 8, seed=7)
    shutil.copy(swatches.photos / "train" / "aaa 0" / "0.png", folder / "labelled.png")
    shutil.copy(folder / "bbb 1" / "0.png", folder / "copy.png")
    return folder


@pytest.fixture(scope="module")
def trained(swatches, tiny, pool, tmp_path_factory):
    options = {"embeddings": swatches.embeddings, "unseen": swatches.unseen, "keep_patches": True, "settings": tiny}
    return fieldmark.train(swatches.photos, unlabelled=pool, out=tmp_path_factory.mktemp("pooled") / "model", **options)


def test_a_class_with_no_labels_gains_the_pools_photos_and_still_counts_as_unseen(trained, swatches):
    assert (trained.photo_counts, trained.photos) == (swatches.report.photo_counts, swatches.report.photos)
    assert fieldmark.load(trained.out).photo_counts == trained.photo_counts
    assert (trained.pool.photos, trained.pool.repeats) == (27 * 8 + 2, 2)
    assert sum(trained.pool.learned.get(name, 0) for name in swatches.unseen) >= 12
    before, after = (fieldmark.evaluate(model, swatches.photos) for model in (swatches.model, trained.out))
    assert after["unseen"] >= max(before["unseen"], 90)
    assert trained.held_out.photos == pytest.approx(trained.photos / 4, abs=10)


def test_evaluate_leaves_out_the_pools_photos(trained, swatches, pool, tmp_path):
    shutil.copytree(pool / "ccc 2", tmp_path / "ccc 2")
    shutil.copy(swatches.photos / "test" / "ccc 2" / "0.png", tmp_path / "ccc 2" / "new.png")
    figures = fieldmark.evaluate(trained.out, tmp_path)
    assert (figures["images"], figures["left_out_as_fitted"]) == (1, 8)


def test_a_pools_photo_can_be_given_a_label_later(trained, swatches, pool, tmp_path):
    name = swatches.unseen[0]
    shutil.copytree(pool / name, tmp_path / "new" / name)
    assert fieldmark.add_classes(trained.out, photos=tmp_path / "new", out=tmp_path / "m").photo_counts == {name: 8}


def test_train_prints_what_the_pool_changed(swatches, tiny, pool, cli, tmp_path):
    changes = [word for key, value in tiny.items() for word in ("--set", f"{key}={value}")]
    status, printed, _ = cli(
        "train", swatches.photos, "--shots", 1, "--unlabelled", pool, "--out", tmp_path / "m", *changes
    )
    assert status == 0
    assert "of 218 unlabelled photos" in printed
    assert "no photo could be held out" in printed


def test_pick_gives_querys_answers_for_photos_that_have_no_label(swatches, pool, cli):
    status, printed, _ = cli("pick", swatches.model, pool, "--count", 500, "--format", "json")
    picked = json.loads(printed)
    images = [answer["image"] for answer in picked]
    assert (status, len(set(images)), str(pool / "labelled.png") in images) == (0, 27 * 8, False)
    (asked,) = fieldmark.query(swatches.model, images[0], top=3)
    assert picked[0]["predictions"] == [pytest.approx(each, abs=1e-4) for each in asked["predictions"]]
    assert fieldmark.pick(swatches.model, pool, count=3) == fieldmark.query(swatches.model, images[:3], top=3)


def test_pick_starts_with_a_group_that_is_like_no_class(swatches, tiny, pool, tmp_path):
    for name in ("aaa 0", "zzz 25"):
        shutil.copytree(swatches.photos / "train" / name, tmp_path / "photos" / name)
    for name in ("aaa 0", "zzz 25", "ccc 2"):
        shutil.copytree(pool / name, tmp_path / "pool" / name)
    model = fieldmark.train(tmp_path / "photos", out=tmp_path / "m", settings=tiny).out
    assert "ccc 2" in fieldmark.pick(model, tmp_path / "pool", count=1)[0]["image"]
    with pytest.raises(fieldmark.InputError, match="already has labels for all"):
        fieldmark.pick(model, tmp_path / "photos")


def test_a_table_adds_to_the_folders_and_corrects_them(swatches, tiny, pool, write, tmp_path):
    for name in ("aaa 0", "zzz 25"):
        shutil.copytree(swatches.photos / "train" / name, tmp_path / "photos" / name)
    table = write("labels.csv", f"path,label\nphotos/aaa 0/3.png,ZZZ_25\n{pool / 'ccc 2' / '0.png'},new\n")
    report = fieldmark.train([tmp_path / "photos", table], out=tmp_path / "m", settings=tiny)
    assert report.photo_counts == {"aaa 0": 7, "new": 1, "zzz 25": 9}


def test_a_pool_of_one_blank_frame_changes_nothing(swatches, tiny, tmp_path):
    (tmp_path / "pool").mkdir()
    Image.new("RGB", (40, 40)).save(tmp_path / "pool" / "blank.png")
    report = fieldmark.train(swatches.photos, unlabelled=tmp_path / "pool", shots=2, out=tmp_path / "m", settings=tiny)
    assert report.pool.learned == {}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"unlabelled": "."}, "holds no photos"), ({"unlabelled": ".", "recipe": "tcnn"}, "for a frozen backbone")],
)
def test_a_mistake_with_a_pool_is_explained(options, message, swatches, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(fieldmark.InputError, match=message):
        fieldmark.train(swatches.photos, out=tmp_path / "m", **options)
