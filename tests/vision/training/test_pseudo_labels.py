"""Learning from a pool, on made-up vectors."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.features.pool import distinct, thinned
from fieldmark.vision.labelling.picking import most_worth_labelling
from fieldmark.vision.labelling.suspects import suspects
from fieldmark.vision.training.frozen import fit_head
from fieldmark.vision.training.pseudo_labels import left_out_cosines

CLASSES, STRANGERS, EACH, WIDTH = 12, 6, 100, 64


def photos_of(rows):
    return PhotoSet(rows, rows // EACH, rows, rows)


def some(counts, start):
    """Give the rows of `counts[kind]` photos of each kind. Kinds past the classes are strangers."""
    return torch.cat([kind * EACH + start + torch.arange(count) for kind, count in enumerate(counts)])


@pytest.fixture
def builder(builder_of):
    generator = torch.Generator().manual_seed(0)
    means = 1 + 0.75 * torch.randn(CLASSES + STRANGERS, WIDTH, generator=generator)
    vectors = means.repeat_interleave(EACH, dim=0) + torch.randn(len(means) * EACH, WIDTH, generator=generator)
    return builder_of(vectors, CLASSES, streams=[])


def accuracy(builder, pool, shots=1):
    head = fit_head(replace(builder, pool=pool), photos_of(some([shots] * CLASSES, 0)), torch.zeros(CLASSES)).head
    test = some([50] * CLASSES, 50)
    return float((head.answers(builder.store, test)[0].argmax(dim=1) == test // EACH).float().mean())


def test_an_even_pool_removes_half_of_the_errors(builder):
    before = accuracy(builder, None)
    assert before < 0.95
    assert 1 - accuracy(builder, some([30] * CLASSES, 10)) < (1 - before) / 2


@pytest.mark.parametrize("shots", [1, 3])
@pytest.mark.parametrize(
    "counts",
    [[40, 30, 20, 10, 6, 4, 3, 2, 1, 1, 1, 1], [30] * 6, [20] * 8 + [0] * 4 + [14] * 6, [0] * 12 + [30] * 6],
    ids=["a long tail", "half the classes", "a third are strangers", "only strangers"],
)
def test_a_messy_pool_does_no_harm(builder, counts, shots):
    assert accuracy(builder, some(counts, 10), shots) >= accuracy(builder, None, shots) - 0.005


def test_strangers_are_seldom_labelled(builder):
    pool = some([20] * (CLASSES + STRANGERS), 10)
    pooled = replace(builder, pool=pool).pseudo_labelled(photos_of(some([2] * CLASSES, 0)))
    assert len(pooled) > 0.7 * 20 * CLASSES
    assert (pooled.labels == pooled.rows // EACH).float().mean() > 0.9
    assert pooled.counts().max() < 10


def test_estimates_count_only_labelled_photos(builder):
    fit = fit_head(
        replace(builder, pool=some([30] * CLASSES, 10)), photos_of(some([2] * CLASSES, 0)), torch.zeros(CLASSES)
    )
    assert (fit.estimates.held_out.photos, len(fit.pooled) > 200) == (CLASSES, True)


def test_a_burst_counts_once_and_not_at_all_if_one_of_it_is_labelled(builder):
    store, rows = builder.store, torch.arange(6)
    store.vectors[1:3], store.vectors[4] = store.vectors[0], store.vectors[EACH]
    store.thumbnails[:] = torch.arange(8, dtype=torch.uint8)[:, None]
    assert distinct(store, rows, torch.tensor([EACH])).tolist() == [0, 3, 5]


def test_thinning_takes_from_the_common_class(builder, monkeypatch):
    monkeypatch.setattr("fieldmark.vision.features.pool._MOST_OF_A_CLASS", 10)
    kept = thinned(builder.store, some([80, 5], 10), photos_of(some([10, 10], 90)), 2, seed=0)
    assert (kept // EACH).bincount().tolist() == [10, 5]


def test_a_missing_class_is_picked_and_a_burst_only_once(builder):
    store, pool = builder.store, some([10] * CLASSES + [15], 20)
    head = builder.started_head(photos_of(some([20] * CLASSES, 0)), ())
    store.thumbnails[:] = torch.arange(8, dtype=torch.uint8)[:, None]
    store.vectors[pool[-5:]] = store.vectors[pool[-1]].clone()
    picked = most_worth_labelling(head, store, pool, 1000)
    assert picked[0] // EACH == CLASSES
    assert (len(picked), len(picked.unique())) == (len(pool) - 4,) * 2


def test_only_the_mislabelled_photos_are_suspects(builder):
    photos = photos_of(some([10] * CLASSES, 0))
    photos.labels[[3, 25]] = torch.tensor([7, 0])
    rows, rivals = suspects(builder.started_head(photos, ()), builder.store, photos)
    assert dict(zip(rows.tolist(), rivals.tolist(), strict=True)) == {3: 0, 2 * EACH + 5: 2}


@given(st.integers(0, 2**31))
def test_a_photo_is_left_out_of_its_components_sum(seed):
    generator = torch.Generator().manual_seed(seed)
    photos, weights = torch.randn(9, 5, generator=generator).double(), torch.rand(9, 3, generator=generator).double()
    sums = weights.T @ photos
    expected = torch.cosine_similarity(photos[:, None], sums - weights[..., None] * photos[:, None], dim=2)
    torch.testing.assert_close(left_out_cosines(photos, sums, weights), expected)
