import gzip
import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import TransR
from pykeen.triples import CoreTriplesFactory, TriplesFactory

from fieldmark import InputError
from fieldmark.kg import fit_transr
from fieldmark.kg.transr.batches import PADDING, relation_blocks
from fieldmark.kg.transr.gradients import gradients
from fieldmark.kg.transr.model import clamp_length


def factory(triples):
    return CoreTriplesFactory.create(torch.tensor(triples))


# Twenty cells, each in one of four rows and one of five columns.
GRID = factory([triple for cell in range(20) for triple in ((cell, 0, 20 + cell // 5), (cell, 1, 24 + cell % 5))])


def test_hand_worked_score():
    model = fit_transr(factory([(0, 0, 1)]), dim=2, epochs=0, seed=0)
    entities, translations, matrices = (table.detach() for table in model.tables())
    entities.copy_(torch.tensor([[0.5, 0.0], [0.0, 1.0]]))
    translations.copy_(torch.tensor([[0.1, 0.2]]))
    matrices.copy_(torch.tensor([[[0.0, 1.0], [2.0, 0.0]]]))
    # h M = (0, 0.5); t M = (2, 0), clamped to (1, 0); so h M + r − t M = (−0.9, 0.7).
    assert model.score_hrt(torch.tensor([[0, 0, 1]])).item() == pytest.approx(-1.3)
    assert model.score_t(torch.tensor([[0, 0]]))[0].tolist() == pytest.approx([-0.05, -1.3], abs=1e-6)


def test_scores_equal_stock_pykeen_on_the_same_weights():
    ours = fit_transr(GRID, dim=8, epochs=20, seed=0)
    stock = TransR(
        triples_factory=GRID, embedding_dim=8, relation_dim=8, scoring_fct_norm=2, power_norm=True, random_seed=1
    )
    stock.load_state_dict(ours.state_dict())
    triples = GRID.mapped_triples
    assert isinstance(ours, TransR)
    torch.testing.assert_close(ours.score_hrt(triples), stock.score_hrt(triples))
    torch.testing.assert_close(ours.score_t(triples[:, :2]), stock.score_t(triples[:, :2]))
    torch.testing.assert_close(ours.score_h(triples[:, 1:]), stock.score_h(triples[:, 1:]))


def test_matrices_start_as_the_identity():
    matrices = fit_transr(GRID, dim=4, epochs=1, seed=0, learning_rate=0).tables()[2]
    assert torch.equal(matrices, torch.eye(4).expand(2, 4, 4))


def test_learns_a_toy_graph():
    triples = GRID.mapped_triples
    model = fit_transr(GRID, dim=16, epochs=50, seed=0)
    assert torch.equal(model.score_t(triples[:, :2]).argmax(dim=1), triples[:, 2])


def test_weights_decide_between_tails():
    triples = factory([(0, 0, 2), (0, 0, 3), (1, 0, 2), (1, 0, 3)])
    model = fit_transr(triples, dim=8, epochs=100, seed=0, weights=[0.9, 0.1, 0.1, 0.9])
    assert model.score_t(torch.tensor([[0, 0], [1, 0]]))[:, 2:].argmax(dim=1).tolist() == [0, 1]
    with pytest.raises(InputError, match="one per triple"):
        fit_transr(triples, weights=[1, 2])


def test_the_seed_decides_the_weights():
    first, again, other = (fit_transr(GRID, dim=8, epochs=3, seed=seed).tables()[0] for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@given(st.lists(st.integers(0, 6), min_size=1, max_size=200), st.integers(1, 16))
def test_blocks_hold_each_triple_once_and_one_relation_each(relations, block_size):
    relations = np.array(relations)
    batches = list(relation_blocks(relations, batch_size=32, block_size=block_size, rng=np.random.default_rng(0)))
    rows = [row[row != PADDING] for batch in batches for row in batch]
    assert sorted(np.concatenate(rows)) == list(range(len(relations)))
    assert all(len(set(relations[row])) == 1 for row in rows)
    assert all(batch.size <= 32 for batch in batches)


def test_predicts_wn18_links_by_pykeens_evaluator(real_data):
    def read(name):
        return np.array(
            [line.split() for line in gzip.decompress((real_data / "wn18" / name).read_bytes()).decode().splitlines()]
        )

    train = TriplesFactory.from_labeled_triples(read("train.tsv.gz"))
    valid = train.map_triples(read("valid.tsv.gz")[:500])
    model = fit_transr(train, dim=50, epochs=10, seed=0)
    result = RankBasedEvaluator().evaluate(
        model, valid, additional_filter_triples=[train.mapped_triples], batch_size=250, use_tqdm=False
    )
    assert result.get_metric("hits@10") > 0.8


@pytest.mark.parametrize("seed", range(5))
def test_the_written_gradient_is_that_of_the_loss(seed):
    """Some projections are clamped and some are not, and entities repeat within a block."""
    generator = torch.Generator().manual_seed(seed)
    numbers, weights = torch.randint(5, (2, 3 + 2 + 3), generator=generator), torch.rand(2, 3, generator=generator)
    leaves = [0.5 * torch.randn(shape, generator=generator) for shape in ((2, 8, 4), (2, 4), (2, 4, 4))]
    found = gradients(numbers, *leaves, weights, 3.0)
    vectors, translations, matrices = (leaf.requires_grad_() for leaf in leaves)
    projected, loss = clamp_length(vectors @ matrices), 0
    for block, triple in itertools.product(range(2), range(3)):
        head, tail = triple, 5 + triple
        for own, rivals in ((head, range(5)), (tail, range(3, 8))):
            ends = [own, *(rival for rival in rivals if numbers[block, rival] != numbers[block, own])]
            heads, tails = (projected[block, ends if end == own else [end]] for end in (head, tail))
            scores = -3.0 * (heads + translations[block] - tails).square().sum(dim=1)
            loss -= weights[block, triple] * scores.log_softmax(dim=0)[0]
    torch.testing.assert_close(found, torch.autograd.grad(loss, leaves), atol=1e-4, rtol=1e-4)
