import errno
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import fieldmark
from fieldmark import InputError

SOME = ["aaa 0", "ccc 2", "sss 18"]


@pytest.fixture
def photos(swatches, tmp_path):
    for name in SOME:
        shutil.copytree(swatches.photos / "train" / name, tmp_path / "photos" / name)
    return tmp_path / "photos"


@pytest.fixture
def train(tiny, tmp_path):
    def run(data, **options):
        return fieldmark.train(data, out=tmp_path / "model", settings=tiny | options.pop("settings", {}), **options)

    return run


def test_the_report(swatches):
    report = swatches.report
    assert [name for name, count in report.photo_counts.items() if not count] == sorted(swatches.unseen)
    assert (report.photos, report.held_out.among) == (24 * 8, 27)
    assert report.held_out.photos == pytest.approx(24 * 2, abs=8)  # Scenes are held out whole.
    assert report.held_out.accuracy > 85
    assert report.zero_shot.accuracy > 70
    # The table gives each colour exactly. The family gives only its red.
    assert report.spaces["attributes"].zero_shot > 70
    assert report.spaces["attributes"].trust > report.spaces["categories"].trust


def test_a_shuffled_space_is_found_out(swatches, train, tmp_path):
    vectors = fieldmark.embed(swatches.embeddings, space="transr")
    np.savez(
        tmp_path / "v.npz", names=vectors.labels, v=np.random.default_rng(0).permutation(vectors.matrices["transr"])
    )
    sources = {"attributes": swatches.table, "class_vectors": {"shuffled": tmp_path / "v.npz"}}
    embeddings = fieldmark.build_embeddings(**sources, dim=16, out=tmp_path / "e.safetensors").out
    spaces = train(swatches.photos, embeddings=embeddings, spaces="transr, shuffled").spaces
    assert list(spaces) == ["transr", "shuffled"]
    assert spaces["shuffled"].trust < 5
    assert spaces["shuffled"].zero_shot < 50 < spaces["transr"].zero_shot


def test_a_second_run_encodes_only_what_changed(photos, train, empty_cache):
    assert train(photos).encoded == 24
    (photos / "aaa 0" / "0.png").rename(photos / "aaa 0" / "renamed.png")
    assert train(photos, settings={"epochs": 1}).encoded == 0
    Image.new("RGB", (20, 20), (40, 50, 60)).save(photos / "aaa 0" / "1.png")
    next(empty_cache.glob("photos/*/*.npz")).write_bytes(b"damaged")
    assert train(photos).encoded in (1, 2)  # The damaged entry may be the replaced photo's.


def test_the_same_seed_gives_the_same_model(swatches, train):
    again = train(swatches.photos, embeddings=swatches.embeddings, unseen=swatches.unseen).out
    assert (again / "model.json").read_bytes() == (swatches.model / "model.json").read_bytes()


def test_the_test_split_is_never_opened(photos, train, tmp_path, write):
    (tmp_path / "data").mkdir()
    photos.rename(tmp_path / "data" / "train")
    write("data/test/aaa 0/broken.png", "not a photo")
    assert train(tmp_path / "data").unreadable == []


@pytest.mark.parametrize("with_knowledge", [False, True])
@pytest.mark.parametrize("shots", [1, 2])
def test_shots(swatches, train, shots, with_knowledge):
    report = train(swatches.photos, shots=shots, embeddings=swatches.embeddings if with_knowledge else None)
    assert set(report.photo_counts.values()) == {shots}
    assert (report.held_out is None) == (shots == 1)
    assert fieldmark.evaluate(report.out, swatches.photos)["top1"] > 75


def test_two_classes_of_one_photo(photos, train):
    shutil.rmtree(photos / SOME[0])
    answers = fieldmark.query(train(photos, shots=1).out, photos)
    assert [answer["predictions"][0]["class"] for answer in answers] == [SOME[1]] * 8 + [SOME[2]] * 8


def test_too_few_classes_to_judge_the_spaces(swatches, photos, cli, tiny, tmp_path):
    changes = [word for item in tiny.items() for word in ("--set", "{}={}".format(*item))]
    status, printed, _ = cli("train", photos, "--embeddings", swatches.embeddings, "--out", tmp_path / "m", *changes)
    assert status == 0
    assert "Too few classes" in printed
    assert "Expected accuracy, among all 27 classes" in printed


def test_leftovers_on_both_sides_stop_until_settled(swatches, photos, train, write):
    (photos / "ccc 2").rename(photos / "cccc 2")
    with pytest.raises(InputError, match=r"(?s)could become two.*cccc 2, in the embeddings: perhaps ccc 2"):
        train(photos, embeddings=swatches.embeddings)
    paired = train(photos, embeddings=swatches.embeddings, names=write("n.csv", "cccc 2,ccc 2\n"))
    assert (len(paired.photo_counts), paired.photo_counts["cccc 2"], paired.without_knowledge) == (27, 8, [])
    kept = train(photos, embeddings=swatches.embeddings, settings={"unmatched": "keep"})
    assert (len(kept.photo_counts), kept.without_knowledge) == (28, ["cccc 2"])
    assert fieldmark.query(kept.out, swatches.photos / "test" / "ccc 2")[0]["predictions"][0]["class"] == "cccc 2"


