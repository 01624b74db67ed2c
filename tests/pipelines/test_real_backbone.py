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
import pytest
import torch
from fastapi.testclient import TestClient
from PIL import Image, ImageDraw

import fieldmark
from fieldmark.data.classes.names import Names
from fieldmark.data.photos.datasets import read_dataset
from fieldmark.data.photos.decoding import load_photo
from fieldmark.data.photos.samples import Sample
from fieldmark.pipelines.add_classes import ladder_after
from fieldmark.pipelines.explain import encode_photo, explain_encoded
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.vision.encoder.encoder import Encoded, Encoder
from fieldmark.vision.explain.exemplars import BOX_SIDE, box_around
from fieldmark.vision.explain.explanation import Explainer
from fieldmark.vision.facts.stream import FactStream
from fieldmark.vision.hardware import CPU
from fieldmark.vision.recipe import read_recipe
from fieldmark.vision.runtime.encoder_runtime import EncoderRuntime
from fieldmark.vision.runtime.int8_runner import Int8Extractor
from fieldmark.vision.runtime.quantising import int8_graphs
from fieldmark.vision.streams.class_space import class_spaces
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
    # The ladder settles most cardinals, and few terns.
    photos += [Path(shutil.copy(each, photos[0].parent)) for each in sorted(birds[1].glob("test/*Cardinal/*"))[:3]]
    content = fieldmark.export(birds[0], out="model.onnx").read_bytes()
    assert str(Path(fieldmark.__file__).parent).encode() not in content
    exec(example, found := {})
    exported, familiarities = found["session"].run(None, {"pixels": np.stack([found["pixels_of"](p) for p in photos])})

    classifier = fieldmark.load(birds[0], device="cpu")
    for answer, probabilities, familiarity in zip(
        classifier.query(photos, top=20), exported, familiarities, strict=True
    ):
        expected = pytest.approx({p["class"]: p["probability"] for p in answer["predictions"]}, abs=1e-4)
        assert dict(zip(found["classes"], probabilities, strict=True)) == expected
        assert familiarity == pytest.approx(answer["familiarity"], abs=1e-2)

    client = TestClient(create_app(classifier, Limits(), hosts=["testserver"]))
    for among in (None, [name for name in classifier.classes if "Cardinal" not in name]):
        answers = classifier.query(photos, top=20, among=among)
        for photo, answer in zip(photos, answers, strict=True):
            form = {"files": {"photo": photo.read_bytes()}, "data": {"top": 20, "among": "\n".join(among or ())}}
            assert client.post("/api/query", **form).json()[0]["predictions"] == answer["predictions"]
            form["data"]["top"] = 1
            explained = client.post("/api/explain", **form).json()["classes"][0]
            assert explained["probability"] == pytest.approx(answer["predictions"][0]["probability"], abs=1e-4)
        figures = fieldmark.evaluate(birds[0], "test", among=among, device="cpu")
        assert (figures["ladder"]["small size"] > 0) == (among is None)
        sureness = np.mean([100 * a["predictions"][0]["probability"] for a in answers])
        assert figures["by_training_photos"][0]["confidence"] == pytest.approx(sureness, abs=0.1)


def test_int8_answers_as_fp32_does_whatever_the_batch(birds):
    photos = sorted(birds[1].glob("test/*/*"))[::30]

    def probabilities(classifier, photos):
        return np.exp([scores.log_probabilities for scores in classifier.scores(photos)])

    quick, exact = (
        fieldmark.load(birds[0], device="cpu", settings={"precision": p, "ladder": False}) for p in ("auto", "fp32")
    )
    together = probabilities(quick, photos)
    assert 0 < np.abs(together - probabilities(exact, photos)).max(axis=1).mean() < 0.03
    for classifier in (quick, fieldmark.load(birds[0], device="cpu", settings={"precision": "bf16"})):
        alone = probabilities(classifier, photos[2:3])
        np.testing.assert_allclose(probabilities(classifier, photos[:5])[2:3], alone, atol=1e-3)


