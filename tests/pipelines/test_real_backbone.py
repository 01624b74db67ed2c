"""The default recipe without its image-text model. It downloads DINOv2-S once."""

import asyncio
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from fastapi.testclient import TestClient
from PIL import Image, ImageDraw

import fieldmark
from fieldmark.data.classes.names import Names
from fieldmark.data.photos.datasets import read_dataset
from fieldmark.data.photos.decoding import load_photo
from fieldmark.data.photos.samples import Sample
from fieldmark.pipelines.explain import encode_photo, explain_encoded
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.vision.encoder.encoder import Encoded, Encoder
from fieldmark.vision.explain.exemplars import BOX_SIDE, box_around
from fieldmark.vision.explain.explanation import Explainer
from fieldmark.vision.facts.stream import FactStream
from fieldmark.vision.hardware import CPU
from fieldmark.vision.recipe import read_recipe
from fieldmark.vision.training.frozen import fit_head
from fieldmark.vision.training.head_builder import HeadBuilder
from fieldmark.web.api import create_app
from fieldmark.web.batcher import Batcher
from fieldmark.web.limits import Limits

DOCS = Path(__file__).parents[2] / "docs"


def test_the_demo_keeps_out_of_other_folders(cli, tmp_path, write):
    write("attributes.csv", "mine")
    assert cli("demo", "--out", tmp_path)[0] == 2
    assert (tmp_path / "attributes.csv").read_text() == "mine"


@pytest.fixture(scope="module")
def birds(real_data, tmp_path_factory):
    """A model of twenty species, four of them with no photos, made through the command line."""
    folder, photos = tmp_path_factory.mktemp("birds"), real_data / "birds20"
    (folder / "unseen.txt").write_text("Least Auklet\nYellow-headed blackbird\nLazuli Bunting\nCaspian Tern\n")
    tables = ["--attributes", real_data / "cub", "--attributes", real_data / "taxonomy.csv"]
    articles = ["--articles", real_data / "articles", "--set", "word2vec_epochs=20"]
    alone = ["--set", "language_model=off"]
    for command in (
        ["build-embeddings", *tables, *articles, "--classes", photos, "--out", "birds.safetensors"],
        ["train", photos, "--embeddings", "birds.safetensors", "--unseen", "unseen.txt", "--out", "model", *alone],
    ):
        subprocess.run([sys.executable, "-m", "fieldmark", *command], cwd=folder, check=True)
    return folder / "model", photos


def test_querying_real_birds(birds, cli, tmp_path):
    model, photos = birds
    Image.fromarray(np.random.default_rng(0).integers(256, size=(99, 99, 3), dtype=np.uint8)).save(tmp_path / "n.png")
    status, printed, _ = cli("query", model, photos / "test" / "017.Cardinal", tmp_path / "n.png", "--format", "json")
    *cardinals, noise = json.loads(printed)
    assert status == 0
    assert np.mean([answer["predictions"][0]["class"] == "017.Cardinal" for answer in cardinals]) > 0.85
    assert noise["unknown"]


def test_accuracy_on_real_birds(birds, cli):
    figures = json.loads(cli("evaluate", *birds, "--format", "json")[1])
    assert figures["images"] == 531
    assert figures["seen"] > 85
    assert figures["zero_shot"] > 75
    assert figures["unseen"] > 20
    assert figures["unknown"] < 8
    expected = fieldmark.load(birds[0]).model.training.estimates
    assert expected.unseen.accuracy < expected.zero_shot.accuracy


def test_a_first_photo_raises_the_accuracy_of_classes_that_had_none(birds, tmp_path):
    model, photos = birds
    before = fieldmark.evaluate(model, photos)
    for row in before["classes"]:
        if not row["training_photos"]:
            (tmp_path / "new" / row["class"]).mkdir(parents=True)
            shutil.copy(min((photos / "train" / row["class"]).iterdir()), tmp_path / "new" / row["class"])
    after = fieldmark.evaluate(fieldmark.add_classes(model, photos=tmp_path / "new", out=tmp_path / "m").out, photos)
    assert after["by_training_photos"][0]["training_photos"] == "1"
    assert after["by_training_photos"][0]["mean_per_class"] > before["unseen"]


