"""Every recipe at a small size, on synthetic swatches and with random weights."""

import json

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torchvision.models import alexnet

import fieldmark
from fieldmark import InputError
from fieldmark.data.photos.decoding import load_photo
from fieldmark.vision.encoder.encoder import Encoder
from fieldmark.vision.head.fusion import WITH_ENOUGH, WITHOUT_PHOTOS
from fieldmark.vision.recipe import read_recipe

SMALL = {"backbone_weights": "random", "epochs": 1, "batch_size": 8, "precision": "fp32", "filters_per_class": 2}
RECIPES = {
    "dfl-vgg16": {"image_size": 32, "dense_layers": False},
    "dfl-vgg16-2scale": {"image_size": 32, "dense_layers": False},
    "dfl-resnet50": {"image_size": 48},
    "tcnn": {"image_size": 64, "backbone": "test_resnet"},
    "tcnn-printed": {"image_size": 32, "backbone": "test_resnet", "localiser": "none"},
    "accurate": {"image_size": 32, "backbone": "test_vit3"},
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_trains_saves_loads_answers_and_exports(recipe, swatches, boxed, tmp_path):
    options = {"embeddings": swatches.embeddings, "recipe": recipe, "settings": SMALL | RECIPES[recipe]}
    model = fieldmark.train(boxed, out=tmp_path / "m", keep_patches=True, **options).out
    classifier, photos = fieldmark.load(model, device="cpu"), sorted(swatches.photos.glob("test/*/0.png"))[:3]
    trained, started = classifier.model, Encoder.pretrained(read_recipe(recipe, options["settings"]))
    first = next(iter(dict(started.backbone.named_parameters())))
    assert not torch.equal(trained.encoder.backbone.get_parameter(first), started.backbone.get_parameter(first))
    assert len([name for name in trained.head.fusion.learned_streams if "side" in name]) == {
        "dfl-vgg16-2scale": 2,
        "tcnn": 0,
        "tcnn-printed": 0,
    }.get(recipe, 1)

    expected = np.exp([scores.log_probabilities for scores in classifier.scores(photos)])
    if recipe in ("dfl-vgg16-2scale", "tcnn", "accurate"):  # Tracing is slow, and these have every kind of layer.
        session = onnxruntime.InferenceSession(fieldmark.export(model, out=tmp_path / "m.onnx"))
        pixels = np.stack([load_photo(photo, size=trained.encoder.spec.image_size) for photo in photos])
        np.testing.assert_allclose(session.run(None, {"pixels": pixels})[0], expected, atol=1e-4)

    explanation = fieldmark.explain(model, photos[0], out=tmp_path / "why.html")
    assert explanation.cases[0].probability == pytest.approx(expected[0].max(), abs=1e-3)
    assert (explanation.subject is not None) == (recipe == "tcnn")
    assert fieldmark.evaluate(model, boxed)["images"] == 24


def test_fine_tuning_teaches_every_stream(tuned, boxed, swatches, tmp_path):
    figures = fieldmark.evaluate(tuned.out, boxed)
    assert min(figures["streams"][name] for name in ("global", "patch", "side")) > 70
    seen = fieldmark.evaluate(tuned.out, boxed, among=list(swatches.colours)[:6])
    assert seen["streams"]["projection:transr"] > 50
    assert figures["top1"] > 90
    assert (tuned.photos, tuned.validation_photos, tuned.zero_shot) == (42, 6, None)
    assert sum(count == 0 for count in tuned.photo_counts.values()) == 21
    fieldmark.filters(tuned.out, "aaa 0", swatches.photos / "test" / "aaa 0", out=tmp_path / "f.png")
    assert Image.open(tmp_path / "f.png").height > 800


def test_the_papers_prediction_is_a_weighted_sum_of_the_streams(tuned, swatches):
    model = fieldmark.load(tuned.out, device="cpu").model
    encoded = model.runtime.in_torch().look([load_photo(swatches.photos / "test" / "bbb 1" / "0.png", size=32)])
    sharpness, scores = (
        model.head.fusion.weights_in(WITH_ENOUGH)["global"],
        model.head.stream_scores(encoded).learned_streams,
    )
    summed = sum(scores.values()) - 0.9 * scores["side"]
    found = model.head(encoded)[0][:, model.head.classifier_classes].log_softmax(dim=1)
    assert found == pytest.approx((sharpness * summed[:, model.head.classifier_classes]).log_softmax(dim=1), abs=1e-3)


@pytest.mark.parametrize("fusion", ["sum", "learned"])
def test_a_fine_tuned_models_projections_rank_the_classes_with_no_photos(swatches, small_dfl, tmp_path, fusion):
    settings = small_dfl | {"epochs": 1, "batch_size": 32, "fusion": fusion}
    options = {"embeddings": swatches.embeddings, "unseen": swatches.unseen, "recipe": "dfl-resnet50"}
    model = fieldmark.train(swatches.photos, out=tmp_path / "m", settings=settings, **options).out
    weights = fieldmark.load(model).model.head.fusion.weights_in(WITHOUT_PHOTOS)
    assert weights["projection:transr"] + weights["projection:word2vec"] > 0.1
    assert weights["global"] == weights["patch"] == 0
    photo = swatches.photos / "test" / swatches.unseen[0] / "0.png"
    assert fieldmark.explain(model, photo, among=swatches.unseen).cases[0].shares["projection"] > 0


@pytest.mark.parametrize(
    ("backbone", "size", "width"), [("alexnet", 64, 4096), ("vgg11", 64, 4096), ("inception_v3", 80, 2048)]
)
def test_the_localiser_takes_each_backbones_width(backbone, size, width):
    changes = {"backbone": backbone, "image_size": size, "backbone_weights": "random"}
    encoder = Encoder.pretrained(read_recipe("tcnn", changes))
    encoded = encoder(torch.randint(256, (2, size, size, 3)))
    assert (encoded.vectors.shape, encoded.boxes.shape) == ((2, width), (2, 4))


def test_alexnet_reads_torchvisions_weights_and_no_others(tmp_path):
    torch.save(weights := alexnet().state_dict(), tmp_path / "alexnet.pth")
    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "other.safetensors")
    changes = {"backbone": "alexnet", "image_size": 64}
    encoder = Encoder.pretrained(read_recipe(changes=changes | {"backbone_weights": tmp_path / "alexnet.pth"}))
    assert torch.equal(encoder.backbone.classifier[4].weight, weights["classifier.4.weight"])
    with pytest.raises(InputError, match="does not hold the weights of alexnet"):
        Encoder.pretrained(read_recipe(changes=changes | {"backbone_weights": tmp_path / "other.safetensors"}))


