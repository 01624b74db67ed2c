"""How well a TransR model ranks triples that it was not trained on."""

import logging
from typing import Any

import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import Model
from torch import Tensor

_SHARE, _MOST, _FEWEST = 0.02, 1000, 10
_SCORES_AT_ONCE = 20_000_000


def hold_out(triples: Tensor, eligible: Tensor, seed: int) -> Tensor:
    """Mask a few of the eligible (N, 3) triples, leaving every entity and relation a triple to learn from."""
    entities, relations = triples[:, ::2].flatten().bincount().tolist(), triples[:, 1].bincount().tolist()
    order = eligible.nonzero()[:, 0]
    order = order[torch.randperm(len(order), generator=torch.Generator().manual_seed(seed))][: 20 * _MOST]
    held: list[int] = []
    wanted = min(_MOST, _SHARE * int(eligible.sum()))
    for index, (head, relation, tail) in zip(order.tolist(), triples[order].tolist(), strict=True):
        if len(held) < wanted and min(entities[head], entities[tail], relations[relation]) > 1 + (head == tail):
            held.append(index)
            entities[head], entities[tail] = entities[head] - 1, entities[tail] - 1
            relations[relation] -= 1
    return torch.zeros_like(eligible).index_fill(0, torch.tensor(held).long(), len(held) >= _FEWEST)


def link_prediction(model: Model, held: Tensor, known: Tensor) -> dict[str, Any]:
    """Rank each held triple's head and tail among all entities, less the other true ones. Hits are in percent."""
    logging.getLogger("torch_max_mem").setLevel(logging.ERROR)  # It warns of a search for a batch size that is given.
    ranks = RankBasedEvaluator().evaluate(
        model,
        held[held[:, 1].argsort()],  # The entities are projected once for each relation in a batch.
        batch_size=max(1, _SCORES_AT_ONCE // model.num_entities),
        additional_filter_triples=[known],
        use_tqdm=False,
    )
    hits = {f"hits@{k}": round(100 * ranks.get_metric(f"hits@{k}"), 1) for k in (1, 10)}
    return {"triples": len(held), "entities": model.num_entities, **hits, "mrr": round(ranks.get_metric("mrr"), 3)}
