"""The commands on the swatches, with what an observer, a detector or a camera trap adds."""

import csv
import json
import shutil

import numpy as np
import pytest

import fieldmark
from fieldmark import InputError
from fieldmark.vision.encoder.outputs import Scores
from fieldmark.vision.features.photo_set import PhotoSet


@pytest.fixture(scope="module")
def classifier(swatches):
    return fieldmark.load(swatches.model)


@pytest.fixture
def photos(swatches, tmp_path):
    """Two photos each of a dark swatch and a light one, beside the files that a test writes."""
    for short, name in (("a", "aaa 0"), ("z", "zzz 25")):
        for index in "01":
            shutil.copy(swatches.photos / "test" / name / f"{index}.png", tmp_path / f"{short}{index}.png")
    return tmp_path


def probabilities(answer):
    return {item["class"]: item["probability"] for item in answer["predictions"]}


def test_answering_a_question_settles_a_doubtful_photo(classifier):
    logs = np.log([0.5 if name in ("aaa 0", "jjj 9") else 1e-9 for name in classifier.classes])
    before = classifier.options(given={"family": "?"}).answer("", Scores(logs, np.array(50)))
    assert (before["answer"], [question["fact"] for question in before["ask"]]) == (None, ["mix"])
    after = classifier.options(given=["family=red128"]).answer("", Scores(logs, np.array(50)))
    assert (after["answer"], after["ask"]) == ({"name": "jjj 9", "rank": "class", "probability": 0.947368}, [])
    junk = classifier.options().answer("", Scores(logs, np.array(-200)))
    assert (junk["unknown"], junk["answer"], junk["ask"]) == (True, None, [])


def test_a_column_counts_as_given_does(classifier, photos, write, caplog):
    table = write("t.csv", "path;Family;weather\na0.png;red205;wet\na0.png;;dry\na0.png;red250;\n")
    stated, blank, spoilt = map(probabilities, classifier.query(table, top=99, given="family=red128"))
    light, middling = (
        probabilities(classifier.query(photos / "a0.png", top=99, given={"family": family})[0])
        for family in ("red205", "red128")
    )
    assert stated == pytest.approx(light, rel=1e-2)
    assert [blank, spoilt] == [pytest.approx(middling, rel=1e-2)] * 2
    odds = [answer["zzz 25"] / answer["jjj 9"] for answer in (stated, blank)]
    assert odds[0] / odds[1] == pytest.approx(9 * 9, rel=1e-2)
    assert "t.csv:4: left out the cell under 'Family': no class has the family 'red250'" in caplog.text


def test_a_group_gets_one_answer_and_rows_keep_their_order(classifier, photos, write):
    rows = "a0.png,1,x\nz0.png,1,y\nz1.png,,x\nlost.png,1,x\nz1.png,1,x\n"
    first, elsewhere, loose, lost, last = classifier.query(write("t.csv", f"path,event_id,site\n{rows}"), top=99)
    dark, light = map(probabilities, classifier.query([photos / "a0.png", photos / "z1.png"], top=99))
    assert probabilities(first) == pytest.approx({name: (dark[name] + light[name]) / 2 for name in dark}, abs=1e-3)
    assert last == first | {"image": str(photos / "z1.png")}
    assert (first["group"], "group" in loose, set(lost)) == ("1", False, {"image", "group", "error"})
    assert [answer["answer"]["name"] for answer in (elsewhere, loose)] == ["zzz 25"] * 2


def test_a_column_of_kinds_and_labels_keep_photos_apart(classifier, photos, write):
    for rows in ("a0.png,aaa 0,1\nz0.png,zzz 25,1", "a0.png,aaa 0,swatch\nz0.png,zzz 25,swatch"):
        answers = classifier.query(write("t.csv", f"path,label,group\n{rows}"))
        assert [answer["answer"]["name"] for answer in answers] == ["aaa 0", "zzz 25"]


def test_the_table_and_the_csv_give_the_answer(swatches, cli, photos, write):
    shutil.copy(swatches.photos / "test" / "bbb 1" / "0.png", photos / "b0.png")
    table = write("t.csv", "path,burst\na0.png,7\nb0.png,7\n")
    _, printed, _ = cli("query", swatches.model, table, "--format", "csv", "--top", 1)
    rows = [(row["answer"], row["answer_rank"], row["group"]) for row in csv.DictReader(printed.splitlines())]
    assert rows == [("red50", "family", "7")] * 2
    _, printed, _ = cli("query", swatches.model, table)
    assert "Answer: red50 (family), " in printed
    assert "Ask: mix? " in printed
    status, _, errors = cli("query", swatches.model, table, "--given", "famly=red50")
    assert (status, "--given famly=red50: the model has no fact 'famly'. Did you mean 'family'?" in errors) == (2, True)


