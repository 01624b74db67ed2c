import shutil
from importlib import import_module

import numpy as np
import pytest
import torch
from bs4 import BeautifulSoup
from PIL import Image

import fieldmark
from fieldmark import InputError
from fieldmark.data.classes.fact_text import Difference, describe, differences
from fieldmark.data.classes.facts import Fact
from fieldmark.vision.encoder.encoder import grid_places
from fieldmark.vision.explain.explanation import Explainer
from fieldmark.vision.head.fusion import WITH_ENOUGH


def test_facts_in_words():
    def bird(blue, brown, family, *more):
        return [
            Fact("has wing", "blue", blue, True),
            Fact("has wing", "brown", brown, True),
            Fact("family", family),
            *more,
        ]

    jay, wren = bird(0.9, 0.1, "Corvidae", Fact("food", "nuts")), bird(0, 0.6, "Troglodytidae")
    assert describe(jay) == {"family": "Corvidae", "food": "nuts", "wing": "blue (90%)"}
    assert differences(jay, wren) == [
        Difference("family", "Corvidae", "Troglodytidae"),
        Difference("wing", "blue (90%)", "brown (60%)"),
    ]
    assert differences(jay, jay) == []
    assert describe([Fact("mass", "over 9 kg", 1, True, "31.751465900000003 kg")]) == {"mass": "31.7515 kg"}


def test_a_patchs_place_is_its_column_and_then_its_row():
    assert grid_places(torch.tensor([[7]]), 4).tolist() == [[[0.875, 0.375]]]


def test_an_explanation_agrees_with_the_query(swatches, tmp_path):
    photo = swatches.photos / "test" / "aaa 0" / "0.png"
    explanation = fieldmark.explain(swatches.model, photo, out=tmp_path / "why.png")
    first, predictions = explanation.cases[0], fieldmark.query(swatches.model, photo, top=2)[0]["predictions"]
    assert {c.name: c.probability for c in explanation.cases} == pytest.approx(
        {p["class"]: p["probability"] for p in predictions}, abs=1e-3
    )
    assert 0 < first.heat.max() <= first.marks[0].response
    assert not (first.heat * explanation.cases[1].heat).any()
    assert first.marks[0].exemplars == []
    assert [difference.relation for difference in explanation.differences] == ["mix"]
    assert Image.open(tmp_path / "why.png").format == "PNG"


def test_a_class_with_no_photos_shows_its_facts_and_lenders(swatches, cli, tmp_path):
    name = swatches.unseen[0]
    photo = swatches.photos / "test" / name / "0.png"
    (case,) = fieldmark.explain(swatches.model, photo, among=[name], out=tmp_path / "why.html").cases
    lender = next(iter(case.borrowed))
    assert (case.marks, case.facts["family"]) == ([], "red50")
    assert sum(a != b for a, b in zip(swatches.colours[name], swatches.colours[lender], strict=True)) == 1
    assert lender in (tmp_path / "why.html").read_text(encoding="utf-8")
    assert cli("explain", swatches.model, photo, "--out", tmp_path / "why.png")[0] == 0


def test_field_marks_are_the_visible_facts_even_for_a_class_with_no_photos(swatches):
    assert swatches.report.visible_facts == {"mix": ["blue", "green", "red"]}
    dark, _, bright = swatches.unseen
    assert (swatches.colours[dark], swatches.colours[bright]) == ((50, 128, 128), (205, 128, 128))

    def seen(name, shown):
        explanation = fieldmark.explain(swatches.model, swatches.photos / "test" / shown / "0.png", among=[name])
        found = explanation.summary()["classes"][0]["seen"]
        return [(each["value"], each["expected"], each["found"], bool(each["box"])) for each in found]

    assert seen(bright, bright) == [("red", True, True, True)]
    assert seen(bright, dark) == [("red", True, False, False)]
    assert seen(dark, "sss 18") == [("red", False, True, True)]


def test_training_patches_are_kept_only_when_asked(swatches, tiny, tmp_path):
    model = fieldmark.train(swatches.photos, shots=5, keep_patches=True, out=tmp_path / "m", settings=tiny).out
    case = fieldmark.explain(model, swatches.photos / "test" / "sss 18" / "0.png").cases[0]
    assert np.mean(case.marks[0].exemplars, axis=(0, 1, 2)) == pytest.approx(swatches.colours[case.name], abs=20)
    assert not list(swatches.model.glob("patches-*"))