def test_the_ladder_settles_many_photos_and_changes_few_answers(birds):
    quick, thorough = (fieldmark.evaluate(*birds, device="cpu", settings={"ladder": each}) for each in (True, False))
    assert quick["ladder"]["small size"] > 30
    assert "ladder" not in thorough
    for measure in ("top1", "zero_shot", "unseen", "unknown"):
        assert quick[measure] == pytest.approx(thorough[measure], abs=1)  # One unseen photo is 0.9.


def test_a_ladder_outlasts_added_classes_only_if_it_was_set_for_ones_as_scarce(birds):
    old = fieldmark.load(birds[0]).model
    head = old.head.extended(len(old.classes), class_spaces(old.embeddings.spaces), None)
    assert ladder_after(old, head) == old.ladder != []
    old.head.prototypes.counts.clamp_min_(1)
    assert ladder_after(old, head) == []


def test_a_settled_photo_takes_one_pass_and_junk_takes_both(birds, monkeypatch):
    passes, run, classifier = [], Int8Extractor.run, fieldmark.load(birds[0], device="cpu")
    monkeypatch.setattr(Int8Extractor, "run", lambda *given: passes.append(given[0]) or run(*given))
    assert classifier.query(min(birds[1].glob("test/*Cardinal/*")))[0]["answer"]["name"] == "017.Cardinal"
    assert len(passes) == 1
    assert classifier.query(Image.new("RGB", (99, 99)))[0]["unknown"]
    assert passes[0] is passes[1] is not passes[2]


def test_int8_reads_the_patches_of_an_earlier_block_and_leaves_a_blocks_insides_to_torch(birds):
    recipe = read_recipe(changes={"patch_layers": ["blocks.8"], "image_size": 56, "patches_kept": 16})
    encoder, photos = Encoder.pretrained(recipe), [min(birds[1].glob("test/*/*"))]
    (quick,), (exact,) = (
        EncoderRuntime(encoder, precision, int8_graphs(encoder, recipe)).extractor().features(photos)
        for precision in ("int8", "fp32")
    )
    assert np.corrcoef(quick.patches[0].mean(axis=0), exact.patches[0].mean(axis=0))[0, 1] > 0.98
    assert int8_graphs(encoder, read_recipe(changes={"patch_layers": ["blocks.8.mlp"]})) == {}


def test_features_are_cached_by_the_graph_that_made_them(birds, empty_cache):
    model = fieldmark.load(birds[0], device="cpu").model
    photos, encoded = LabelledPhotos.read([Sample(next(birds[1].glob("test/*/*")), "bird")]), []
    for extractor in (model.extractor, model.extractor, model.small_extractor):
        with photos.features_by(extractor, [0]) as store:
            encoded.append(store.encoded)
    assert encoded == [1, 0, 1]


def test_a_model_that_holds_the_merging_graph_opens_and_is_replaced_whole(birds, swatches, tiny, tmp_path):
    folder, photo = shutil.copytree(birds[0], tmp_path / "m"), min(birds[1].glob("test/*Cardinal/*"))
    content = json.loads((folder / "model.json").read_text())
    small = content["files"].pop("int8-small")
    content["files"]["int8-merging"] = (folder / small).rename(folder / small.replace("small", "merging")).name
    del content["ladder"], content["training"]["recipe"]["ladder"]
    (folder / "model.json").write_text(json.dumps(content))
    expected = fieldmark.query(birds[0], photo, device="cpu", settings={"ladder": False})
    assert fieldmark.query(folder, photo, device="cpu") == expected
    (together,) = fieldmark.query(fieldmark.ensemble([folder, folder], out=tmp_path / "e"), photo, device="cpu")
    assert together["familiarity"] == expected[0]["familiarity"]
    fieldmark.train(swatches.photos, shots=1, out=folder, settings=tiny)
    assert not list(folder.glob("int8-*"))


def test_concurrent_int8_requests_get_their_own_answers(birds):
    classifier, photos = fieldmark.load(birds[0], device="cpu"), [*sorted(birds[1].glob("test/*/*"))[::100], "lost.jpg"]

    async def ask_together():
        batcher = Batcher(classifier)
        return await asyncio.gather(*(batcher.answer(str(photo), photo, classifier.options()) for photo in photos))

    assert asyncio.run(ask_together()) == classifier.query(photos)


@pytest.mark.parametrize("part", ["int8-encoder", "int8-small"])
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
