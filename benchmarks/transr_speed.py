"""TransR's training speed against stock pykeen's, at 120 dimensions and 1,024 triples a batch."""

import argparse
import gc
import logging
import os
import time
from pathlib import Path

import numpy as np
import torch
from pykeen.models import TransR
from pykeen.training import SLCWATrainingLoop
from pykeen.triples import CoreTriplesFactory, TriplesFactory

from fieldmark.kg import fit_transr
from fieldmark.kg.sources.triple_reader import read_triples
from fieldmark.kg.transr.link_prediction import link_prediction

DIM, BATCH = 120, 1024
STOCK_BATCHES = 15
ROUNDS = 3


def synthetic_graph(entities=15_000, relations=500, triples=200_000):
    """Random triples whose relations are as uneven in size as a real graph's."""
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(1, relations + 1)
    kinds = rng.choice(relations, triples, p=frequencies / frequencies.sum())
    heads, tails = rng.integers(entities, size=(2, triples))
    return CoreTriplesFactory.create(torch.tensor(np.stack([heads, kinds, tails], axis=1)), entities, relations)


def stock_speed(graph):
    """Time pykeen's own loop, with its default of one negative a triple, on a random part of the graph."""
    part = graph.clone_and_exchange_triples(
        graph.mapped_triples[torch.randperm(graph.num_triples)[: STOCK_BATCHES * BATCH]]
    )
    model = TransR(
        triples_factory=part, embedding_dim=DIM, relation_dim=DIM, scoring_fct_norm=2, power_norm=True, random_seed=0
    )
    loop = SLCWATrainingLoop(model=model, triples_factory=part, automatic_memory_optimization=False)
    gc.freeze()  # Spares pykeen the cost of its collection after each epoch.
    began = time.perf_counter()
    loop.train(part, num_epochs=1, batch_size=BATCH, use_tqdm=False, pin_memory=False)
    seconds = time.perf_counter() - began
    gc.unfreeze()
    return part.num_triples / seconds


def our_speed(graph, epochs=2):
    """Time the whole call, the making of the model included. Each triple meets up to 159 negatives."""
    began = time.perf_counter()
    fit_transr(graph, dim=DIM, epochs=epochs, seed=0, batch_size=BATCH)
    return epochs * graph.num_triples / (time.perf_counter() - began)


def labelled(path):
    return np.array([triple[:3] for triple in read_triples(path).triples])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("FIELDMARK_TEST_DATA")
    parser.add_argument(
        "--wn18", type=Path, default=data and Path(data) / "wn18", help="holds train, valid and test.tsv.gz"
    )
    wn18 = parser.parse_args().wn18
    logging.getLogger("fieldmark").setLevel(logging.ERROR)
    graphs = {"synthetic": synthetic_graph(), "large synthetic": synthetic_graph(200_000, 500, 400_000)}
    if wn18:
        graphs["WN18"] = TriplesFactory.from_labeled_triples(labelled(wn18 / "train.tsv.gz"))
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads; triples a second, median ratio of {ROUNDS}")
    for name, graph in graphs.items():
        pairs = [(stock_speed(graph), our_speed(graph)) for _ in range(ROUNDS)]
        stock, ours = sorted(pairs, key=lambda pair: pair[1] / pair[0])[ROUNDS // 2]
        size = f"{graph.num_entities:,} entities, {graph.num_relations} relations"
        print(f"{name} ({size}): stock pykeen {stock:,.0f}, fieldmark {ours:,.0f}, {ours / stock:.1f} times")
    if wn18:
        graph, began = graphs["WN18"], time.perf_counter()
        model = fit_transr(graph, dim=DIM, seed=0)
        seconds = time.perf_counter() - began
        valid, test = (graph.map_triples(labelled(wn18 / f"{split}.tsv.gz")) for split in ("valid", "test"))
        for split, held in (("valid", valid), ("test", test)):
            hits = link_prediction(model, held, torch.cat([graph.mapped_triples, valid, test]))["hits@10"]
            print(f"WN18 {split}, filtered Hits@10 by pykeen's evaluator: {hits} after {seconds:.0f} s of training")


if __name__ == "__main__":
    main()