def test_the_photo_is_never_overwritten(swatches, tmp_path):
    photo = shutil.copy(swatches.photos / "test" / "aaa 0" / "0.png", tmp_path)
    with pytest.raises(InputError, match="one of this command's inputs"):
        fieldmark.explain(swatches.model, photo, out=photo)
    with pytest.raises(InputError, match="one of this command's inputs"):
        fieldmark.filters(swatches.model, "aaa 0", tmp_path, out=photo)


def test_only_filters_that_count_for_a_class_are_shown(swatches, tiny, write, tmp_path):
    counts = {"aaa 0": 3, "ccc 2": 8, "sss 18": 8}
    rows = [f"{swatches.photos}/train/{name}/{n}.png,{name}" for name, count in counts.items() for n in range(count)]
    model = fieldmark.train(write("t.csv", "\n".join(["path,label", *rows])), out=tmp_path / "m", settings=tiny).out
    photo = swatches.photos / "test" / "aaa 0" / "0.png"
    few, *others = fieldmark.explain(model, photo, top=3, out=tmp_path / "why.png").cases
    assert (few.name, few.marks, few.heat, few.shares) == ("aaa 0", [], None, {"prototype": 1})
    assert all(case.marks and "patch" in case.shares for case in others)

    trained = fieldmark.load(model).model
    trained.head.fusion.group_weights[WITH_ENOUGH] = trained.head.fusion.by_input({"prototype": 1, "global": 1})
    trained.save(model)
    assert [case.marks for case in fieldmark.explain(model, photo, top=3).cases] == [[], [], []]


def test_filter_figures(swatches, cli, tmp_path, monkeypatch):
    folder, module, drawn = swatches.photos / "test" / "aaa 0", import_module("fieldmark.pipelines.filters"), []
    monkeypatch.setattr(module, "filters_png", lambda each, draw=module.filters_png: drawn.append(each) or draw(each))
    assert cli("filters", swatches.model, "AAA 0", folder, "--out", tmp_path / "f.png")[0] == 0
    (figures,) = drawn
    assert (figures.name, figures.photos, figures.own) == ("aaa 0", 4, slice(0, 10))
    assert figures.mean_peaks.reshape(24, 10).mean(axis=1).argmax() == 0
    assert figures.patches.mean(axis=(0, 1, 2, 3)) == pytest.approx(swatches.colours["aaa 0"], abs=15)
    assert Image.open(tmp_path / "f.png").height > 1000
    assert (
        "has no filters" in cli("filters", swatches.model, swatches.unseen[0], folder, "--out", tmp_path / "f.png")[2]
    )


def test_the_report_stands_alone_and_finds_a_mislabelled_photo(swatches, tmp_path):
    data = shutil.copytree(swatches.photos / "test", tmp_path / "data")
    (data / "aaa 0" / "0.png").rename(data / "zzz 25" / "<i>stray.png")
    figures = fieldmark.evaluate(swatches.model, data, report=tmp_path / "r.html")
    page = BeautifulSoup((tmp_path / "r.html").read_text(encoding="utf-8"), "html.parser")
    assert page.dd.text == f"{figures['top1']:.1f}"
    assert "<i>stray.png is labelled zzz 25, but looks like aaa 0" in page.text
    assert not page.select("i, script")
    assert all((tag.get("src") or tag["href"]).startswith("data:") for tag in page.select("[src], [href]"))
    assert len(page.select("svg.map")) == len(swatches.report.spaces)


def test_a_case_is_made_against_the_runner_up_that_the_caller_allows(swatches, monkeypatch):
    photo, rivals, case = swatches.photos / "test" / "aaa 0" / "0.png", [], Explainer.case
    monkeypatch.setattr(Explainer, "case", lambda *given: rivals.append(given[4]) or case(*given))
    classes = fieldmark.load(swatches.model).classes
    first, second, *_, last = (p["class"] for p in fieldmark.query(swatches.model, photo, top=27)[0]["predictions"])
    for among in (None, [first, last], [first]):
        fieldmark.explain(swatches.model, photo, among=among, top=1)
    assert [classes[rival] for rival in rivals] == [second, last, second]
