"""Every command and every recipe gives the CPU's answers on the second device."""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from comparing import answers, assert_close, on_both, on_the_device
from device import NAME
from fastapi.testclient import TestClient

import fieldmark
from fieldmark.data.photos.decoding import load_photo
from fieldmark.pipelines import filters
from fieldmark.vision import recipe as recipes
from fieldmark.vision.training.loop import Loop
from fieldmark.web.api import create_app
from fieldmark.web.limits import Limits

pytestmark = pytest.mark.usefixtures("empty_cache")  # Cached features would spare the device its work.

SMALL = {"backbone_weights": "random", "image_size": 32, "epochs": 1, "batch_size": 21, "filters_per_class": 2}
# A GPU draws other random numbers than the CPU does, and so would drop other units.
RESNET = SMALL | {"backbone": "test_resnet", "precision": "fp32", "dropout": 0}
RECIPES = {
    "default": SMALL | {"backbone": "test_vit3", "precision": "fp32"},
    "accurate": SMALL | {"backbone": "test_vit3", "precision": "fp32"},
    "laptop": SMALL | {"backbone": "test_vit3", "precision": "fp32"},
    "laptop-resnet50": RESNET | {"patch_layers": "layer2.0", "tuned_blocks": 2, "image_size": 48},
    "dfl-resnet50": RESNET | {"patch_layers": "layer2"},
    "dfl-vgg16": RESNET | {"patch_layers": "layer2"},
    "dfl-vgg16-2scale": RESNET | {"patch_layers": "layer1,layer2"},
    "tcnn": RESNET | {"image_size": 64},
    "tcnn-printed": RESNET | {"localiser": "none"},
}


@pytest.fixture
def photos(swatches):
    return sorted(swatches.photos.glob("test/*/0.png"))[:5]


@pytest.fixture
def train_on_both(photos, tmp_path):
    def train(data, *operations, **options):
        def work(device):
            model = fieldmark.train(data, out=tmp_path / device, device=device, **options).out
            return answers(model, photos, device)

        assert_close(*on_both(work, *operations))
        return tmp_path / NAME

    return train


@pytest.fixture(scope="module")
def model(swatches, boxed, tiny, tmp_path_factory):
    """Trained on the device, with six classes that have photos."""
    options = {"embeddings": swatches.embeddings, "keep_patches": True, "settings": tiny}
    with on_the_device("_fused_adamw_"):
        return fieldmark.train(boxed, out=tmp_path_factory.mktemp("device") / "model", device=NAME, **options).out


def test_build_embeddings(swatches, tmp_path, monkeypatch):
    def work(device):
        monkeypatch.setenv("FIELDMARK_CACHE", str(tmp_path / device))  # The devices share a graph's cached result.
        out, settings = tmp_path / f"{device}.safetensors", {"transr_epochs": 3}
        fieldmark.build_embeddings(attributes=swatches.table, out=out, dim=8, device=device, settings=settings)
        return fieldmark.embed(out).matrices

    assert_close(*on_both(work, "baddbmm", "index_add_"))


@pytest.mark.parametrize("recipe", sorted(path.stem for path in Path(recipes.__file__).parent.glob("recipes/*.toml")))
def test_a_recipe(recipe, swatches, boxed, photos, train_on_both, monkeypatch):
    monkeypatch.setattr("fieldmark.vision.encoder.localiser._HIDDEN", 32)
    monkeypatch.setattr("fieldmark.vision.training.tune_blocks._SHORTEST_EPOCH", 0)
    options = {"embeddings": swatches.embeddings, "keep_patches": True, "settings": RECIPES[recipe]}
    trained = train_on_both(
        boxed, "_fused_adamw_" if recipe in ("default", "laptop") else "convolution_backward", recipe=recipe, **options
    )
    assert_close(*on_both(lambda device: fieldmark.explain(trained, photos[0], device=device).summary(), "convolution"))
    assert_close(
        *on_both(lambda device: fieldmark.evaluate(trained, boxed, device=device)["ece"], "mm"), tolerance=0.02
    )


def test_train_with_one_photo_a_class_and_a_prior(swatches, boxed, tiny, write, train_on_both):
    prior = write("prior.csv", "class,count\n" + "".join(f"{name},{n}\n" for n, name in enumerate(swatches.colours, 1)))
    train_on_both(boxed, "mm", embeddings=swatches.embeddings, shots=1, prior=prior, settings=tiny)


def test_a_pool_and_pick(swatches, boxed, tiny, train_on_both):
    pool = swatches.photos / "train"
    trained = train_on_both(boxed, "mm", embeddings=swatches.embeddings, shots=2, unlabelled=pool, settings=tiny)
    assert_close(*on_both(lambda device: fieldmark.pick(trained, pool, count=1, top=1, device=device), "mm"))


@pytest.mark.skipif(not find_spec("open_clip"), reason="open_clip is not installed")
def test_an_image_text_model(swatches, boxed, tiny, tiny_clip, photos, train_on_both):
    trained = train_on_both(boxed, "mm", embeddings=swatches.embeddings, shots=2, settings=tiny | tiny_clip)
    assert_close(*on_both(lambda device: fieldmark.explain(trained, photos[0], device=device).summary(), "convolution"))


