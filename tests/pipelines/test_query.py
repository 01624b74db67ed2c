import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import fieldmark
from fieldmark import InputError


@pytest.fixture(scope="module")
def classifier(swatches):
    return fieldmark.load(swatches.model)


@pytest.fixture
def photo(swatches):
    return swatches.photos / "test" / "aaa 0" / "0.png"


def probabilities(answer):
    return {item["class"]: item["probability"] for item in answer["predictions"]}


def test_a_class_with_no_photos_can_win(swatches, classifier):
    wins = [
        answer["predictions"][0]["class"] == name
        for name in swatches.unseen
        for answer in classifier.query(swatches.photos / "test" / name)
    ]
    assert np.mean(wins) > 0.5


def test_paths_images_and_arrays_agree_in_any_batch(swatches, classifier, photo):
    image = Image.open(photo)
    (alone,) = classifier.query(photo, top=99)
    crowd = classifier.query([swatches.photos / "test" / "bbb 1", str(photo), image, np.asarray(image)], top=99)
    assert sum(probabilities(alone).values()) == pytest.approx(1, abs=1e-4)
    assert all(probabilities(answer) == pytest.approx(probabilities(alone), abs=1e-3) for answer in crowd[4:])
    assert len(classifier.query(np.stack([np.asarray(image)] * 2))) == 2


def test_among_shares_probability_out_and_marks_an_excluded_class_unknown(classifier, photo):
    (kept,) = classifier.query(photo, among=["AAA_0", "bbb 1"])
    (excluded,) = classifier.query(photo, among=["zzz 25", "yyy 24"])
    assert (list(probabilities(kept)), kept["unknown"]) == (["aaa 0", "bbb 1"], False)
    assert (sum(probabilities(excluded).values()), excluded["unknown"]) == (pytest.approx(1, abs=1e-4), True)


def test_a_rank_sums_its_classes(swatches, classifier):
    photo = swatches.photos / "test" / swatches.unseen[1] / "0.png"
    by_class, by_family = (probabilities(classifier.query(photo, top=99, rank=rank)[0]) for rank in (None, "Family"))
    sums = {f"red{r}": sum(p for n, p in by_class.items() if swatches.colours[n][0] == r) for r in (50, 128, 205)}
    assert by_family == pytest.approx(sums, abs=1e-5)


def test_a_prior_multiplies_the_odds(swatches, classifier, photo, write):
    table = write("p.csv", "class;count\n" + "".join(f"{n};{1000 if n == 'bbb 1' else 2}\n" for n in swatches.colours))

    def odds(other, **options):
        found = probabilities(classifier.query(photo, top=99, **options)[0])
        return found[other] / found["aaa 0"]

    assert odds("bbb 1", prior=table) / odds("bbb 1") == pytest.approx(500, rel=1e-3)
    assert odds(swatches.unseen[0], prior="train") / odds(swatches.unseen[0]) == pytest.approx(1 / 9, rel=1e-3)
    with pytest.raises(InputError, match="no frequency for aaa 26, bbb 1"):
        odds("bbb 1", prior=write("short.csv", "aaa 0,3\n"))


def test_json_keeps_order_and_answers_the_rest(swatches, cli, photo, write):
    broken = write("broken.jpg", "no")
    status, printed, errors = cli("query", swatches.model, broken, photo, "missing.jpg", "--format", "json", "--top", 2)
    first, second, third = json.loads(printed)
    assert status == 1
    assert [first["image"], second["image"], third["image"]] == [str(broken), str(photo), "missing.jpg"]
    assert (set(first), len(second["predictions"]), second["unknown"]) == ({"image", "error"}, 2, False)
    assert "missing.jpg: no such file" in errors


def test_csv_is_safe_for_a_spreadsheet(swatches, cli, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(photo, "=1+1.png")
    status, printed, _ = cli("query", swatches.model, ".", "--format", "csv", "--top", 1)
    (row,) = csv.DictReader(printed.splitlines())
    assert (status, row["image"], row["class"], row["unknown"]) == (0, "'=1+1.png", "aaa 0", "false")


def test_photo_vectors(swatches, cli, tmp_path):
    folder = swatches.photos / "test" / "aaa 0"
    assert cli("embed", swatches.model, folder, "--out", tmp_path / "v.npz")[0] == 0
    with np.load(tmp_path / "v.npz") as saved:
        assert saved["image"].tolist() == sorted(map(str, folder.iterdir()))
        assert np.linalg.norm(saved["transr"], axis=1) == pytest.approx([1] * 4)
        assert saved["features"].shape == (4, 96)


@pytest.mark.parametrize("part", ["model.json", "head-*", "encoder-*", "embeddings-*"])
def test_a_damaged_model_gets_a_plain_message(swatches, cli, photo, tmp_path, part):
    damaged = next(shutil.copytree(swatches.model, tmp_path / "model").glob(part))
    damaged.write_bytes(damaged.read_bytes()[:-20])
    status, printed, errors = cli("query", tmp_path / "model", photo)
    assert (status, printed) == (2, "")
    assert "is damaged" in errors


def test_a_model_cannot_name_a_file_outside_it(swatches, tmp_path):
    manifest = shutil.copytree(swatches.model, tmp_path / "model") / "model.json"
    manifest.write_text(manifest.read_text().replace('"head-', f'"{swatches.model}/head-'))
    with pytest.raises(InputError, match="is damaged"):
        fieldmark.load(tmp_path / "model")


@pytest.mark.parametrize(("arguments", "unwanted"), [(["--help"], "torch,numpy"), (None, "pykeen,gensim")])
def test_commands_import_only_what_they_need(swatches, photo, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "fieldmark", *(arguments or ["query", swatches.model, photo])]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & set(unwanted.split(","))
