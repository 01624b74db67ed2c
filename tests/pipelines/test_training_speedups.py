"""Fine-tuning gets by where fp16 overflows, or where torch.compile has no compiler."""

from functools import partial
from unittest.mock import patch

import pytest
import torch
from torch._inductor import config as inductor

import fieldmark
from fieldmark.vision.training import fine_tune


@pytest.fixture
def nan_in_fresh_memory():
    torch.use_deterministic_algorithms(True, warn_only=True)
    assert torch.empty(3).isnan().all()
    yield
    torch.use_deterministic_algorithms(False)


@pytest.fixture
def losses_of(boxed, small_dfl, tmp_path):
    def train(**changes):
        settings = small_dfl | {"epochs": 3} | changes
        model = fieldmark.train(boxed, recipe="dfl-resnet50", out=tmp_path / "m", device="cpu", settings=settings).out
        return fieldmark.load(model, device="cpu").model.training.curves["global"]

    return train


@pytest.mark.parametrize("optimiser", ["sgd", "adamw"])
def test_fp16_recovers_from_a_first_step_that_overflows(optimiser, losses_of, nan_in_fresh_memory, monkeypatch):
    scalers, make = [], partial(torch.GradScaler, init_scale=2.0**40, backoff_factor=2.0**-34)
    monkeypatch.setattr(
        torch, "GradScaler", lambda *args, **kwargs: scalers.append(make(*args, **kwargs)) or scalers[-1]
    )
    losses = losses_of(precision="fp16", optimiser=optimiser)
    assert scalers[0].get_scale() == 2**6  # One step was skipped.
    assert losses[-1] < 0.9 * losses[0]


@pytest.mark.parametrize(("setting", "device"), [("yes", "cpu"), ("auto", "cuda")])
def test_training_goes_on_without_a_compiler(setting, device, losses_of, monkeypatch, caplog, tmp_path):
    speed_up, ones = fine_tune.speed_up, torch.ones

    def as_if_on_the_device(objective):
        with (
            patch.object(objective, "device", torch.device(device)),
            patch.object(torch, "ones", lambda *shape, **options: ones(*shape, **options | {"device": "cpu"})),
        ):
            speed_up(objective)

    monkeypatch.setattr(fine_tune, "speed_up", as_if_on_the_device)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "compiled"))
    with inductor.patch({"cpp.cxx": (str(tmp_path / "no-compiler"),)}):
        losses = losses_of(compile=setting, epochs=1)
    assert "Training without torch.compile" in caplog.text
    assert "No working C++ compiler" in caplog.text
    assert losses == losses_of(compile="no", epochs=1)