def test_train_with_no_knowledge(boxed, tiny, train_on_both):
    train_on_both(boxed, "_fused_adamw_", prior="train", settings=tiny)


@pytest.mark.parametrize("optimiser", ["sgd", "adamw"])
def test_resume(optimiser, boxed, photos, tmp_path, monkeypatch):
    settings = RECIPES["dfl-resnet50"] | {"epochs": 2, "optimiser": optimiser, "checkpoint": "last"}
    options, advance, steps = {"recipe": "dfl-resnet50", "settings": settings}, Loop.advance, []
    whole = fieldmark.train(boxed, out=tmp_path / "whole", device="cpu", **options).out

    def stopping_once(loop, *given):
        steps.append(loop.step)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return advance(loop, *given)

    monkeypatch.setattr(Loop, "advance", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        fieldmark.train(boxed, out=tmp_path / "m", device=NAME, **options)
    with on_the_device(f"_fused_{optimiser}_"):
        resumed = fieldmark.train(boxed, out=tmp_path / "m", device=NAME, resume=True, **options).out
    assert steps == [0, 1, 2, 2, 3]
    assert_close(answers(resumed, photos, NAME), answers(whole, photos, "cpu"))


def test_evaluate(model, swatches, tmp_path):
    def work(device):
        figures = fieldmark.evaluate(model, swatches.photos / "test", report=tmp_path / "report.html", device=device)
        # Some spaces cannot tell several swatches apart, and rounding decides those ties.
        return figures | {"streams": [figures["streams"][name] for name in ("global", "patch", "facts")]}

    assert_close(*on_both(work, "convolution", "mm"), tolerance=0.02)


@pytest.mark.parametrize("name", ["aaa 0", "zzz 25"], ids=["with photos", "without"])
def test_explain(name, model, photos, tmp_path):
    def work(device):
        return fieldmark.explain(model, photos[0], among=[name], out=tmp_path / "why.html", device=device).summary()

    assert_close(*on_both(work, "convolution"))


def test_filters(model, photos, tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(filters, "filters_png", lambda figures: drawn.append(figures) or b"")

    def work(device):
        fieldmark.filters(model, "aaa 0", photos[0].parent, out=tmp_path / f"{device}.png", device=device)
        return [drawn[-1].heat_maps, drawn[-1].mean_peaks, drawn[-1].backbone_energy, drawn[-1].filter_energy]

    assert_close(*on_both(work, "convolution"))


def test_embed(model, photos):
    assert_close(*on_both(lambda device: fieldmark.embed(model, photos, device=device).matrices, "convolution"))


@pytest.mark.parametrize("source", ["photos", "attributes"])
def test_add_classes(source, model, swatches, photos, write, tmp_path):
    swatches.draw(tmp_path / "photos" / "new", "zzz 25", 3, seed=2)
    given = {"photos": tmp_path / "photos", "attributes": write("new.csv", swatches.rows([]) + "new,0,50,99,red50\n")}

    def work(device):
        grown = fieldmark.add_classes(model, out=tmp_path / device, device=device, **{source: given[source]})
        assert grown.classes == ["new"]
        return answers(grown.out, photos, "cpu")

    assert_close(*on_both(work, "convolution" if source == "photos" else "_to_copy"))


def test_an_ensemble(model, swatches, photos, tmp_path):
    both = fieldmark.ensemble([model, swatches.model], out=tmp_path / "both")
    assert_close(*on_both(lambda device: answers(both, photos, device), "convolution"))


def test_export(model, photos, tmp_path):
    session = onnxruntime.InferenceSession(fieldmark.export(model, out=tmp_path / "m.onnx"))
    found = session.run(None, {"pixels": np.stack([load_photo(photo, size=32) for photo in photos])})[0]
    with on_the_device("convolution"):
        expected = np.exp([scores.log_probabilities for scores in fieldmark.load(model).scores(photos)])
    assert_close(found, expected)


def test_serve(model, photos):
    def work(device):
        client = TestClient(create_app(fieldmark.load(model, device=device), Limits(), hosts=["testserver"]))
        replies = [
            client.post(f"/api/{route}", files={"photo": photos[0].read_bytes()}) for route in ("query", "explain")
        ]
        replies += [client.get("/api/classes"), client.get("/api/class", params={"name": "aaa 0"})]
        assert [reply.status_code for reply in replies] == [200] * 4
        return [json.loads(reply.text, object_hook=lambda found: found | {"html": None}) for reply in replies]

    assert_close(*on_both(work, "convolution"))


def test_the_demo(tiny, cli, tmp_path):
    changes = [word for key, value in (tiny | {"epochs": 1}).items() for word in ("--set", f"{key}={value}")]
    with on_the_device("baddbmm", "convolution", "_fused_adamw_"):
        status, printed, errors = cli("demo", "--out", tmp_path / "demo", "--device", NAME, *changes)
    assert status == 0, errors
    assert printed.count(f"--device {NAME}") == 5
