"""A GPU that is full, or too old for this torch, gives way to the CPU unless it was asked for."""

import pytest
import torch
from comparing import answers, assert_close
from simulator import NAME, state

import fieldmark
from fieldmark import InputError
from fieldmark.kg import spaces
from fieldmark.pipelines import build_embeddings
from fieldmark.vision.encoder.encoder import Encoder
from fieldmark.vision.head.head import Head
from fieldmark.vision.model import Model
from fieldmark.vision.streams.filter_bank import FilterBank
from fieldmark.vision.streams.projection_stream import ProjectionStream
from fieldmark.vision.training import frozen
from fieldmark.vision.training.checkpoints import Checkpointer
from fieldmark.vision.training.loop import Loop

TORCH = torch.OutOfMemoryError("Tried to allocate 2.00 GiB.")
CUDA = RuntimeError("CUDA error: out of memory\nCompile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.")
CUBLAS = RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")
MPS = RuntimeError("MPS backend out of memory (MPS allocated: 8.98 GiB, max allowed: 9.07 GiB).")
TOO_OLD = RuntimeError("CUDA error: no kernel image is available for execution on the device\nCompile with more.")
ADVICE = r"^The GPU's memory is full\. Free it, or pass"
FELL_BACK = "Using the CPU, because the GPU's memory is full"


@pytest.fixture
def fail_from(monkeypatch):
    """Make the device fail from the moment that a function is called."""

    def arm(owner, name, error=TORCH):
        real = getattr(owner, name)

        def failing(*args, **kwargs):
            state.failure = error
            return real(*args, **kwargs)

        monkeypatch.setattr(owner, name, failing)

    yield arm
    state.failure = None


@pytest.fixture
def photos(swatches):
    return sorted(swatches.photos.glob("test/*/0.png"))[:7]


@pytest.fixture(scope="module")
def quick(tiny):
    return {"shots": 5, "settings": tiny | {"epochs": 1}}


@pytest.fixture(scope="module")
def from_the_cpu(boxed, quick, tmp_path_factory):
    return fieldmark.train(boxed, out=tmp_path_factory.mktemp("cpu") / "model", device="cpu", **quick).out


@pytest.mark.parametrize(
    ("error", "warning", "refusal"),
    [
        (TOO_OLD, "the GPU cannot be used (CUDA error: no kernel image", r"on the device\)\. Install a torch"),
        (CUDA, FELL_BACK, ADVICE),
    ],
    ids=["too old", "full"],
)
def test_the_first_kernel_fails(error, warning, refusal, swatches, photos, monkeypatch, caplog):
    monkeypatch.setattr(state, "failure", error)
    assert answers(swatches.model, photos, None) == answers(swatches.model, photos, "cpu")
    assert warning in caplog.text
    with pytest.raises(InputError, match=refusal):
        fieldmark.load(swatches.model, device=NAME)


@pytest.mark.parametrize("error", [TORCH, CUDA, CUBLAS, MPS], ids=["torch", "cuda", "cublas", "mps"])
def test_it_fills_as_a_model_loads(error, swatches, photos, fail_from, caplog):
    fail_from(Model, "load", error)
    with pytest.raises(InputError, match=ADVICE):
        fieldmark.load(swatches.model, device=NAME)
    state.failure = None
    assert answers(swatches.model, photos, None) == answers(swatches.model, photos, "cpu")
    assert FELL_BACK in caplog.text


def test_any_other_error_is_blamed_on_neither_memory_nor_the_files(swatches, fail_from):
    fail_from(Model, "load", RuntimeError("CUDA error: an illegal memory access was encountered"))
    with pytest.raises(RuntimeError, match=r"^CUDA error: an illegal"):
        fieldmark.load(swatches.model)


