import json
import shutil

import numpy as np
import pytest

import fieldmark
from fieldmark import InputError


def test_the_figures_agree_with_querys_answers(swatches, cli):
    status, printed, _ = cli("evaluate", swatches.model, swatches.photos, "--format", "json")
    figures, classifier = json.loads(printed), fieldmark.load(swatches.model)

    def accuracy(names, **options):
        answers = {name: classifier.query(swatches.photos / "test" / name, **options) for name in names}
        return 100 * np.mean([a["predictions"][0]["class"] == name for name in names for a in answers[name]])

    seen, unseen = accuracy(set(swatches.colours) - set(swatches.unseen)), accuracy(swatches.unseen)
    expected = {
        "images": 108,
        "top1": accuracy(swatches.colours),
        "zero_shot": accuracy(swatches.unseen, among=swatches.unseen),
        "seen": seen,
        "unseen": unseen,
        "harmonic": 2 * seen * unseen / (seen + unseen),
    }
    assert (status, figures["split"]) == (0, "test")
    assert {key: figures[key] for key in expected} == pytest.approx(expected, abs=0.02)
    assert {"global", "patch", "side", "facts", "prototype"} == set(figures["streams"])
    assert figures["ranks"]["family"] >= figures["top1"]
    assert [(band["training_photos"], band["images"]) for band in figures["by_training_photos"]] == [
        ("0", 12),
        ("5-19", 96),
    ]


def test_the_table(swatches, cli):
    status, printed, _ = cli("evaluate", swatches.model, swatches.photos)
    assert (status, printed.splitlines()[0]) == (0, "108 photos from the test split. Figures are in percent.")


def test_fitted_photos_are_left_out_wherever_they_are_filed(swatches, tmp_path):
    figures = fieldmark.evaluate(swatches.model, swatches.photos / "train")
    assert (figures["split"], figures["images"], figures["left_out_as_fitted"], figures["seen"]) == (
        "all",
        24,
        192,
        None,
    )
    shutil.copytree(swatches.photos / "train" / "aaa 0", tmp_path / "bbb 1")
    with pytest.raises(InputError, match="fitted on all 8"):
        fieldmark.evaluate(swatches.model, tmp_path)


def test_classes_outside_among_are_counted_apart(swatches):
    figures = fieldmark.evaluate(swatches.model, swatches.photos, among=["aaa 0", "zzz 25"])
    assert (figures["images"], figures["top1"], figures["outside"]["images"]) == (8, 100, 100)
    assert figures["outside"]["unknown"] > 80


def test_a_misspelt_folder_is_not_taken_for_another_class(swatches, tmp_path):
    shutil.copytree(swatches.photos / "test" / "aaa 0", tmp_path / "aaa 0")
    shutil.copytree(swatches.photos / "test" / "zzz 25", tmp_path / "zzzz 25")
    with pytest.raises(InputError, match="did you mean 'zzz 25'"):
        fieldmark.evaluate(swatches.model, tmp_path)
