import pytest
import torch

from fieldmark.vision.head import blend
from fieldmark.vision.head.stream_scores import ImageTextScores


@pytest.fixture
def names_evidence(stream_scores):
    """Of one photo, for which the other two sources find every class equally likely."""

    def find(ratios, doubts):
        flat, none = torch.zeros(1, len(ratios)), torch.zeros(len(ratios), dtype=torch.bool)
        own = ImageTextScores(flat, torch.tensor([ratios]).log(), torch.zeros(1), torch.tensor(doubts), none)
        found = blend.evidence(flat, stream_scores(flat, torch.ones(len(ratios)), image_text=own))
        return found[0, :, blend.SOURCES.index("names")].exp().tolist()

    return find


def test_a_sound_name_keeps_its_evidence(names_evidence):
    assert names_evidence([1.5, 0.5], [-30.0, -30.0]) == pytest.approx([1.5, 0.5])


def test_a_class_whose_name_misleads_gets_the_average_of_the_others(names_evidence):
    assert names_evidence([3, 1, 1e-9], [-30.0, -30.0, 30.0]) == pytest.approx([3, 1, 2])


def test_a_name_that_is_as_likely_wrong_as_right_counts_by_half(names_evidence):
    average = (3 + 0.5 * 0.6) / 1.5
    assert names_evidence([3, 0.6], [-30.0, 0.0]) == pytest.approx([3, (0.6 + average) / 2])


def test_a_class_with_no_text_is_behind_no_other(names_evidence):
    assert names_evidence([1.5, 0.5, 1e-9], [-30.0, -30.0, blend.NO_TEXT]) == pytest.approx([1.5, 0.5, 1.5])


def test_a_weight_depends_on_the_number_of_photos():
    weights = blend.class_weights(torch.tensor([[0.5, 0.4, -0.2]]), torch.tensor([0.0, 1, 3]))
    assert weights[:, 0].tolist() == pytest.approx([0.7, 0.7, 0.6])
