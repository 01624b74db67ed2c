"""What only a real GPU can show: its 16-bit kernels, the compiler, and memory that really runs out."""

import gc
from contextlib import contextmanager

import pytest
import torch
from comparing import answers, assert_close
from device import IS_REAL

import fieldmark

pytestmark = pytest.mark.skipif(not IS_REAL, reason="FIELDMARK_TEST_GPU is not set")


@contextmanager
def with_room_for(megabytes):
    gc.collect()
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + megabytes * 1e6
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties().total_memory)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.fixture(scope="module")
def photos(swatches):
    return sorted(swatches.photos.glob("test/*/*.png"))[:70]


@pytest.fixture(scope="module")
def full_size(boxed, tmp_path_factory):
    """The default recipe, with random weights."""
    settings = {"backbone_weights": "random", "epochs": 1}
    return fieldmark.train(boxed, out=tmp_path_factory.mktemp("full") / "model", settings=settings).out


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_fine_tuning_learns_when_compiled(precision, swatches, boxed, small_dfl, tmp_path, caplog):
    options = {"embeddings": swatches.embeddings, "settings": small_dfl | {"precision": precision}}
    model = fieldmark.train(boxed, recipe="dfl-resnet50", out=tmp_path / "m", **options).out
    assert "without torch.compile" not in caplog.text
    assert fieldmark.evaluate(model, boxed)["top1"] > 80


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_an_answer_does_not_depend_on_the_other_photos(precision, full_size, photos):
    classifier = fieldmark.load(full_size, settings={"precision": precision})
    together = classifier.query(photos)
    for place in (0, 33, 69):
        assert_close(classifier.query(photos[place])[0], together[place], tolerance=1e-4)


def test_a_batch_that_does_not_fit_is_split(full_size, photos):
    classifier = fieldmark.load(full_size, device="cuda", settings={"precision": "fp32"})
    expected, refusals = classifier.query(photos, top=1), torch.cuda.memory_stats()["num_ooms"]
    with with_room_for(100):
        assert_close(classifier.query(photos, top=1), expected, tolerance=0.02)
    assert torch.cuda.memory_stats()["num_ooms"] > refusals


def test_a_model_that_does_not_fit_answers_on_the_cpu(full_size, photos, caplog):
    with with_room_for(10):
        assert answers(full_size, photos[:2], None) == answers(full_size, photos[:2], "cpu")
    assert "Using the CPU, because the GPU's memory is full" in caplog.text


def test_fine_tuning_that_does_not_fit_stops_with_advice(boxed, tmp_path):
    settings = {"backbone_weights": "random", "epochs": 1, "compile": "no"}
    with with_room_for(700), pytest.raises(fieldmark.InputError, match=r"memory is full.*batch_size\D+8"):
        fieldmark.train(boxed, recipe="dfl-resnet50", out=tmp_path / "m", settings=settings)
