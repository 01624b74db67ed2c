import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from fieldmark import InputError
from fieldmark.data.classes.embeddings import Space
from fieldmark.vision.encoder.encoder import Encoder
from fieldmark.vision.encoder.outputs import PhotoFeatures
from fieldmark.vision.features.bursts import find_bursts
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.features.store import scratch_store
from fieldmark.vision.hardware import pick_device, pick_precision
from fieldmark.vision.recipe import read_recipe
from fieldmark.vision.streams.class_space import class_spaces
from fieldmark.vision.training.head_builder import HeadBuilder
from fieldmark.vision.training.objective import Batch, Objective


@given(st.lists(st.integers(0, 30), min_size=1, max_size=60), st.integers(0, 99))
def test_a_hold_out_splits_no_burst_and_empties_no_class(bursts, seed):
    bursts = torch.tensor(bursts)
    photos = PhotoSet(torch.arange(len(bursts)), bursts % 4, bursts, bursts)
    kept, held = photos.hold_out(0.2, torch.Generator().manual_seed(seed))
    assert sorted((kept + held).rows.tolist()) == photos.rows.tolist()
    assert not set(kept.bursts.tolist()) & set(held.bursts.tolist())
    assert set(kept.labels.tolist()) == set(photos.labels.tolist())
    assert set(held.labels.tolist()) == set((photos.counts() > 1).nonzero()[:, 0].tolist())


def test_a_burst_needs_the_same_features_layout_and_class():
    generator = torch.Generator().manual_seed(0)
    vectors, thumbnails = torch.randn(2, 50, generator=generator), torch.randint(256, (2, 8, 8, 3), generator=generator)
    found = find_bursts(vectors[[0, 0, 1, 0, 0]], thumbnails[[0, 1, 0, 0, 0]], torch.tensor([0, 0, 0, 0, 1]))
    assert found.tolist() == [0, 1, 2, 0, 4]


@pytest.fixture
def marked_birds():
    """Six classes whose global vectors are noise, and which one patch in four tells apart."""
    generator, labels = torch.Generator().manual_seed(0), torch.arange(120) % 6
    marks = torch.randn(6, 16, generator=generator)
    with scratch_store(120) as store:
        for row, label in enumerate(labels):
            patches = 0.3 * torch.randn(4, 16, generator=generator)
            patches[row // 6 % 4] += marks[label]
            vector = torch.randn(16, generator=generator)
            store.put(row, PhotoFeatures(vector.numpy(), np.zeros((4, 2)), np.zeros((8, 8, 3)), (patches.numpy(),)))
        yield (
            store,
            PhotoSet(torch.arange(120), labels, torch.arange(120), torch.arange(120)),
            {"own": Space.of(marks.numpy())},
        )


def head_for(marked_birds, **changes):
    store, photos, spaces = marked_birds
    recipe = read_recipe(changes={"filters_per_class": 2, "precision": "fp32", **changes})
    builder = HeadBuilder(store, 6, class_spaces(spaces), recipe, 0, torch.device("cpu"))
    return builder.trained_head(photos[photos.rows < 90], recipe.head.streams, label="")[0], recipe


def test_the_kmeans_start_finds_the_marks_that_a_random_one_misses(marked_birds):
    store, photos, _ = marked_birds
    accuracy = {}
    for start in ("kmeans", "random"):
        scores = head_for(marked_birds, filter_start=start, epochs=0)[0].streams.filters(store.take(photos.rows[90:]))
        accuracy[start] = (scores["side"].argmax(dim=1) == photos.labels[90:]).float().mean()
    assert accuracy["kmeans"] > 0.9
    assert accuracy["random"] < 0.6


@pytest.mark.parametrize(
    "changes",
    [{"streams": name} for name in ("global", "patch", "side", "projections")]
    + [{"streams": "projections", "margin_loss": form} for form in ("hinge", "printed")],
)
def test_training_lowers_each_streams_loss(marked_birds, changes):
    store, photos, _ = marked_birds
    batch = Batch(store.take(photos.rows[:90]), photos.labels[:90])
    (started, recipe), (trained, _) = (head_for(marked_birds, epochs=epochs, **changes) for epochs in (0, 40))
    ((name, before),) = Objective(started, recipe)(batch).items()
    assert Objective(trained, recipe)(batch)[name] < before


def test_filters_are_bounded(marked_birds):
    assert (
        len(head_for(marked_birds, filters_per_class=10, max_filters=20, epochs=0)[0].streams.filters.banks[0].filters)
        == 18
    )


def test_a_convolutional_backbone(tmp_path):
    save_file(timm.create_model("test_resnet", num_classes=0).state_dict(), tmp_path / "w.safetensors")
    changes = {
        "backbone": "test_resnet",
        "backbone_weights": tmp_path / "w.safetensors",
        "image_size": 64,
        "patches_kept": 3,
    }
    vectors, (patches,), *_ = Encoder.pretrained(read_recipe(changes=changes))(torch.randint(256, (2, 64, 64, 3)))
    assert patches.shape == (2, 3, vectors.shape[1])
    assert [len(kept.unique(dim=0)) for kept in patches] == [3, 3]


@pytest.mark.parametrize(("has_bf16", "expected"), [(True, torch.bfloat16), (False, torch.float32)])
def test_precision_follows_the_cpu(monkeypatch, has_bf16, expected):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bf16)
    assert pick_precision(torch.device("cpu")) == expected


def test_a_missing_device_lists_the_others():
    with pytest.raises(InputError, match="Choose from: cpu"):
        pick_device("cuda:99")


def test_a_recipe_file_and_changes_layer_over_the_default(write):
    recipe = read_recipe(write("r.toml", "epochs = 9\nbatch_size = 4\n"), {"batch-size": "2"})
    assert (recipe.schedule.epochs, recipe.schedule.batch_size, recipe.encoder) == (9, 2, read_recipe().encoder)


def test_all_mistakes_in_settings_are_told_at_once():
    with pytest.raises(
        InputError, match=r"(?s)Did you mean 'epochs'.*batch_size=0: expected a whole number of at least 1"
    ):
        read_recipe(changes={"epocs": 3, "batch_size": 0})
