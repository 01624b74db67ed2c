from importlib import import_module

import pytest
import torch

import fieldmark
from fieldmark.vision.encoder.encoder import Encoder
from fieldmark.vision.recipe import read_recipe


def test_only_the_last_blocks_learn_and_some_classes_stay_new_to_them(swatches, tiny, tmp_path, monkeypatch):
    module, runs = import_module("fieldmark.vision.training.tune_blocks"), []
    monkeypatch.setattr(module, "fit_head", lambda *given, fit=module.fit_head: runs.append(given) or fit(*given))
    options = {
        "embeddings": swatches.embeddings,
        "unseen": swatches.unseen,
        "recipe": "laptop",
        "settings": tiny | {"epochs": 1},
    }
    report = fieldmark.train(swatches.photos, out=tmp_path / "m", **options)
    classifier = fieldmark.load(report.out)
    before, after = Encoder.pretrained(read_recipe("laptop", tiny)).state_dict(), classifier.model.encoder.state_dict()
    changed = {
        ".".join(name.split(".")[1:3]) for name in before if not torch.equal(before[name].cpu(), after[name].cpu())
    }
    assert changed == {"blocks.7", "blocks.8", "norm.weight", "norm.bias"}

    builder, photos, _, (_, held) = runs[0]
    assert len(held.labels.unique()) == 24
    assert not torch.isin(held.rows, builder.tuned_on.rows).any()
    assert (len(photos.labels.unique()), len(builder.tuned_on.labels.unique())) == (24, 20)
    assert report.unseen.photos == 4 * 8
    assert sum(report.photo_counts.values()) == 24 * 8
    assert "mix" in report.visible_facts

    figures = fieldmark.evaluate(report.out, swatches.photos)
    assert figures["seen"] > 90
    assert figures["zero_shot"] > 60
    right = [a["predictions"][0]["class"] in a["image"] for a in classifier.query(swatches.photos / "test")]
    assert figures["top1"] == pytest.approx(100 * sum(right) / len(right), abs=1)

    again = fieldmark.train(swatches.photos, out=tmp_path / "m", resume=True, **options)
    assert (again.encoded, again.held_out) == (0, report.held_out)


def test_too_few_photos_to_tune_on_are_refused(swatches, tiny, tmp_path):
    with pytest.raises(fieldmark.InputError, match="two classes with 4 photos"):
        fieldmark.train(swatches.photos, out=tmp_path / "m", shots=3, recipe="laptop", settings=tiny)