def test_masking_the_shown_patches_costs_more_than_masking_random_ones(birds):
    classifier, rng = fieldmark.load(birds[0]), np.random.default_rng(0)
    model, size = classifier.model, classifier.model.encoder.spec.image_size

    def score(photo, name, boxes):
        masked = Image.fromarray(load_photo(photo, size=size))
        for box in boxes:
            ImageDraw.Draw(masked).rectangle([size * share for share in box], fill="grey")
        evidence = model.head.stream_scores(model.runtime.in_torch().look([np.asarray(masked)]))
        return float(model.head.fusion(evidence)[0, model.classes.index(name)])

    gaps, explainer = [], Explainer(model)
    for photo in sorted((birds[1] / "test").glob("*/*"))[::25]:
        case = explain_encoded(explainer, encode_photo(classifier, explainer, photo), classifier.options()).cases[0]
        if case.marks:
            at_random = [box_around(place) for place in rng.uniform(size=(len(case.marks), 2))]
            gaps.append(score(photo, case.name, at_random) - score(photo, case.name, [m.box for m in case.marks]))
    assert len(gaps) > 12
    assert np.mean(np.array(gaps) > 0) > 0.75
    assert np.mean(gaps) > 1


def test_masking_a_facts_place_lowers_its_response_more_than_masking_another_place_on_the_bird(birds):
    model, rng = fieldmark.load(birds[0]).model, np.random.default_rng(0)
    stream, extractor, size = model.head.stream(FactStream), model.runtime.extractor(), model.encoder.spec.image_size

    def encode(pixels, place=None):
        masked = Image.fromarray(pixels)
        if place is not None:
            ImageDraw.Draw(masked).rectangle([size * share for share in box_around(place.tolist())], fill="grey")
        return Encoded.of(next(extractor.features([masked])), model.encoder.device)

    gaps = []
    for photo in sorted((birds[1] / "test").glob("*/*"))[::25]:
        whole = encode(pixels := load_photo(photo, size=size))
        fact = (stream.respond(whole)[0] - stream.thresholds).masked_fill(~stream.visible, -torch.inf).argmax()
        places = whole.places[0]
        own = places[stream.winning_patches(whole)[0, fact]]
        others = places[(places - own).abs().amax(dim=1) > BOX_SIDE / 2]
        marked, other = (stream.respond(encode(pixels, at))[0, fact] for at in (own, others[rng.integers(len(others))]))
        gaps.append(float(other - marked))
    assert np.mean(gaps) > 0  # Only on average: a colour that covers the bird is found again elsewhere.


def test_onnx_runtime_gives_the_fp32_probabilities(birds, tmp_path):
    model = fieldmark.load(birds[0], device="cpu").model
    session = onnxruntime.InferenceSession(
        fieldmark.export(birds[0], out=tmp_path / "m.onnx", settings={"precision": "fp32"})
    )
    pixels = [
        load_photo(photo, size=model.encoder.spec.image_size) for photo in sorted(birds[1].glob("test/*/*"))[::50]
    ]
    log_probabilities, familiarity = model.head(model.encoder(torch.tensor(np.stack(pixels))))
    found = session.run(None, {"pixels": np.stack(pixels)})
    np.testing.assert_allclose(found[0], log_probabilities.exp(), atol=1e-4)
    np.testing.assert_allclose(found[1], familiarity, atol=1e-2)


