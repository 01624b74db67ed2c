"""Whole heads on made-up features, where the truth is known."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from fieldmark.data.classes.embeddings import Space
from fieldmark.vision.encoder.encoder import Encoded
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.head import head as head_module
from fieldmark.vision.head.fusion import WITH_ENOUGH, WITHOUT_PHOTOS
from fieldmark.vision.streams.stream import Stream
from fieldmark.vision.training.frozen import fit_head


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def fit(builder, labels, scenes=None):
    rows = torch.arange(len(labels))
    return fit_head(
        builder, PhotoSet(rows, labels, rows, rows if scenes is None else scenes), torch.zeros(builder.classes)
    )


def accuracy(head, labels, *inputs):
    return 100 * float((head(Encoded(*inputs))[0].argmax(dim=1) == labels).float().mean())


def test_the_estimates_are_among_all_classes(builder_of):
    traits, labels = torch.randn(60, 6), torch.arange(60).repeat_interleave(12)
    means = traits @ torch.randn(6, 32) / 2 + 0.7 * torch.randn(60, 32)
    training, test = means[labels] + 1.3 * torch.randn(2, len(labels), 32)
    seen = labels < 45
    builder = builder_of(training[seen], 60, spaces={"traits": Space.of(traits.numpy())}, streams="global")
    head, _, estimates, *_ = fit(builder, labels[seen])
    for estimate, rows in ((estimates.held_out, seen), (estimates.unseen, ~seen)):
        assert estimate.among == 60
        assert estimate.accuracy == pytest.approx(
            accuracy(head, labels[rows], test[rows]), abs=2 * estimate.standard_error
        )
    assert estimates.unseen.accuracy < estimates.zero_shot.accuracy - 20


def test_photos_of_one_scene_do_not_flatter_the_estimate(builder_of):
    means, scenes = torch.randn(40, 32), torch.arange(160).repeat_interleave(4)
    labels = scenes // 4
    training, test = means[labels] + 1.7 * torch.randn(2, 160, 32)[:, scenes] + 0.3 * torch.randn(2, 640, 32)
    builder = builder_of(training, 40, streams="global")
    (head, _, honest, *_), naive = fit(builder, labels, scenes), fit(builder, labels).estimates
    truth = accuracy(head, labels, test)
    assert honest.held_out.accuracy == pytest.approx(truth, abs=2 * honest.held_out.standard_error)
    assert naive.held_out.accuracy > truth + 25


def test_the_fusion_learns_to_weigh_the_filters_where_only_patches_tell(builder_of):
    labels, patches = torch.arange(240) % 6, 0.3 * torch.randn(240, 4, 16)
    patches[torch.arange(240), torch.arange(240) // 6 % 4] += torch.randn(6, 16)[labels]
    vectors = torch.randn(240, 16)
    head = fit(builder_of(vectors[:180], 6, patches=patches[:180], streams="global,patch"), labels[:180]).head
    test = Encoded(vectors[180:], (patches[180:],))
    assert accuracy(head, labels[180:], *test) > 90
    head.fusion.group_weights[WITH_ENOUGH] *= head.fusion.by_input({"prototype": 1, "global": 1})
    assert accuracy(head, labels[180:], *test) < 50


def test_the_fusion_learns_to_weigh_the_projection_into_a_space_that_tells(builder_of):
    (useful, useless), labels = torch.randn(2, 60, 5), torch.arange(50).repeat_interleave(12)
    # Most of a class's look is its own, in directions that a trained projection can learn to ignore.
    means = torch.cat([useful, 2 * torch.randn(60, 12)], dim=1)
    spaces = {"useful": Space.of(useful.numpy()), "useless": Space.of(useless.numpy())}
    builder = builder_of(
        means[labels] + 0.5 * torch.randn(600, 17), 60, spaces=spaces, streams="projections", epochs=30
    )
    weights = fit(builder, labels).head.fusion.weights_in(WITHOUT_PHOTOS)
    assert weights["projection:useful"] > max(0.1, 3 * weights["projection:useless"])


class LengthStream(Stream):
    """Tells classes by the length of their vectors, which every built-in stream ignores."""

    key, kinds = "length", ("global",)

    def __init__(self, spec):
        super().__init__(spec, ["global:length"])
        self.lengths = torch.nn.Parameter(torch.zeros(spec.classifier_classes))

    def start(self, data, whitening):
        self.lengths.index_reduce_(0, data.outputs, data.vectors.norm(dim=1), "mean", include_self=False)

    def forward(self, encoded):
        return {"global:length": -(encoded.vectors.norm(dim=1, keepdim=True) - self.lengths).abs()}


@pytest.mark.filterwarnings("ignore:index_reduce")
def test_a_new_stream_is_one_class(builder_of, monkeypatch):
    monkeypatch.setattr(head_module, "STREAM_TYPES", [*head_module.STREAM_TYPES, LengthStream])
    labels = torch.arange(600) % 3
    vectors = F.normalize(torch.randn(600, 16), dim=1) * (10 + 3 * labels[:, None])
    head, curves, *_ = fit(builder_of(vectors[:450], 3, streams="global"), labels[:450])
    assert accuracy(head, labels[450:], vectors[450:]) > 90
    assert len(curves["global:length"]) == 5
    parts = head.fusion.contributions(head.stream_scores(Encoded(vectors[-1:])), 2)
    assert max(parts, key=parts.get) == "global:length"


@pytest.fixture
def related(builder_of):
    """A head of 40 related classes that differ in 12 directions, and ten further classes of that kind."""
    common = torch.cat([torch.zeros(12), torch.ones(8) * 2, torch.zeros(44)])
    means = F.pad(torch.randn(50, 12), (0, 52)) + common
    labels = torch.arange(50).repeat_interleave(10)
    training, test = means[labels] + F.pad(0.5 * torch.randn(2, 500, 32), (0, 32))
    return fit(builder_of(training[:400], 40, streams="global"), labels[:400]).head, means, test, labels


def grown(head, pictures):
    rows = torch.arange(len(pictures))
    return head.extended(40 + len(rows), {}, (SimpleNamespace(vectors=pictures), PhotoSet(rows, 40 + rows, rows, rows)))


def test_a_class_added_from_a_picture_of_another_style_gets_its_photos(related, monkeypatch):
    head, means, test, labels = related
    pictures = means[40:] + F.pad(1.5 * torch.randn(10, 32), (32, 0))
    with_style = accuracy(grown(head, pictures), labels[400:], test[400:])
    assert accuracy(grown(head, pictures), labels[:400], test[:400]) > 90
    monkeypatch.setattr("fieldmark.vision.streams.prototypes._FOREIGN_LENGTH", 1e9)
    assert with_style > accuracy(grown(head, pictures), labels[400:], test[400:]) + 20


def test_a_class_of_another_kind_added_from_one_photo_is_not_unknown(related):
    photos = F.pad(torch.randn(32) + torch.randn(31, 32), (32, 0))
    head = grown(related[0], photos[:1])
    log_probabilities, familiarity = head(Encoded(photos[1:]))
    assert (log_probabilities.argmax(dim=1) == 40).all()
    assert (familiarity > 0).float().mean() > 0.9
    assert (related[0](Encoded(photos))[1] < 0).all()


def test_photos_that_tuning_drew_towards_their_classes_do_not_make_new_ones_unknown(builder_of):
    labels, means = torch.arange(10).repeat_interleave(100), torch.randn(10, 32)
    rows, is_held = torch.arange(len(labels)), torch.arange(len(labels)) % 100 == 0
    training = means[labels] + torch.where(is_held, 0.5, 0.05)[:, None] * torch.randn(len(labels), 32)
    photos = PhotoSet(rows, labels, rows, rows)
    builder = replace(builder_of(training, 10, streams="global"), tuned_on=photos[~is_held])
    head = fit_head(builder, photos, torch.zeros(10), (photos[~is_held], photos[is_held])).head
    assert (head(Encoded(means[labels] + 0.5 * torch.randn(len(labels), 32)))[1] < 0).float().mean() < 0.05