def test_explain_takes_statements_too(swatches, cli, photos):
    status, _, errors = cli(
        "explain", swatches.model, photos / "a0.png", "--given", "mix=rd", "--out", photos / "e.html"
    )
    assert (status, "no class has the mix 'rd'. Did you mean 'red'?" in errors) == (2, True)


def test_evaluate_reports_answers_and_groups(swatches, classifier, photos, write):
    rows = "a0.png,aaa 0,1\na1.png,aaa 0,1\nz0.png,zzz 25,1\nz1.png,yyy 24,\n"
    figures = fieldmark.evaluate(swatches.model, write("t.csv", f"path,label,group\n{rows}"))
    assert figures["pooled"] == {"groups": 3, "top1": pytest.approx(66.67)}
    assert figures["answers"] == {rank: {"images": 100, "right": 75} for rank in ("any", "class")}


def detection(category="1", conf=0.9, **more):
    return {"category": category, "conf": conf, "bbox": [0.1, 0.1, 0.8, 0.8], **more}


def test_megadetector_s_results_come_back_classified(swatches, cli, classifier, photos, write):
    images = [
        {"file": "a0.png", "detections": [detection("2"), detection(conf=0.1), detection(note="kept")]},
        {"file": ".\\z0.png", "detections": [detection(classifications=[["77", 0.5]])]},
        {"file": "lost.png", "detections": [detection()]},
        {"file": "empty.png", "detections": []},
        {"file": "broken.png", "failure": "Failure image access", "detections": None},
        {"file": "clip.mp4", "frame_rate": 20, "frames_processed": [0], "detections": [detection(frame_number=0)]},
    ]
    content = {"info": {"format_version": "1.6"}, "detection_categories": {"1": "animal", "2": "person"}}
    results = write("elsewhere/md.json", json.dumps(content | {"images": images}))
    status, printed, errors = cli("query", swatches.model, results, "--root", photos, "--format", "megadetector")
    written = json.loads(printed)
    found = [written["images"][i]["detections"][d].pop("classifications") for i, d in ((0, 2), (1, 0))]
    del images[1]["detections"][0]["classifications"]
    assert (status, "lost.png: no such file" in errors, written["images"]) == (1, True, images)
    assert [written["classification_categories"][pairs[0][0]] for pairs in found] == ["aaa 0", "zzz 25"]
    assert all(pairs == sorted(pairs, key=lambda pair: -pair[1]) and len(pairs) == 5 for pairs in found)
    answers = classifier.query(results, root=photos, min_confidence=0.05)
    assert [answer["box"] for answer in answers] == [[0.1, 0.1, 0.9, 0.9]] * 4
    assert json.loads(cli("query", swatches.model, results, "--min-confidence", 1, "--format", "json")[1]) == []
    with pytest.raises(InputError, match=r"none of its photos is there.*`root`"):
        classifier.query(results)


def test_a_package_is_learned_from_measured_and_named(swatches, tiny, camtrap, monkeypatch):
    names = ["aaa 0", "zzz 25"]

    def package(split, folder, sites):
        events = [
            (f"{folder} {site}", name, [swatches.photos / split / name / f"{2 * site + frame}.png" for frame in (0, 1)])
            for site in range(sites)
            for name in names
        ]
        return camtrap.of_events(folder, events)

    splits, hold_out = [], PhotoSet.hold_out
    monkeypatch.setattr(
        PhotoSet,
        "hold_out",
        lambda *arguments: splits.append(hold_out(*arguments)) or splits[-1],
    )
    settings = tiny | {"language_model": "off"}
    report = fieldmark.train(package("train", "old", 4), out=camtrap.root / "model", settings=settings)
    ((kept, held),) = splits
    assert (report.photo_counts, len(held), len(set(held.sites.tolist()))) == (dict.fromkeys(names, 4), 4, 1)
    assert not {*kept.sites.tolist()} & {*held.sites.tolist()}
    new = package("test", "new", 2)
    assert fieldmark.evaluate(report.out, new)["pooled"] == {"groups": 4, "top1": 100}
    answers = fieldmark.query(report.out, new / "datapackage.json", top=1)
    expected = [(f"e{event}", names[event % 2]) for event in range(4) for _ in range(2)]
    assert [(answer["group"], answer["predictions"][0]["class"]) for answer in answers] == expected
