import math

import pytest
import torch
import torch.nn.functional as F

from fieldmark.vision.streams.filter_bank import cross_channel_pool, global_max_pool
from fieldmark.vision.streams.filter_start import kmeans
from fieldmark.vision.streams.margin_loss import SOFTNESS, margin_loss, proximity
from fieldmark.vision.streams.prototypes import WORTH_OF_A_PHOTO, Prototypes
from fieldmark.vision.streams.space_kernels import combine, kernels, learn_trust
from fieldmark.vision.streams.whitening import Whitening, inverse_root


def test_pi_on_vectors_that_are_not_unit():
    # u = (1, 2). δ = (3, 0): 1 − 3 + (4 + 4) = 6. δ = (0, 1): 1 − 2 + (1 + 1) = 1.
    assert proximity(torch.tensor([[1.0, 2.0]]), torch.tensor([[3.0, 0.0], [0.0, 1.0]])).tolist() == [[6, 1]]


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("printed", [0.5, -3]),
        ("hinge", [1.5, 0]),
        (
            "soft",
            [
                SOFTNESS * math.log(1 + math.exp(0.5 / SOFTNESS) + math.exp(-1 / SOFTNESS)),
                SOFTNESS * math.exp(-3 / SOFTNESS),
            ],
        ),
    ],
)
def test_margin_loss(form, expected):
    pi = torch.tensor([[2.0, 1.5, 3.0], [4.0, 1.0, torch.inf]])
    assert margin_loss(pi, torch.tensor([0, 1]), form=form).tolist() == pytest.approx(expected, abs=1e-6)


def test_max_pooling_sends_the_gradient_to_one_patch():
    responses = torch.tensor([[[1.0, 5.0], [3.0, 2.0], [3.0, 4.0]]], requires_grad=True)
    peaks = global_max_pool(responses, torch.eye(2, requires_grad=True))
    peaks.sum().backward()
    assert peaks.tolist() == global_max_pool(responses, torch.eye(2)).tolist() == [[3, 5]]
    assert responses.grad.tolist() == [[[0, 1], [1, 0], [0, 0]]]


def test_the_side_branch_averages_each_class_own_filters():
    assert cross_channel_pool(torch.tensor([[1.0, 3.0, 10.0, 20.0]]), filters_per_class=2).tolist() == [[2, 15]]


def test_filters_start_at_the_clusters_centres():
    patches = torch.tensor([[0.8, 0.6, 0], [0.96, 0.28, 0], [0, 0.28, -0.96], [0, -0.28, -0.96]])
    filters = kmeans(patches, 2, torch.Generator().manual_seed(0), on_sphere=True)
    assert sorted(filters.tolist()) == [pytest.approx(f, abs=1e-5) for f in ([0, 0, -1], [2 / 5**0.5, 1 / 5**0.5, 0])]


def test_more_filters_than_patches():
    assert kmeans(torch.tensor([[0.0, 1.0]]), 3, torch.Generator(), on_sphere=True).tolist() == [[0, 1]] * 3


def test_whitening_evens_out_the_spread_within_classes():
    generator, labels = torch.Generator().manual_seed(0), torch.arange(4000) % 8
    vectors = 30 * torch.randn(8, 6, generator=generator)[labels]
    vectors += torch.randn(4000, 6, generator=generator) * torch.tensor([6, 1, 1, 1, 1, 1])
    whitening = Whitening(6)
    whitening.fit_within_classes(vectors, labels, torch.ones(4000), trust=1)
    by_class = whitening(vectors).view(500, 8, 6)
    torch.testing.assert_close((by_class - by_class.mean(0)).flatten(0, 1).T.cov(), torch.eye(6), atol=0.1, rtol=0)


def test_whitening_from_few_photos_gives_new_photos_a_spread_of_one():
    generator, labels = torch.Generator().manual_seed(0), torch.arange(200) % 100
    centres, scales = 20 * torch.randn(100, 200, generator=generator), 1 + 9 * (torch.arange(200) < 20)
    fitted, new, other = centres[labels] + scales * torch.randn(3, 200, 200, generator=generator)
    whitening = Whitening(200)
    whitening.fit_within_classes(fitted, labels, torch.ones(200), trust=0.9)
    assert (whitening(new) - whitening(other)).square().mean() / 2 == pytest.approx(1, abs=0.15)


def test_kernels_leave_an_uncovered_class_alone():
    linear, curved = kernels(torch.tensor([[1.0, 0.0], [0.6, 0.8], [0.0, 0.0]]))
    torch.testing.assert_close(linear, torch.tensor([[1, 0.6, 0], [0.6, 1, 0], [0, 0, 1]]))
    assert curved[0].tolist() == pytest.approx([1, math.exp(-0.4), 0])


def toy_classes(count=40):
    generator = torch.Generator().manual_seed(0)
    useful, useless = F.normalize(torch.randn(2, count, 5, generator=generator), dim=2)
    means = 3 * useful @ torch.randn(5, 16, generator=generator) + torch.randn(count, 16, generator=generator)
    return kernels(useful), kernels(useless), means


def test_prototypes_equal_a_regression_that_really_leaves_each_class_out():
    useful, _, means = toy_classes()
    prototypes = Prototypes(16, 40, 1)
    prototypes.means[1:], prototypes.counts[1:] = means[1:], 2
    prototypes.infer([useful])
    kernel = combine(prototypes.trust, [useful], 40).float()
    noisy = kernel + (prototypes.noise() + 1e-3).diag()
    from_the_others = [
        kernel[own, own + 1 :] @ torch.linalg.solve(noisy[own + 1 :, own + 1 :], means[own + 1 :]) for own in (0, 1)
    ]
    torch.testing.assert_close(prototypes.prototypes[0], from_the_others[0], atol=1e-3, rtol=0)
    gain = 2 * WORTH_OF_A_PHOTO * (prototypes.spreads[1] - 1)  # The photos' share, n v / (1 + n v).
    torch.testing.assert_close(prototypes.prototypes[1], from_the_others[1].lerp(means[1], gain), atol=1e-3, rtol=0)


def test_a_useless_space_earns_no_trust():
    useful, useless, means = toy_classes()
    prototypes = Prototypes(16, 40, 2)
    prototypes.means, prototypes.counts = means, torch.full((40,), 10.0)
    prototypes.trust = learn_trust([useless, useful], means, prototypes.noise(), torch.ones(40, dtype=torch.bool), 0)
    assert prototypes.trust[2:4].sum() > 2 * prototypes.trust[:2].sum()
    assert prototypes.shares([useless, useful]) == pytest.approx([0, 1], abs=0.02)


def test_whitening_is_the_same_from_fewer_rows_than_columns():
    rows = torch.randn(5, 12, generator=torch.Generator().manual_seed(0))
    padded = torch.cat([rows, torch.zeros(20, 12)])
    (thin, thin_fitted), (whole, fitted) = (inverse_root(each, 1000, most_trust=0.9) for each in (rows, padded))
    assert fitted > 4
    assert thin_fitted == pytest.approx(fitted, abs=1e-4)
    torch.testing.assert_close(thin, whole, atol=1e-4, rtol=0)
