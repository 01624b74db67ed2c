"""Checkpoints, resuming, faults and several processes."""

import shutil
import signal
import socket
import subprocess
import sys
import time
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fieldmark
from fieldmark import InputError
from fieldmark.vision.encoder import localiser
from fieldmark.vision.training import checkpoints
from fieldmark.vision.training.loop import Loop


def arguments(data, out, settings, recipe="dfl-resnet50"):
    changes = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    return ["-m", "fieldmark", "train", data, "--recipe", recipe, "--out", out, "--device", "cpu", *changes]


def weights(model, part="encoder"):
    return load_file(next(model.glob(f"{part}-*")))


def fail_at(monkeypatch, step, error):
    real = Loop.advance

    def failing(loop, *given):
        if loop.step == step and loop.objective.encoder:
            raise error
        return real(loop, *given)

    monkeypatch.setattr(Loop, "advance", failing)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_resuming_after_a_signal_gives_the_unbroken_result(boxed, small_dfl, tmp_path, stop):
    settings, out = small_dfl | {"epochs": 20, "batch_norm": "train"}, tmp_path / "broken"
    # A shell's background jobs ignore Ctrl-C, and so would their children.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [sys.executable, *arguments(boxed, out, settings)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=listen) as run:
        while run.poll() is None and not (out / "training" / "last.safetensors").exists():
            time.sleep(0.01)
        run.send_signal(stop)
        assert stop == signal.SIGKILL or "Add --resume" in run.stderr.read()
    with pytest.raises(InputError, match="`resume`"):
        fieldmark.load(out)
    options = {"recipe": "dfl-resnet50", "settings": settings, "device": "cpu"}
    fieldmark.train(boxed, out=out, resume=True, **options)
    fieldmark.train(boxed, out=tmp_path / "whole", **options)
    assert (out / "model.json").read_text() == (tmp_path / "whole" / "model.json").read_text()


def test_resuming_repeats_dropout_and_adams_moments(boxed, swatches, small_dfl, tmp_path, monkeypatch):
    settings = small_dfl | {"epochs": 2, "image_size": 64, "batch_size": 21, "optimiser": "adamw", "checkpoint": "last"}
    options = {"recipe": "tcnn", "embeddings": swatches.embeddings, "settings": settings, "device": "cpu"}
    monkeypatch.setattr(localiser, "_HIDDEN", 32)  # At its real width, every checkpoint takes seconds to write.
    whole = fieldmark.train(boxed, out=tmp_path / "whole", **options).out
    fail_at(monkeypatch, 3, torch.OutOfMemoryError())
    with pytest.raises(InputError, match=r"memory is full.*batch_size.{4}10.*last good checkpoint"):
        fieldmark.train(boxed, out=tmp_path / "m", **options)
    monkeypatch.undo()
    monkeypatch.setattr(localiser, "_HIDDEN", 32)
    fail_at(monkeypatch, 0, AssertionError("It began again."))
    resumed = fieldmark.train(boxed, out=tmp_path / "m", resume=True, **options).out
    assert (resumed / "model.json").read_text() == (whole / "model.json").read_text()


def test_resuming_refuses_other_settings_but_can_remake_the_model(tuned, boxed, swatches, small_dfl, tmp_path):
    out = shutil.copytree(tuned.out, tmp_path / "m")
    options = {"recipe": "dfl-resnet50", "embeddings": swatches.embeddings, "out": out, "resume": True}
    with pytest.raises(InputError, match="other epochs, seed"):
        fieldmark.train(boxed, seed=1, settings=small_dfl | {"epochs": 11}, **options)
    fieldmark.train(boxed, settings=small_dfl | {"test_streams": "side", "checkpoint": "last"}, **options)
    factors = weights(out, "head")["fusion.group_weights"][1]
    assert factors.nonzero().flatten().tolist() == [4]
    last = load_file(out / "training" / "last.safetensors")
    assert torch.equal(weights(out)["backbone.layer1.0.conv1.weight"], last["encoder.backbone.layer1.0.conv1.weight"])


