"""On any one machine, every command answers in the same precision."""

import shutil
from functools import partial

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from fastapi.testclient import TestClient
from simulator import NAME

import fieldmark
from fieldmark.data.photos.decoding import load_photo
from fieldmark.vision.runtime.int8_runner import Int8Extractor
from fieldmark.vision.runtime.torch_runner import TorchExtractor
from fieldmark.web.api import create_app
from fieldmark.web.limits import Limits


@pytest.fixture(scope="module")
def model(boxed, tmp_path_factory):
    """The default recipe, trained on the device, with its backbone cut down to one narrow block."""
    settings = {"backbone_weights": "random", "image_size": 28, "epochs": 1}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timm, "create_model", partial(timm.create_model, depth=1, embed_dim=48, init_values=1))
        yield fieldmark.train(boxed, out=tmp_path_factory.mktemp("int8") / "model", device=NAME, settings=settings).out


@pytest.mark.parametrize(
    ("has_nvidia_smi", "has_gpu", "device", "expected"),
    [
        pytest.param(True, False, None, "on cpu in int8", id="a driver but no GPU"),
        pytest.param(False, True, None, "on cpu in int8", id="a Mac"),
        pytest.param(False, True, NAME, f"on {NAME} in float32", id="a Mac whose GPU is named"),
        pytest.param(True, True, None, f"on {NAME} in float32", id="a GPU"),
        pytest.param(True, True, "cpu", "on cpu in int8", id="a GPU that is declined"),
    ],
)
def test_the_commands_agree(has_nvidia_smi, has_gpu, device, expected, model, boxed, swatches, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: name if has_nvidia_smi else None)
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: has_gpu)
    photo, used = swatches.photos / "test" / "aaa 0" / "0.png", set()
    for kind in (Int8Extractor, TorchExtractor):
        monkeypatch.setattr(
            kind, "each", lambda own, *rest, real=kind.each: used.add(own.description) or real(own, *rest)
        )

    def serve(route):
        client = TestClient(create_app(fieldmark.load(model, device=device), Limits(), hosts=["testserver"]))
        client.post(route, files={"photo": photo.read_bytes()}).raise_for_status()

    commands = {
        "query": partial(fieldmark.query, model, photo, device=device),
        "explain": partial(fieldmark.explain, model, photo, device=device),
        "evaluate": partial(fieldmark.evaluate, model, boxed, device=device),
        "embed": partial(fieldmark.embed, model, photo, device=device),
        "serve a query": partial(serve, "/api/query"),
        "serve an explanation": partial(serve, "/api/explain"),
    }
    for name, command in commands.items():
        used.clear()
        command()
        assert used == {expected}, name


def test_an_export_in_fp32_leaves_the_int8_graphs_aside(model, swatches, tmp_path):
    photos, settings = sorted(swatches.photos.glob("test/*/0.png"))[:3], {"precision": "fp32"}
    exported = fieldmark.export(model, out=tmp_path / "m.onnx", settings=settings)
    assert b"MatMulInteger" not in exported.read_bytes()
    pixels = np.stack([load_photo(photo, size=28) for photo in photos])
    probabilities, familiarity = onnxruntime.InferenceSession(exported).run(None, {"pixels": pixels})
    expected = list(fieldmark.load(model, device="cpu", settings=settings).scores(photos))
    np.testing.assert_allclose(probabilities, np.exp([each.log_probabilities for each in expected]), atol=1e-4)
    np.testing.assert_allclose(familiarity, [each.familiarity for each in expected], atol=1e-2)