def test_a_scientific_name_in_the_table_finds_the_class(photos, train, tmp_path, write):
    table = write("t.csv", "class,scientific name,red\nDusky,aaa 0,no\nAzure,ccc 2,no\nsss 18,Aus bus,yes\n")
    embeddings = fieldmark.build_embeddings(attributes=table, out=tmp_path / "e.safetensors", dim=4).out
    report = train(photos, embeddings=embeddings)
    assert (report.photo_counts, report.without_knowledge) == ({"aaa 0": 8, "ccc 2": 8, "sss 18": 8}, [])


def test_bad_and_doubly_filed_photos_are_listed_and_the_rest_trained_on(photos, train, write, caplog):
    write("photos/aaa 0/empty.jpg", "")
    shutil.copy(photos / "aaa 0" / "0.png", photos / "ccc 2" / "copy.png")
    report = train(photos)
    assert [photo.image for photo in report.unreadable] == [str(photos / "aaa 0" / "empty.jpg")]
    assert report.photo_counts == {"aaa 0": 7, "ccc 2": 8, "sss 18": 8}
    assert "filed under two classes" in caplog.text


def test_bursts_count_as_one(photos, train):
    rng = np.random.default_rng(0)
    for path in sorted(photos.glob("*/*.png")):
        for copy in range(4):
            pixels = np.asarray(Image.open(path)) + rng.integers(0, 2, (32, 32, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(path.with_stem(f"{path.stem}-{copy}"))
    report = train(photos)
    assert (report.photos, set(report.photo_counts.values()), report.held_out.photos) == (120, {8}, 6)


def test_a_group_column_makes_bursts(photos, train, write):
    rows = [f"{path},{path.parent.name},{int(path.stem) // 4}" for path in photos.glob("*/*.png")]
    assert set(train(write("t.csv", "\n".join(["path,label,group", *rows]))).photo_counts.values()) == {2}


def test_out_never_destroys_other_files(photos, train, tiny, write):
    with pytest.raises(InputError, match="is not a fieldmark model"):
        fieldmark.train(photos, out=photos, settings=tiny)
    model = train(photos).out
    notes = write("model/notes.txt", "mine")
    train(photos, shots=2)
    assert notes.read_text() == "mine"
    assert len(list(model.glob("[!.]*"))) == 5


@pytest.mark.parametrize("failing_write", range(4))
def test_a_full_disk_leaves_the_earlier_model(photos, train, monkeypatch, failing_write):
    model = train(photos).out
    before, files, writes = fieldmark.query(model, photos), set(model.iterdir()), iter(range(4))

    def fsync(_):
        if next(writes) == failing_write:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        train(photos, shots=2)
    assert (fieldmark.query(model, photos), set(model.iterdir())) == (before, files)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unseen": ["aaa 9"]}, "did you mean 'aaa 0'"),
        ({"unseen": SOME[1:]}, "at least two classes"),
        ({"spaces": "transr"}, "`embeddings`"),
        ({"recipe": "defualt"}, "Did you mean 'default'"),
        ({"prior": "even"}, "expected uniform, train"),
        ({"settings": {"image_size": 40}}, "multiple of 16"),
        ({"settings": {"backbone": "hf-hub:someone/model"}}, "timm has no model"),
        ({"settings": {"backbone": "test_resnet"}}, "does not hold the weights of test_resnet"),
        ({"settings": {"streams": "glboal"}}, "Did you mean 'global'"),
    ],
)
def test_mistakes(photos, train, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train(photos, **options)
    assert not (tmp_path / "model").exists()


def test_json_gives_the_estimates_among_all_classes(swatches, photos, cli, tiny, tmp_path):
    changes = [word for item in tiny.items() for word in ("--set", "{}={}".format(*item))]
    printed = json.loads(cli("train", photos, "--out", tmp_path / "m", "--format", "json", *changes)[1])
    assert (printed["held_out"], printed["overall"], "unseen" in printed) == (100, 100, False)
    report, figures = swatches.report.summary(), fieldmark.evaluate(swatches.model, swatches.photos)
    assert swatches.report.unseen.among == 27
    assert report["overall"] == pytest.approx((24 * report["held_out"] + 3 * report["unseen"]) / 27, abs=0.02)
    assert report["held_out"] == pytest.approx(figures["seen"], abs=2 * report["standard_errors"]["held_out"])
    assert report["unseen"] <= report["zero_shot"]