@pytest.mark.parametrize(
    "stage",
    [(Encoder, "fingerprint", CUDA), (Head, "start", MPS), (Loop, "advance", TORCH), (frozen, "calibrate", CUBLAS)],
    ids=["encoding", "start", "training", "calibration"],
)
def test_it_fills_in_frozen_training(stage, boxed, quick, from_the_cpu, photos, fail_from, caplog, tmp_path):
    fail_from(*stage)
    with pytest.raises(InputError, match=ADVICE):
        fieldmark.train(boxed, out=tmp_path / "named", device=NAME, **quick)
    state.failure = None
    model = fieldmark.train(boxed, out=tmp_path / "m", **quick).out
    assert FELL_BACK in caplog.text
    assert_close(answers(model, photos, "cpu"), answers(from_the_cpu, photos, "cpu"))


@pytest.mark.parametrize(
    "stage",
    [(fieldmark, "train"), (Head, "start"), (Checkpointer, "open"), (Head, "adopt")],
    ids=["first kernel", "start", "resuming", "calibration"],
)
def test_fine_tuning_stops_with_advice_and_leaves_the_cpu_alone(stage, boxed, small_dfl, fail_from, tmp_path):
    options = {"recipe": "dfl-resnet50", "out": tmp_path / "m", "settings": small_dfl | {"epochs": 1, "batch_size": 42}}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Checkpointer, "return_to_best", lambda _: 1 / 0)  # Leaves a checkpoint.
        fieldmark.train(boxed, device="cpu", **options)
    fail_from(*stage, CUDA)
    with pytest.raises(InputError, match=r"^The GPU's memory is full.*batch_size\D+21"):
        fieldmark.train(boxed, resume=True, **options)


def test_it_fills_as_a_large_graph_is_embedded(swatches, fail_from, monkeypatch, caplog, tmp_path, empty_cache):
    monkeypatch.setattr(build_embeddings, "_TRIPLES_FOR_A_GPU", 0)
    options = {"attributes": swatches.table, "out": tmp_path / "e.safetensors", "settings": {"transr_epochs": 1}}
    fail_from(spaces, "fit_spaces")
    with pytest.raises(InputError, match=ADVICE):
        fieldmark.build_embeddings(device=NAME, **options)
    state.failure = None
    fieldmark.build_embeddings(**options)
    assert FELL_BACK in caplog.text
    assert len(fieldmark.embed(options["out"]).matrices["transr"]) == 27


@pytest.mark.parametrize("precision", ["fp32", "fp16"], ids=["as it comes", "padded"])
def test_a_batch_that_does_not_fit_is_split(precision, swatches, photos, monkeypatch):
    classifier = fieldmark.load(swatches.model, device=NAME, settings={"precision": precision})
    expected, forward, sizes = classifier.query(photos, top=1), Encoder.forward, []

    def with_room_for_two(encoder, pixels, **options):
        if len(pixels) > 2:
            raise CUDA
        sizes.append(len(pixels))
        return forward(encoder, pixels, **options)

    monkeypatch.setattr(Encoder, "forward", with_room_for_two)
    assert_close(classifier.query(photos, top=1), expected)
    assert sum(sizes) == len(photos)


@pytest.mark.parametrize("command", ["query", "evaluate", "explain", "filters", "embed", "add_classes"])
def test_it_fills_after_the_photos_are_encoded(command, swatches, photos, fail_from, tmp_path):
    swatches.draw(tmp_path / "photos" / "new", "aaa 0", 2, seed=3)
    stage, arguments, options = {
        "query": ((Head, "stream_scores"), [photos], {}),
        "evaluate": ((Head, "stream_scores"), [swatches.photos / "test"], {}),
        "explain": ((Head, "stream_scores"), [photos[0]], {}),
        "filters": ((FilterBank, "pool"), ["aaa 0", photos], {"out": tmp_path / "f.png"}),
        "embed": ((ProjectionStream, "project"), [photos], {}),
        "add_classes": ((Head, "extended"), [], {"photos": tmp_path / "photos", "out": tmp_path / "m"}),
    }[command]
    fail_from(*stage, MPS)
    with pytest.raises(InputError, match=ADVICE):
        getattr(fieldmark, command)(swatches.model, *arguments, device=NAME, **options)
