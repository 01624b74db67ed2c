import pytest
import torch

from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.head.novelty import Novelty, resemblance

COUNTS = torch.tensor([0.0, 20.0])


@pytest.fixture
def photos(stream_scores):
    generator = torch.Generator().manual_seed(0)

    def draw(own, level, count=3000):
        fused = 2 * torch.randn(count, 2, generator=generator) + level * torch.eye(2)[own]
        return fused, stream_scores(fused / 30, COUNTS)

    return draw


def test_unknown_falls_alike_on_rare_and_common_classes(photos):
    novelty = Novelty()
    novelty.fit_thresholds([resemblance(*each) for each in (photos(0, 10), photos(0, 0, 0), photos(1, 20))], rate=0.04)
    rare, common, strange = ((novelty(*p) < 0).float().mean() for p in (photos(0, 10), photos(1, 20), photos(0, 0)))
    assert [rare, common] == pytest.approx([0.04, 0.04], abs=0.02)
    assert strange > 0.98


def test_a_few_held_out_photos_set_no_threshold(photos):
    novelty = Novelty()
    novelty.fit_thresholds([resemblance(*photos(1, 20, 6))] * 3, rate=0.04)
    assert (novelty(*photos(1, 15)) > 0).all()


def test_the_least_similarity_rises_from_that_of_unrelated_photos_as_scenes_show_more():
    # Two classes at right angles. The two photos of each have a cosine of 0.6, and are in scenes of their own.
    vectors, rows = torch.tensor([[1, 0, 0, 0], [0.6, 0.8, 0, 0], [0, 0, 1, 0], [0, 0, 0.6, 0.8]]), torch.arange(4)
    apart, together = Novelty(), Novelty()
    apart.fit_similarity(vectors, PhotoSet(rows, rows // 2, rows, rows), rate=0.04)
    together.fit_similarity(vectors, PhotoSet(rows, rows // 2, rows, rows // 2), rate=0.04)
    assert apart.least_similarities.tolist() == pytest.approx([0.15, 0.15, 0.15 + 4 / 24 * (0.6 - 0.15)])
    assert together.least_similarities.tolist() == pytest.approx([0.15] * 3)


@pytest.mark.parametrize(
    ("similarities", "expected"),
    [([0.55] * 20, [0.3, 0.3, 0.15 + 20 / 40 * (0.55 - 0.15)]), ([0.15] * 20, [0.15] * 3), ([], [0.3] * 3)],
)
def test_after_tuning_no_least_similarity_is_above_what_new_photos_reach(similarities, expected):
    novelty, rows = Novelty(), torch.arange(len(similarities))
    novelty.least_similarities = torch.tensor([0.3, 0.3, 0.9])
    novelty.allow_for_tuning(torch.tensor(similarities), PhotoSet(rows, rows // 2, rows, rows), rate=0.04)
    assert novelty.least_similarities.tolist() == pytest.approx(expected)