@pytest.mark.parametrize(
    ("recipe", "changes", "message"),
    [
        ("tcnn", {}, "Pass knowledge or `embeddings`"),
        ("default", {"localiser": "boxes"}, "for fine-tuning"),
        ("default", {"test_streams": "global"}, "fusion=sum"),
        ("dfl-resnet50", {"backbone": "test_resnet", "patch_layers": "layer9"}, "no layer 'layer9'"),
        ("dfl-resnet50", {"backbone": "test_resnet", "precision": "int8"}, "frozen DINOv2"),
        ("dfl-vgg16", {"image_size": 16, "dense_layers": False}, "larger image_size"),
        ("dfl-resnet50", {"crop_to_box": "yes"}, "has no boxes"),
    ],
)
def test_a_recipe_that_cannot_work_says_why(swatches, tmp_path, recipe, changes, message):
    with pytest.raises(InputError, match=message):
        fieldmark.train(swatches.photos, out=tmp_path / "m", recipe=recipe, settings=SMALL | changes)


def test_an_ensemble_is_the_mean_of_its_models(tuned, swatches, boxed, cli, tmp_path):
    models, photo = [tuned.out, swatches.model], swatches.photos / "test" / "ccc 2" / "0.png"
    assert cli("ensemble", *models, "--out", tmp_path / "e")[0] == 0
    first, second, both = (
        {item["class"]: item["probability"] for item in fieldmark.query(model, photo, top=99)[0]["predictions"]}
        for model in (*models, tmp_path / "e")
    )
    assert both == pytest.approx({name: (first[name] + second[name]) / 2 for name in first}, abs=1e-5)
    figures = json.loads(cli("evaluate", tmp_path / "e", boxed, "--format", "json")[1])
    assert figures["top1"] > 90
    assert figures["streams"]["1:patch"] == fieldmark.evaluate(tuned.out, boxed)["streams"]["patch"]
    assert fieldmark.explain(tmp_path / "e", photo).cases[0].probability == pytest.approx(both["ccc 2"], abs=1e-4)
    assert "is an ensemble" in cli("export", tmp_path / "e", "--out", tmp_path / "e.onnx")[2]


def test_models_of_other_classes_make_no_ensemble(swatches, boxed, tiny, tmp_path):
    few = fieldmark.train(boxed, out=tmp_path / "m", settings=tiny).out
    with pytest.raises(InputError, match=r"differ in their classes \(.*ggg 6"):
        fieldmark.ensemble([few, swatches.model], out=tmp_path / "e")
