import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from fieldmark.data.classes.facts import Fact
from fieldmark.kg.fact_matrix import FactColumns
from fieldmark.kg.spaces import place_classes
from fieldmark.vision.facts.fact_space import FactSpace
from fieldmark.vision.facts.stream import FactStream
from fieldmark.vision.facts.visibility import FactResponses, auroc, judge
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.head.fusion import WITHOUT_PHOTOS
from fieldmark.vision.streams.class_space import class_spaces
from fieldmark.vision.training.frozen import fit_head


def spaces_of(facts):
    return place_classes(facts, {"attributes": FactColumns.of(facts).to_arrays()})


def test_a_fact_that_the_knowledge_leaves_out_is_neither_had_nor_lacked():
    wings = [[Fact("has wing", "blue", strength, True)] for strength in (1, 0.9, 0.3, 0, 0)]
    facts = [*wings, [Fact("has tail", "long_ish", 1, True)]]
    space = FactSpace(class_spaces(spaces_of(facts)))
    assert space.names == [("tail", "long ish"), ("wing", "blue")]
    assert space.strengths[:, 1].tolist() == pytest.approx([1, 0.9, 0.3, 0, 0, 0.44])
    assert space.has[:, 1].tolist() == [True, True, False, False, False, False]
    assert space.lacks[:, 1].tolist() == [False, False, False, True, True, False]
    assert space.telling_columns().tolist() == [1]


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from(["has", "lacks", "unknown"]))))
def test_auroc_is_scikit_learns_on_the_photos_whose_fact_is_known(photos):
    values, kinds = zip((2, "has"), (3, "lacks"), *photos, strict=True)
    responses, kinds = np.array(values, np.float32), np.array(kinds)
    found = auroc(*(torch.tensor(each)[:, None] for each in (responses, kinds == "has", kinds == "lacks")))
    known = kinds != "unknown"
    assert float(found) == pytest.approx(roc_auc_score(kinds[known] == "has", responses[known]))


@pytest.mark.parametrize(("classes", "is_visible"), [(4, False), (12, True)])
def test_a_perfect_filter_counts_only_where_luck_could_not_explain_it(classes, is_visible):
    labels = torch.arange(classes).repeat(5)
    has = (torch.arange(classes) % 2 == 0)[:, None]
    found = judge([FactResponses(1 + 2 * has[labels].float(), labels)], has, ~has)
    assert (found.aurocs.item(), found.visible.item(), found.thresholds.item()) == (1, is_visible, 2)


def test_filters_find_the_facts_that_patches_show_and_name_classes_without_photos(builder_of):
    """Patch k shows mark k, nothing shows barking, and the global vectors are noise."""
    generator, marks = torch.Generator().manual_seed(0), 6
    truth = torch.rand(50, marks + 1, generator=generator) < 0.5
    names = [*(("mark", str(number)) for number in range(marks)), ("voice", "barks")]
    facts = [[Fact(*name, float(has), True) for name, has in zip(names, row, strict=True)] for row in truth]
    labels = torch.arange(50).repeat(10)
    patches = 0.15 * torch.randn(len(labels), marks, 24, generator=generator) + torch.eye(marks, 24)
    patches += truth[labels, :marks, None] * torch.eye(marks, 24).roll(marks, dims=1)
    vectors = torch.randn(len(labels), 8, generator=generator)
    builder = builder_of(vectors, 50, patches=patches, spaces=spaces_of(facts), streams=["facts"])
    rows = torch.arange(len(labels))
    head = fit_head(builder, PhotoSet(rows, labels, rows, rows)[labels < 44], torch.zeros(50)).head
    stream, new = head.stream(FactStream), builder.store.take(rows[labels >= 44])
    shown = truth[labels[labels >= 44], :marks]

    assert stream.visible.tolist() == [True] * marks + [False]
    assert ((stream.respond(new) > stream.thresholds)[:, :marks] == shown).float().mean() > 0.95
    assert (stream.winning_patches(new)[:, :marks] == torch.arange(marks))[shown].float().mean() > 0.9
    assert head.fusion.weights_in(WITHOUT_PHOTOS)["facts"] > 1
    assert (44 + head(new)[0][:, 44:].argmax(dim=1) == labels[labels >= 44]).float().mean() > 0.7