def test_the_model_is_the_best_checkpoint_and_tensorboard_reads_the_log(tuned):
    best = load_file(tuned.out / "training" / "best.safetensors")
    assert all(torch.equal(tensor, best[f"encoder.{name}"]) for name, tensor in weights(tuned.out).items())
    log = EventAccumulator(str(tuned.out / "training")).Reload()
    assert [event.step for event in log.Scalars("validation/top1")] == list(range(6, 61, 6))
    curve = fieldmark.load(tuned.out).model.training.curves["global"]
    assert [event.value for event in log.Scalars("loss/global")] == pytest.approx(curve)


def test_a_diverging_run_stops_and_keeps_its_last_good_checkpoint(boxed, small_dfl, tmp_path, monkeypatch):
    options = {"recipe": "dfl-resnet50", "out": tmp_path / "m", "resume": True}
    fail_at(monkeypatch, 7, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        fieldmark.train(boxed, settings=small_dfl, **options)
    monkeypatch.undo()
    good = (tmp_path / "m" / "training" / "last.safetensors").read_bytes()
    with pytest.raises(InputError, match=r"diverged.*learning_rate.{4}1e\+08.*last good checkpoint"):
        fieldmark.train(boxed, settings=small_dfl | {"learning_rate": 1e9}, **options)
    assert (tmp_path / "m" / "training" / "last.safetensors").read_bytes() == good
    assert fieldmark.train(boxed, settings=small_dfl, **options).held_out.accuracy > 80


@pytest.mark.parametrize(("seconds_to_write", "epochs"), [(0, [1, 2, 3, 4, 5, 6]), (0.8, [1, 4, 6]), (100, [1, 6])])
def test_slow_checkpoints_are_saved_less_often(seconds_to_write, epochs, boxed, small_dfl, tmp_path, monkeypatch):
    """An epoch is six steps, of a second each."""
    clock, saved, advance = SimpleNamespace(now=0), [], Loop.advance

    def step(*given):
        clock.now += 1
        return advance(*given)

    def write(_, name, arrays, header):
        if name == checkpoints.LAST:
            clock.now += seconds_to_write
            saved.append(sum(map(bool, header["curves"]["global"])))

    monkeypatch.setattr(checkpoints, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(Loop, "advance", step)
    monkeypatch.setattr(checkpoints.Checkpointer, "_write", write)
    fieldmark.train(boxed, recipe="dfl-resnet50", out=tmp_path / "m", settings=small_dfl | {"epochs": 6})
    assert saved == epochs


def test_a_validation_split_is_used_and_stays_fit_to_evaluate(boxed, small_dfl, write, tmp_path):
    data = write("val.csv", boxed.read_text().replace(",test,", ",val,"))
    report = fieldmark.train(data, recipe="dfl-resnet50", out=tmp_path / "m", settings=small_dfl | {"epochs": 1})
    assert (report.photos, report.validation_photos) == (48, 24)
    assert fieldmark.evaluate(report.out, data)["images"] == 24


def test_two_processes_match_one(boxed, small_dfl, tmp_path):
    settings = small_dfl | {"epochs": 2, "batch_norm": "frozen", "dropout": 0, "checkpoint": "last"}
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = ["--master_addr", "127.0.0.1", "--master_port", str(free.getsockname()[1])]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node", "2", *meeting]
    run = subprocess.run([*launch, *arguments(boxed, tmp_path / "two", settings)], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "2 processes" in run.stderr
    assert run.stdout.count("Saved") == 1
    one = fieldmark.train(boxed, recipe="dfl-resnet50", out=tmp_path / "one", settings=settings, device="cpu").out
    torch.testing.assert_close(weights(tmp_path / "two"), weights(one), atol=1e-4, rtol=0)
    for name in ("streams.filters.banks.0.filters", "streams.whole_photo.classifier.weight"):
        torch.testing.assert_close(
            weights(tmp_path / "two", "head")[name], weights(one, "head")[name], atol=1e-4, rtol=0
        )
