import json
import subprocess
import sys

import numpy as np
import pytest

import fieldmark
from fieldmark.data.model_folder import load_embeddings


@pytest.fixture
def few(swatches, tmp_path):
    """Photos of four of the table's 27 classes."""
    names = list(swatches.colours)[::7]
    for name in names:
        swatches.draw(tmp_path / "photos" / name, name, 4, seed=0)
    return tmp_path / "photos", names


def test_one_command_gives_the_model_of_two(swatches, tiny, tmp_path):
    knowledge = {"attributes": swatches.table, "articles": swatches.articles, "dim": 16}
    report = fieldmark.train(swatches.photos, **knowledge, unseen=swatches.unseen, out=tmp_path / "m", settings=tiny)
    ours, theirs = load_embeddings(tmp_path / "m"), load_embeddings(swatches.model)
    assert (ours.classes, ours.facts, list(ours.spaces)) == (theirs.classes, theirs.facts, list(theirs.spaces))
    assert all(np.array_equal(ours.spaces[name].vectors, space.vectors) for name, space in theirs.spaces.items())
    assert (report.held_out, report.unseen) == (swatches.report.held_out, swatches.report.unseen)
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_other_rows_become_classes_only_when_listed(swatches, few, tiny, cli, write, tmp_path):
    photos, names = few
    settings = [word for pair in (tiny | {"transr_epochs": 1}).items() for word in ("--set", "{}={}".format(*pair))]
    command = ["train", photos, "--attributes", swatches.table, "--out", tmp_path / "m", *settings]
    status, printed, errors = cli(*command, "--format", "json")
    assert (status, set(json.loads(printed)["photo_counts"])) == (0, set(names))
    assert "covers 4 of 4 classes" in errors
    assert "--classes" in errors

    status, printed, _ = cli(*command, "--classes", write("more.txt", "BBB_1\naaa 0\n"))
    assert (status, "covers 5 of 5 classes" in printed) == (0, True)
    assert fieldmark.load(tmp_path / "m").photo_counts["BBB_1"] == 0


def test_listed_classes_narrow_the_embeddings(swatches, few, tiny, write, tmp_path):
    photos, names = few
    listed = write("more.txt", "bbb 1\n")
    report = fieldmark.train(photos, embeddings=swatches.embeddings, classes=listed, out=tmp_path / "m", settings=tiny)
    assert set(report.photo_counts) == {*names, "bbb 1"}


def test_mistakes_are_told_before_any_work(swatches, few, tmp_path):
    def train(**arguments):
        fieldmark.train(few[0], out=tmp_path / "m", **arguments)

    with pytest.raises(fieldmark.InputError, match="not both"):
        train(embeddings=swatches.embeddings, attributes=swatches.table)
    with pytest.raises(fieldmark.InputError, match="Did you mean 'transr_epochs'"):
        train(attributes=swatches.table, settings={"transr_epoch": 1})
    with pytest.raises(fieldmark.InputError, match="depth: applies to knowledge"):
        train(settings={"depth": 1})
    with pytest.raises(TypeError, match="atributes"):
        train(atributes=swatches.table)


def test_without_knowledge_neither_pykeen_nor_gensim_loads(swatches, tiny, tmp_path):
    settings = tiny | {"class_folders": "innermost"}  # A hierarchy is knowledge too, but needs neither.
    for number, name in enumerate(list(swatches.colours)[::7]):
        swatches.draw(tmp_path / "photos" / ("dark", "light")[number // 2] / name, name, 2, seed=0)
    script = (
        "import sys, fieldmark\n"
        f"fieldmark.train({str(tmp_path / 'photos')!r}, out={str(tmp_path / 'm')!r}, settings={settings!r})\n"
        "print(sorted({'pykeen', 'gensim', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "['torch']\n"


def test_nested_folders_give_ranks_to_every_command(swatches, tiny, tmp_path):
    def draw(root, names, seed):
        for name in names:
            swatches.draw(tmp_path / root / f"Red {swatches.colours[name][0]}" / name, name, 4, seed=seed)

    *names, added = list(swatches.colours)[::2]
    draw("photos", names, 0)
    draw("later", names[:3], 1)
    draw("more", [added], 0)
    report = fieldmark.train(tmp_path / "photos", unseen=names[-1:], out=tmp_path / "m", settings=tiny)
    assert (sorted(report.photo_counts), list(report.spaces)) == (sorted(names), ["hierarchy"])
    assert fieldmark.evaluate(tmp_path / "m", tmp_path / "later")["ranks"] == {"level1": 100}
    siblings = fieldmark.neighbours(tmp_path / "m", names[0], top=4)["hierarchy"]
    assert {each["class"] for each in siblings} == set(names[1:5])
    assert siblings[0]["similarity"] < 0.5  # Or the model could not tell them apart with a photo or two each.

    inner = {"class_folders": "innermost"}
    grown = fieldmark.add_classes(tmp_path / "m", photos=tmp_path / "more", out=tmp_path / "n", settings=inner)
    answer = fieldmark.query(tmp_path / "n", tmp_path / "more", rank="level1")[0]
    assert grown.spaces == {added: ["hierarchy"]}
    assert [each["class"] for each in answer["predictions"]] == ["Red 205", "Red 128", "Red 50"]
