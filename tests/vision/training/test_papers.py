"""The formulas that only fine-tuning uses, each against its paper."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fieldmark.vision.encoder.encoder import Encoded, Encoder
from fieldmark.vision.encoder.localiser import box_loss
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.head.head import Head
from fieldmark.vision.recipe import read_recipe
from fieldmark.vision.record import HeadSpec
from fieldmark.vision.streams.filter_bank import FilterBank, global_max_pool
from fieldmark.vision.streams.filter_start import energetic_patches, kmeans, whitened_filters
from fieldmark.vision.training.augmentation import TrainingPhoto, augment, box_in_window
from fieldmark.vision.training.loop import rate_factor
from fieldmark.vision.training.objective import Batch, Objective


def test_dfl_figure_3_a_convolution_a_max_pool_and_a_cross_channel_average():
    maps, filters = torch.randn(2, 5, 3, 3), torch.randn(6, 5)
    for pooling, pool in (("max", F.adaptive_max_pool2d), ("average", F.adaptive_avg_pool2d)):
        bank = FilterBank(5, 3, 2, plain=True, pooling=pooling)
        bank.filters.data = filters
        expected = F.avg_pool1d(pool(F.conv2d(maps, filters[..., None, None]), 1).flatten(1), 2)
        torch.testing.assert_close(bank(maps.flatten(2).mT)[1], expected)


def test_the_sparse_gradient_is_that_of_max_pooling():
    patches, filters = torch.randn(3, 7, 4, requires_grad=True), torch.randn(9, 4, requires_grad=True)
    weights = torch.randn(3, 9)
    found, expected = (
        torch.autograd.grad((peaks * weights).sum(), (patches, filters))
        for peaks in (global_max_pool(patches, filters), (patches @ filters.T).amax(dim=1))
    )
    torch.testing.assert_close(found, expected)


def test_dfl_section_3_3_takes_the_highest_energy_and_suppresses_its_neighbours():
    grid = torch.zeros(20, 20, 2)
    grid[5, 5], grid[5, 6], grid[15, 2] = torch.tensor([[3.0, 4.0], [0, 4.5], [-4, 0]])
    assert energetic_patches(grid.flatten(0, 1))[:3].tolist() == [[3, 4], [-4, 0], [0, 0]]


def test_dfl_section_3_3_clusters_whitens_and_normalises():
    patches = torch.tensor([[1.0, 1], [3, 1], [20, 10], [20, 12]])
    centres = kmeans(patches, 2, torch.Generator().manual_seed(0), on_sphere=False)
    assert sorted(centres.round(decimals=3).tolist()) == [[2, 1], [20, 11]]
    # With variances of 4 and 1, the offset (12, 4) becomes (3, 4).
    found = whitened_filters(torch.tensor([[12.0, 4]]), torch.tensor([0.25, 1]).diag())
    torch.testing.assert_close(found, torch.tensor([[0.6, 0.8]]))


@pytest.mark.parametrize(
    ("recipe", "strides", "widths"),
    [("dfl-vgg16", [8], (512,)), ("dfl-vgg16-2scale", [8, 16], (512, 512)), ("dfl-resnet50", [16], (1024,))],
)
def test_dfl_section_4_1_places_the_modules(recipe, strides, widths):
    chosen = read_recipe(recipe, {"backbone_weights": "random", "image_size": 64, "dense_layers": False})
    encoder = Encoder.pretrained(chosen)
    patches = encoder(torch.randint(256, (1, 64, 64, 3))).patches
    assert ([64 // math.isqrt(scale.shape[1]) for scale in patches], encoder.patch_widths) == (strides, widths)
    if "vgg" in recipe:  # conv4_3 is the tenth convolution, and conv5_2 the twelfth.
        taps = [int(name.partition(".")[2]) + 1 for name in encoder.spec.patch_layers]
        before = [sum(isinstance(m, torch.nn.Conv2d) for m in encoder.backbone.features[:tap]) for tap in taps]
        assert before == [10, 12][: len(taps)]
    assert (read_recipe(recipe).encoder.image_size, chosen.head.filters_per_class) == (448, 10)
    assert [chosen.loss.weight_of(name) for name in ("global", "patch", "side", "side:2")] == [1, 1, 0.1, 0.1]


def test_tcnn_equation_3():
    boxes = torch.tensor([[0.1, 0.2, 0.5, 0.5], [math.nan] * 4])
    assert box_loss(torch.tensor([[0.2, 0.2, 0.3, 0.8]] * 2), boxes).tolist() == pytest.approx([0.14, 0])


def test_tcnn_equations_8_and_9():
    changes = {"backbone": "test_resnet", "backbone_weights": "random", "image_size": 64}
    encoder = Encoder.pretrained(read_recipe("tcnn", changes)).requires_grad_(True)
    pixels = torch.randint(256, (2, 64, 64, 3))
    inputs, encoded = (pixels.permute(0, 3, 1, 2) - encoder.mean) / encoder.std, encoder(pixels)
    torch.testing.assert_close(encoded.vectors, encoder.localiser(inputs)[0] * encoder.backbone(inputs))
    ends = next(encoder.localiser.parameters()), next(encoder.backbone.parameters())
    reached = [
        [part is not None for part in torch.autograd.grad(out.sum(), ends, allow_unused=True, retain_graph=True)]
        for out in (encoded.boxes, encoded.vectors)
    ]
    assert reached == [[True, False], [True, True]]


def test_tcnn_equations_4_to_7_as_printed():
    head = Head(HeadSpec(1, (1,), 3, 3, 1, ("projections",), {"a": 2, "b": 2}, plain=True, bounded=False))
    corners = np.array([[1, 0], [0, 1], [-1, 0]])
    for projection, vectors in zip(head.streams.projections.by_space, (corners, corners[::-1]), strict=True):
        projection.set_classes(torch.tensor(vectors.copy()).float())
    head.prototypes.counts += 1
    head.streams.projections.by_space[0].matrix.data, head.streams.projections.by_space[1].matrix.data = (
        torch.tensor([[[2.0, 0]], [[0, 1.0]]]) / 8
    )
    # u is (2, 0) and (0, 1), so π is 0 + 3, 6 + 0 and 12 + 3. For the last class, the nearest wrong one is the first.
    objective = Objective(head, read_recipe("tcnn-printed", {"precision": "fp32"}))
    encoded = Encoded(torch.ones(1, 1), boxes=torch.zeros(1, 4))
    losses = objective(Batch(encoded, torch.tensor([2]), torch.tensor([[0, 0, 1.0, 1]])))
    assert losses["projections"].item() == pytest.approx(15 - 3)
    schedule = objective.recipe.schedule
    assert objective.total(losses).item() == pytest.approx(0.85 * 2 + 12)
    assert (schedule.optimiser, schedule.batch_size, schedule.learning_rate) == ("sgd", 40, 0.0015)


def test_a_box_in_a_window():
    box, window = (0.2, 0.1, 0.4, 0.5), (0.1, 0.3, 0.6, 0.7)
    assert box_in_window(box, window, flipped=False) == pytest.approx((0.2, 0, 0.4, 0.5))
    assert box_in_window(box, window, flipped=True) == pytest.approx((0.4, 0, 0.4, 0.5))
    assert np.isnan(box_in_window((0.7, 0, 0.9, 1), window, flipped=False)).all()


@pytest.fixture(scope="module")
def white_patch(tmp_path_factory):
    pixels, path = np.zeros((200, 300), dtype=np.uint8), tmp_path_factory.mktemp("patch") / "a.png"
    pixels[40:140, 90:180] = 255
    Image.fromarray(pixels).save(path)
    return TrainingPhoto(path, subject=(0.3, 0.2, 0.6, 0.7))


@given(st.integers(0, 10**6))
def test_a_box_follows_every_crop_and_flip(white_patch, seed):
    pixels, box = augment(white_patch, read_recipe("tcnn", {"image_size": 100}), np.random.default_rng(seed))
    rows, columns = np.nonzero(pixels[..., 0] > 127)
    seen = columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1
    assert np.multiply(box, 100) == pytest.approx(seen, abs=2)


def test_an_epoch_shows_each_class_equally_and_its_photos_in_turn():
    labels = torch.tensor([0] * 6 + [1] * 2)
    drawn = PhotoSet(torch.arange(8), labels, torch.arange(8), torch.arange(8)).draw(
        12, torch.Generator().manual_seed(0)
    )
    assert drawn.bincount().tolist() == [1] * 6 + [3] * 2


def test_the_schedule():
    assert [rate_factor(step, steps=4, warmup=2) for step in (0, 2)] == pytest.approx([0.5, 0.5])
