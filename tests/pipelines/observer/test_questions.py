import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldmark.kg.tables.columns import Column
from fieldmark.pipelines.observer.pooling import pooled
from fieldmark.pipelines.observer.questions import Questions
from fieldmark.pipelines.observer.verdict import Level, narrowest_sure
from fieldmark.vision.encoder.outputs import Scores


def asked(guide, probabilities, settled=(), groups=None):
    groups = np.arange(len(probabilities)) if groups is None else np.array(groups)
    return {q["fact"]: q["values"] for q in Questions(guide).best(np.array(probabilities), groups, settled)}


def test_only_what_separates_the_candidates_is_asked(terns):
    questions = asked(terns, [0.5, 0.5, 0, 0])
    assert "forked" not in questions
    assert (questions["bill"], len(questions["season"])) == (["red", "orange", "yellow"], 12)
    assert "bill" not in asked(terns, [0.5, 0.5, 0, 0], settled={"bill"})
    assert asked(terns, [0.5, 0.5, 0, 0], groups=[0, 0, 1, 2]) == {}
    assert asked(terns, [0.5, 0, 0, 0.5]) == {}


def test_the_best_question_comes_first(guide_of):
    rows = {"a": {"call": "kip", "legs": "red"}, "b": {"call": "kip", "legs": "black"}}
    guide = guide_of(rows | {"c": {"call": "kree", "legs": "red"}})
    assert list(asked(guide, [0.5, 0.4, 0.1])) == ["legs", "call"]
    assert list(asked(guide, [0.5, 0.1, 0.4])) == ["call", "legs"]


def test_what_cannot_be_observed_is_not_asked(guide_of):
    facts = ["crest", "family", "genus", "group", "scientific name", "taxon id", "popularity", "iucn status"]
    rows = {n: dict.fromkeys(facts, n) | {"story": f"{n} is a bird that lives by the sea", "fun": n} for n in "12"}
    assert list(asked(guide_of(rows, [Column.of_sizes("fun", "", [1, 2])]), [0.5, 0.5])) == ["crest"]


@given(
    st.lists(st.floats(-1e7, 1e7).map("{:.4f}".format), min_size=2, max_size=6),
    st.sampled_from(["", "cm", "in", "%", "°c"]),
    st.lists(st.text("aB ,/-+=()1", min_size=1, max_size=6), min_size=6, max_size=6),
)
def test_every_offered_value_can_be_given(guide_of, sizes, unit, calls):
    rows = {str(n): {"length": size, "call": calls[n]} for n, size in enumerate(sizes)}
    guide = guide_of(rows, [Column.of_sizes("length", unit, list(map(float, sizes)))])
    for fact, values in asked(guide, np.full(len(sizes), 1 / len(sizes))).items():
        assert [each.fact for each in guide.statements([f"{fact}={value}" for value in values])] == [fact] * len(values)


@pytest.mark.parametrize(
    ("probabilities", "familiarity", "expected"),
    [
        ([0.85, 0.1, 0.05, 0], 50, ("a", "class", 0.85)),
        ([0.6, 0.35, 0.05, 0], 50, ("Sterna", "genus", 0.95)),
        ([0.6, 0.1, 0.25, 0.05], 50, ("Laridae", "family", 0.95)),
        ([0.5, 0, 0, 0.5], 50, None),
        ([0.9, 0.05, 0.05, 0], 1, ("Laridae", "family", 1)),
        ([0.995, 0.005, 0, 0], 1, ("a", "class", 0.995)),
    ],
)
def test_the_answer_is_the_narrowest_sure_group(probabilities, familiarity, expected):
    levels = [
        Level("class", list("abcd"), np.arange(4)),
        Level.of("genus", {"a": "Sterna", "b": "Sterna", "c": "Larus"}, "abcd"),
        Level.of("family", dict.fromkeys("abc", "Laridae"), "abcd"),
    ]
    choice = narrowest_sure(levels, np.array(probabilities), familiarity)
    assert (choice and tuple(choice.verdict().values())) == expected


def test_pooling_averages_the_known_frames():
    first, second, empty = (Scores(np.log([p, 1 - p]), np.array(f)) for p, f in ((0.9, 30), (0.3, 10), (0.01, -200)))
    together = pooled([first, second, empty])
    assert (np.exp(together.log_probabilities[0]), together.familiarity) == pytest.approx((0.6, 20))
    assert np.exp(pooled([first] * 10).log_probabilities[0]) == pytest.approx(0.9)
    assert pooled([empty, empty]).familiarity == -200