def test_every_command_and_the_export_give_a_photo_one_answer(birds, tmp_path, monkeypatch):
    """The export runs through the manual's own example, on photos that are decoded in each of its ways."""
    example = re.search(r"```python\n(.*?)```", (DOCS / "shipping.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    monkeypatch.chdir(tmp_path)
    terns = sorted(birds[1].glob("test/*Tern/*"))[::25]
    shutil.copy(terns[0], "bird.jpg")
    Path("test/144.Common_Tern").mkdir(parents=True)
    photos = [Path("test/144.Common_Tern", name) for name in ("a.jpg", "large.jpg", "deep.png", "clear.png")]
    plain, large, deep, clear = (Image.open(tern).convert("RGB") for tern in terns[:4])
    plain.save(photos[0])
    large.resize((2400, 1800)).save(photos[1])
    Image.fromarray(np.asarray(deep.convert("L")).astype(np.uint16) * 16).save(photos[2])
    clear.putalpha(Image.radial_gradient("L").point(lambda level: 255 - level).resize(clear.size))
    clear.save(photos[3])
    content = fieldmark.export(birds[0], out="model.onnx").read_bytes()
    assert str(Path(fieldmark.__file__).parent).encode() not in content
    exec(example, found := {})
    exported, familiarities = found["session"].run(None, {"pixels": np.stack([found["pixels_of"](p) for p in photos])})

    classifier = fieldmark.load(birds[0], device="cpu")
    client = TestClient(create_app(classifier, Limits(), hosts=["testserver"]))
    answers = classifier.query(photos, top=20)
    for photo, answer, probabilities, familiarity in zip(photos, answers, exported, familiarities, strict=True):
        expected = pytest.approx({p["class"]: p["probability"] for p in answer["predictions"]}, abs=1e-4)
        assert dict(zip(found["classes"], probabilities, strict=True)) == expected
        assert familiarity == pytest.approx(answer["familiarity"], abs=1e-2)
        form = {"files": {"photo": photo.read_bytes()}, "data": {"top": 20}}
        assert client.post("/api/query", **form).json()[0]["predictions"] == answer["predictions"]
        explained = client.post("/api/explain", files=form["files"]).json()["classes"][0]
        assert explained["probability"] == pytest.approx(answer["predictions"][0]["probability"], abs=1e-4)
    (band,) = fieldmark.evaluate(birds[0], "test", device="cpu")["by_training_photos"]
    assert band["confidence"] == pytest.approx(
        np.mean([100 * a["predictions"][0]["probability"] for a in answers]), abs=0.1
    )


def test_int8_answers_as_fp32_does_whatever_the_batch(birds):
    photos = sorted(birds[1].glob("test/*/*"))[::15]

    def probabilities(classifier, photos):
        return np.exp([scores.log_probabilities for scores in classifier.scores(photos)])

    quick, exact = (fieldmark.load(birds[0], device="cpu", settings={"precision": p}) for p in ("auto", "fp32"))
    together = probabilities(quick, photos)
    assert 0 < np.abs(together - probabilities(exact, photos)).max(axis=1).mean() < 0.03
    for classifier in (quick, fieldmark.load(birds[0], device="cpu", settings={"precision": "bf16"})):
        alone = probabilities(classifier, photos[2:3])
        np.testing.assert_allclose(probabilities(classifier, photos[:5])[2:3], alone, atol=1e-3)


def test_merging_keeps_each_vector_and_keeps_no_joined_patch_twice(birds):
    runtime = fieldmark.load(birds[0], device="cpu").model.runtime
    noise = np.random.default_rng(0).integers(256, size=(280, 280, 3), dtype=np.uint8)
    photos = [noise * 0, noise, *sorted(birds[1].glob("test/*/*"))[::100]]
    quick, exact = (
        list(replace(runtime, precision=name).extractor().features(photos)) for name in ("int8-merged", "fp32")
    )
    cosines = torch.cosine_similarity(*(torch.tensor(np.stack([f.vector for f in each])) for each in (quick, exact)))
    assert cosines.min() > 0.95
    assert cosines[2:].mean() > 0.985
    assert len(np.unique(quick[0].patches[0], axis=0)) == len(quick[0].patches[0])


def test_features_are_cached_by_the_graph_that_made_them(birds, empty_cache):
    runtime = fieldmark.load(birds[0], device="cpu").model.runtime
    photos, encoded = LabelledPhotos.read([Sample(next(birds[1].glob("test/*/*")), "bird")]), []
    for precision in ("int8", "int8", "int8-merged"):
        with photos.features(replace(runtime, precision=precision)) as (store, _):
            encoded.append(store.encoded)
    assert encoded == [1, 0, 1]


@pytest.mark.parametrize(("lacking", "expected"), [(["AVX512_SPR"], "int8"), (["AVX512_ICL"], "int8-merged")])
def test_only_a_slow_cpu_merges(birds, monkeypatch, lacking, expected):
    monkeypatch.setattr(np, "show_config", lambda _: {"SIMD Extensions": {"not found": lacking}})
    photo, classifier = next(birds[1].glob("test/*/*")), fieldmark.load(birds[0], device="cpu")
    answers = {p: fieldmark.query(birds[0], photo, settings={"precision": p}) for p in ("int8", "int8-merged")}
    assert [precision for precision, answer in answers.items() if answer == classifier.query(photo)] == [expected]
    runtime = classifier.model.runtime
    assert runtime.extractor().fingerprint() == replace(runtime, precision=expected).extractor().fingerprint()


def test_a_slow_cpu_trains_on_the_features_that_any_other_does(birds, monkeypatch, tmp_path, empty_cache):
    for name in ("017.Cardinal", "014.Indigo_Bunting"):
        (tmp_path / "photos" / name).mkdir(parents=True)
        shutil.copy(min((birds[1] / "train" / name).iterdir()), tmp_path / "photos" / name)
    graphs, encoded = fieldmark.load(birds[0]).model.runtime.int8_graphs, []
    monkeypatch.setattr("fieldmark.pipelines.training.run.int8_graphs", lambda *_: graphs)
    for lacking in ([], ["AVX512_ICL"]):
        monkeypatch.setattr(np, "show_config", lambda _, lacking=lacking: {"SIMD Extensions": {"not found": lacking}})
        encoded.append(
            fieldmark.train(
                tmp_path / "photos", out=tmp_path / "m", device="cpu", settings={"language_model": "off"}
            ).encoded
        )
    assert encoded == [2, 0]


def test_a_model_with_no_merging_graph_answers_on_a_slow_cpu(birds, monkeypatch, tmp_path):
    monkeypatch.setattr(np, "show_config", lambda _: {"SIMD Extensions": {"not found": ["AVX512_ICL"]}})
    manifest = shutil.copytree(birds[0], tmp_path / "m") / "model.json"
    content, photo = json.loads(manifest.read_text()), next(birds[1].glob("test/*/*"))
    (tmp_path / "m" / content["files"].pop("int8-merging")).unlink()
    manifest.write_text(json.dumps(content))
    expected = fieldmark.query(birds[0], photo, settings={"precision": "int8"})
    assert fieldmark.query(tmp_path / "m", photo, device="cpu") == expected
    with pytest.raises(fieldmark.InputError, match="has no int8-merged graphs"):
        fieldmark.load(tmp_path / "m", settings={"precision": "int8-merged"})


def test_concurrent_int8_requests_get_their_own_answers(birds):
    classifier, photos = fieldmark.load(birds[0], device="cpu"), [*sorted(birds[1].glob("test/*/*"))[::100], "lost.jpg"]

    async def ask_together():
        batcher = Batcher(classifier)
        return await asyncio.gather(*(batcher.answer(str(photo), photo, classifier.options()) for photo in photos))

    assert asyncio.run(ask_together()) == classifier.query(photos)


@pytest.mark.parametrize("part", ["int8-encoder", "int8-merging"])
def test_no_pair_of_int8_products_can_saturate_the_16_bit_sums_of_avx2(birds, part):
    graph = onnx.load(next(birds[0].glob(f"{part}-*"))).graph
    weights = [onnx.numpy_helper.to_array(t) for t in graph.initializer if t.data_type == onnx.TensorProto.INT8]
    assert 30_000 < 2 * 255 * max(np.abs(each.astype(int)).max() for each in weights) < 2**15


def test_a_backbone_that_is_here_is_not_asked_for_again(birds, monkeypatch):
    monkeypatch.setattr("timm.models._hub.hf_hub_download", lambda *_, **__: pytest.fail("It asked the hub."))
    assert Encoder.pretrained(read_recipe()).fingerprint() == fieldmark.load(birds[0]).model.encoder.fingerprint()


def test_a_query_on_a_cpu_imports_no_torch(birds):
    code = "import sys, fieldmark; fieldmark.query(*sys.argv[1:], device='cpu'); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, birds[0], next(birds[1].glob("test/*/*"))], check=True)


def test_a_damaged_int8_graph_is_named(birds, tmp_path):
    graph = next(shutil.copytree(birds[0], tmp_path / "m").glob("int8-head-*"))
    graph.write_bytes(graph.read_bytes()[:-9] + b"\xff" * 9)
    with pytest.raises(fieldmark.InputError, match="checksum of int8-head"):
        fieldmark.load(tmp_path / "m", device="cpu")


@pytest.mark.parametrize("shots", [1, 2])
def test_over_many_draws_three_look_alikes_are_named_as_often_as_the_model_is_sure(birds, shots):
    """One draw can be lucky or not, so this fits a hundred heads on one set of features."""
    dataset, recipe = read_dataset(birds[1], Names()), read_recipe(changes={"streams": []})
    photos, generator, runs = LabelledPhotos.read(dataset.for_training()), torch.Generator().manual_seed(0), []
    with photos.features(fieldmark.load(birds[0], device="cpu").model.runtime.for_fitting()) as (store, rows):
        every = photos.photo_set(store, rows, dataset.classes, by_similarity=False)
        for seed in range(108):
            first = seed % 18  # The classes are in taxonomic order.
            three = every[(every.labels >= first) & (every.labels < first + 3)]
            three = replace(three, labels=three.labels - first)
            is_used = three.ranks(generator) < shots
            head = fit_head(HeadBuilder(store, 3, {}, recipe, seed, CPU), three[is_used], torch.zeros(3)).head
            log_probabilities, familiarity = head(Encoded(store.vectors[three.rows[~is_used]]))
            confidence, named = log_probabilities.exp().max(dim=1)
            is_right = named == three.labels[~is_used]
            runs.append([float(part.float().mean()) for part in (confidence, is_right, familiarity < 0)])
    confidence, accuracy, unknown = np.transpose(runs)
    assert confidence.mean() == pytest.approx(accuracy.mean(), abs=0.05)
    assert unknown.max() < 0.15


def test_a_device_that_is_not_there_is_refused_in_int8_too(birds):
    with pytest.raises(fieldmark.InputError, match="no such device"):
        fieldmark.load(birds[0], device="cuda:99", settings={"precision": "int8"})
