import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fieldmark.vision.head.fusion import TERMS, WITH_ENOUGH, Fusion, prototype_scores


def test_each_term_weighs_what_its_name_says(stream_scores):
    scores = stream_scores(torch.tensor([[0.5, 0.2]]), torch.tensor([0.0, 3.0]), closeness=torch.tensor([[1.0, 2.0]]))

    def lead(name):
        """Give the first class's lead when this term has a weight of 1, and the others have none."""
        weights = torch.tensor([(each == name) / term.unit for each, term in TERMS.items()])
        return float(prototype_scores(scores, weights)[0] @ torch.tensor([1.0, -1.0]))

    expected = {
        "cosine": 0.5 - 0.2,
        "cosine × scarcity": 0.5 - 0.2 / 4,
        "cosine × no photos": 0.5,
        "closeness": 1 - 2,
        "closeness × scarcity": 1 - 2 / 4,
        "scarcity": 1 - 1 / 4,
        "no photos": 1,
    }
    assert {name: lead(name) for name in expected} == pytest.approx(expected, abs=1e-6)


@given(st.integers(0, 1000))
def test_a_classifier_cannot_take_probability_from_classes_that_it_never_saw(stream_scores, seed):
    cosines, own = torch.rand(2, 4, 6, generator=torch.Generator().manual_seed(seed)) / 4
    scores = stream_scores(cosines, torch.tensor([0.0, 0, 1, 9, 9, 50]), learned_streams={"global": 400 * own})
    fusion = Fusion(6, ["global"])
    fusion.group_weights[WITH_ENOUGH] = fusion.by_input({"global": 1})
    fused, base = fusion(scores).softmax(dim=1), prototype_scores(scores, fusion.weights).softmax(dim=1)
    torch.testing.assert_close(fused[:, :3], base[:, :3], atol=1e-4, rtol=0)
    assert torch.equal(fused[:, 3:].argmax(dim=1), own[:, 3:].argmax(dim=1))


def test_contributions_are_those_of_the_streams_that_count_for_the_class(stream_scores):
    learned = {"global": torch.tensor([[0.0, 5.0, 1.0]]), "side": torch.tensor([[0.0, 9.0, 1.0]])}
    scores = stream_scores(torch.tensor([[0.1, 0.7, 0.1]]), torch.tensor([2.0, 9, 9]), learned_streams=learned)
    fusion = Fusion(3, list(learned))
    fusion.weights = torch.tensor([(name == "cosine") * 10 / term.unit for name, term in TERMS.items()])
    fusion.group_weights[WITH_ENOUGH] = fusion.by_input({"prototype": 0.5, "global": 3})
    # Its cosine is 0.4 over the mean class's, and its G-stream score 2 over the mean in its group.
    assert fusion.contributions(scores, 1) == pytest.approx({"prototype": 0.5 * 10 * 0.4, "global": 3 * 2})
    assert fusion.contributions(scores, 0) == pytest.approx({"prototype": 10 * -0.2})
    assert math.isclose(fusion(scores).softmax(dim=1)[0, 0], 1 / (2 + math.exp(6)), rel_tol=1e-4)
