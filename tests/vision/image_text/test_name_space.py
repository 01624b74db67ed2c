import math

import pytest
import torch
import torch.nn.functional as F

from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.image_text.kinds import KINDS, RIVALS, common_kinds
from fieldmark.vision.image_text.name_space import Reading, fit_reading, name_evidence, support


def photos_of(labels):
    rows = torch.arange(len(labels))
    return PhotoSet(rows, torch.as_tensor(labels), rows, rows)


def test_evidence_is_the_ratio_to_chance_among_the_classes_with_a_text():
    evidence = name_evidence(torch.tensor([[3.0, 1, 50]]).log(), torch.tensor([True, True, False]))
    assert evidence.exp()[0].tolist() == pytest.approx([0.75 * 2, 0.25 * 2, 0])


def test_four_photos_support_a_name_twice_as_much_as_one():
    evidence = torch.tensor([[1.5, 0, 0]] * 4 + [[0, -2, 0]])
    assert support(evidence, photos_of([0, 0, 0, 0, 1])).tolist() == pytest.approx([3, -2, 0])


@pytest.fixture
def toy():
    """Twenty classes, with four photos each, and texts in which no view says anything."""
    generator, labels = torch.Generator().manual_seed(0), torch.arange(20).repeat(4)
    shared, means = torch.ones(64), torch.randn(20, 64, generator=generator)
    vectors = F.normalize(means[labels] + torch.randn(80, 64, generator=generator), dim=1)
    noise = torch.randn(20, len(Reading.usual().shares), 64, generator=generator)
    return F.normalize(3 * shared + noise, dim=2), F.normalize(3 * shared + means, dim=1), vectors, photos_of(labels)


def test_the_one_view_that_fits_the_photos_gains_most(toy):
    views, truthful, vectors, photos = toy
    views[:, -1] = truthful
    reading = fit_reading(views, vectors, photos)
    assert reading.shares.argmax() == len(reading.shares) - 1
    assert reading.shares[-1] > 3 * Reading.usual().shares[-1]


def test_texts_that_fit_no_photos_are_believed_less(toy):
    views, truthful, vectors, photos = toy
    useless, useful = (fit_reading(v, vectors, photos) for v in (views, truthful[:, None].expand_as(views)))
    assert useless.doubt > Reading.usual().doubt > useful.doubt


def test_one_name_that_is_misread_takes_the_kind_of_the_others():
    rivals, (dog, sport) = torch.eye(len(RIVALS)), (KINDS.index(kind) for kind in ("dog", "sport"))
    boxer = math.cos(0.5) * rivals[sport] + math.sin(0.5) * rivals[dog]
    assert common_kinds(torch.stack([boxer, *[rivals[dog]] * 3]), rivals) == ["dog"] * 4
    assert common_kinds(torch.stack([boxer, rivals[sport]]), rivals) == ["sport"] * 2
