import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldmark.vision.encoder.outputs import Scores
from fieldmark.vision.ladder import FULL, SMALL, Passes, Rung
from fieldmark.vision.sureness import lead
from fieldmark.vision.training.ladder_limits import Trial, quickest

RUNG = Rung(SMALL, least_lead=np.log(4), share=50)


def scores(probabilities, familiarity=50):
    logs = np.log(probabilities)
    return Scores(logs, np.broadcast_to(np.float64(familiarity), logs.shape[:-1]))


def repeated(*runs):
    """Each run is a count, two classes' probabilities and a familiarity."""
    counts, firsts, familiarities = zip(*runs, strict=True)
    return scores(np.repeat([[p, 1 - p] for p in firsts], counts, axis=0), np.repeat(familiarities, counts))


@pytest.mark.parametrize(("familiarity", "expected"), [(99, np.log(9)), (20, np.log(9) - 1.5), (-1, -np.inf)])
def test_a_lead_is_the_log_odds_less_the_wariness(familiarity, expected):
    assert lead(*scores([0.06, 0.9, 0.04], familiarity)) == pytest.approx(expected)


def test_a_photo_climbs_unless_the_same_class_is_sure_for_the_caller_too():
    sure = scores([0.9, 0.099, 0.001])
    assert RUNG.settles(sure)
    assert not RUNG.settles(scores([0.7, 0.2, 0.1]))
    assert RUNG.settles(sure, np.array([0, -np.inf, -np.inf]))
    assert not RUNG.settles(sure, np.array([-np.inf, 0, 0]))
    assert not RUNG.settles(sure, np.log([1, 3, 1]))


@given(st.integers(0, 2**32))
def test_a_batch_is_answered_as_its_photos_are_alone(seed):
    rng = np.random.default_rng(seed)
    each = [scores(rng.dirichlet([0.3] * 3, 5) + 1e-9, rng.uniform(-20, 90, 5)) for _ in range(3)]
    rungs, bias = [RUNG, Rung(FULL, 1, 20)], rng.normal(size=3)
    together = Passes(rungs, each).answer(bias)
    for row in range(5):
        own = [Scores(logs[row], familiarity[row]) for logs, familiarity in each]
        first = next((found for rung, found in zip(rungs, own, strict=False) if rung.settles(found, bias)), own[-1])
        np.testing.assert_array_equal(together.log_probabilities[row], first.log_probabilities)
        assert together.familiarity[row] == first.familiarity


@pytest.mark.parametrize("overruled", [(0.1, 50), (0.9, -5)])
def test_the_limit_rises_past_photos_that_the_last_pass_renames_or_marks_unknown(overruled):
    small, last = repeated((990, 0.99, 50), (10, 0.9, 50)), repeated((990, 0.99, 50), (10, *overruled))
    (rung,) = quickest([Trial({SMALL: small}, last, 1)])
    assert np.log(9) < rung.least_lead < np.log(9) + 0.1
    assert rung.share == 99


def test_few_photos_keep_the_limit_high():
    """One photo that is wrong with a chance of 1 / (1 + e^limit) may cost 0.2% of 21."""
    few, many = (quickest([Trial({SMALL: each}, each, 1)]) for each in (repeated((n, 0.99, 50)) for n in (20, 999)))
    assert few[0].least_lead == pytest.approx(np.log(1 / 0.042 - 1), abs=0.1)
    assert many[0].least_lead == pytest.approx(np.log(0.8 / 0.2), abs=1e-3)


def test_classes_without_photos_are_protected_however_few_they_are():
    right, wrong = repeated((500, 0.99, 50)), repeated((500, 0.01, 50))
    assert quickest([Trial({SMALL: right}, right, 0.95), Trial({SMALL: wrong}, right, 0.05)]) == []


def test_a_small_size_that_settles_too_few_to_pay_is_left_out():
    small, sure = repeated((200, 0.99, 50), (1800, 0.6, 50)), repeated((2000, 0.99, 50))
    assert [rung.name for rung in quickest([Trial({SMALL: small, FULL: sure}, sure, 1)])] == [FULL]


def test_a_hundred_photos_let_only_a_fifth_go_without_the_image_text_model():
    """One overruled photo in 100 is a whole point, so it may be settled with a chance of at most a fifth."""
    same = repeated(*((1, 1 / (1 + np.exp(-odds)), 50) for odds in np.linspace(5, 11, 99)))
    (rung,) = quickest([Trial({FULL: same}, same, 1)])
    assert 18 < rung.share <= 20
