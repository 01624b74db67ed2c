"""What `ask`, `answer` and pooling do for accuracy. docs/observer.md gives the commands.

The observer is simulated from the knowledge itself. No real observer's answers were used.
"""

import argparse
import logging
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from bench import Bench, write_photo_table

import fieldmark
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.names import Names
from fieldmark.data.classes.ranks import groupings
from fieldmark.pipelines.observer.pooling import pooled
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.vision.encoder.outputs import Scores

QUESTIONS, WRONG = 3, 0.1
ROWS = ["every-photo", "one-photo", "absent", "no-photos"]


class Trial(NamedTuple):
    classifier: fieldmark.Classifier
    labels: list[str]
    scores: list[Scores]


def hold_out(bench):
    """Test on a third of the training photos, and withhold other classes, so that the test split stays unseen."""
    counts = Counter(sample.label for sample in bench.training)
    bench.test = bench.at_most(bench.training, {name: count // 3 for name, count in counts.items()})
    bench.training = sorted(set(bench.training) - set(bench.test), key=lambda sample: sample.path)
    bench.unseen = bench.rng.permutation(sorted(set(counts) - set(bench.unseen))).tolist()[: len(bench.unseen)]


def knowledge(bench, classes):
    known = Embeddings.load(bench.embeddings)
    matches = Names.read(None, known.record).match(classes, known.classes)
    return known.arranged({name: matches.get(name) for name in classes})


def trained(bench, row):
    """Train a row's model and score the test photos, unless the working folder has them from an earlier run."""
    bench.model, saved = bench.work / row, bench.work / f"{row}.npz"
    if not saved.exists():
        training = [s for s in bench.training if row != "absent" or s.label not in bench.unseen]
        options = {"one-photo": {"shots": 1}, "no-photos": {"unseen": bench.unseen}}.get(row, {})
        if row == "absent":
            options["embeddings"] = bench.work / "without.safetensors"
            options["embeddings"].write_bytes(knowledge(bench, sorted({s.label for s in training})).to_bytes())
        bench.train(write_photo_table(bench.work / "photos.csv", training, []), **options)
        model = fieldmark.load(bench.model).model
        photos = LabelledPhotos.read(bench.test).without(model.fitted_photos)
        with photos.features(model.runtime) as (store, rows):
            batches = [model.score(each)[0] for each in store.batches(torch.tensor(rows), model.encoder.device)]
        np.savez(saved, [photos.samples[r].label for r in rows], *map(np.concatenate, zip(*batches, strict=True)))
    with np.load(saved) as arrays:
        labels, *scores = arrays.values()
    return Trial(fieldmark.load(bench.model), labels.tolist(), list(map(Scores, *scores)))


def simulated(classifier, question, label, rng):
    """Draw a value by the true class's strengths, and tap it if it is offered. A tenth of the taps are wrong."""
    trait = classifier.guide.trait(question["fact"])
    row = classifier.classes.index(label)
    strengths = np.nan_to_num([trait.agreement(choice)[row] for choice in trait.choices])
    if not strengths.sum():
        return "?"
    seen = trait.choices[rng.choice(len(strengths), p=strengths / strengths.sum())]
    if rng.random() < WRONG:
        return str(rng.choice([value for value in question["values"] if value != seen]))
    return seen if seen in question["values"] else "?"


def asking(trial, seeds=range(20)):
    classifier, plain = trial.classifier, trial.classifier.options(top=1)
    first = [plain.answer("", scores) for scores in trial.scores]
    errors, taps = [], []
    for rng in map(np.random.default_rng, seeds):
        errors.append(0)
        for label, scores, answer in zip(trial.labels, trial.scores, first, strict=True):
            given = {}
            while answer["ask"] and len(given) < QUESTIONS:
                given[answer["ask"][0]["fact"]] = simulated(classifier, answer["ask"][0], label, rng)
                answer = classifier.options(top=1, given=given).answer("", scores)
            errors[-1] += leader(answer) != label
            taps += [len(given)] * bool(given)
    before = sum(leader(answer) != label for answer, label in zip(first, trial.labels, strict=True))
    if not taps:
        return print(f"  top-1 {100 - 100 * before / len(first):.1f}, and there is nothing to ask")
    removed = 100 - 100 * np.array(errors) / before
    print(
        f"  top-1 {100 - 100 * before / len(first):.1f}, and {100 - 100 * np.mean(errors) / len(first):.1f} with "
        f"simulated answers, which remove {removed.mean():.1f}% of the errors ({removed.min():.1f} to "
        f"{removed.max():.1f}); {percent([bool(a['ask']) for a in first])} of photos get {np.mean(taps):.1f} questions"
    )


def answering(trial, ranks, classes):
    """Count the answers for photos of these classes, by their rank and by whether they are true."""
    options, counts = trial.classifier.options(top=1), Counter()
    for label, scores in zip(trial.labels, trial.scores, strict=True):
        if label in classes:
            answer = options.answer("", scores)
            if not (said := answer["answer"]):
                counts["unknown" if answer["unknown"] else "no answer", None] += 1
            else:
                truth = label if said["rank"] == "class" else ranks[said["rank"]].get(label)
                counts[said["rank"], said["name"] == truth] += 1
    share = {key: 100 * count / counts.total() for key, count in counts.items()}
    right, wrong = (sum(part for key, part in share.items() if key[1] is is_right) for is_right in (True, False))
    print(
        f"  answer: right for {100 * right / max(right + wrong, 1e-9):.1f}% of those given; "
        f"a class for {share.get(('class', True), 0) + share.get(('class', False), 0):.1f}% of photos; "
        f"true or unknown for {right + share.get(('unknown', None), 0):.1f}%"
    )
    words = {True: " right", False: " wrong", None: ""}
    print("    " + ", ".join(sorted(f"{rank}{words[is_right]} {part:.1f}" for (rank, is_right), part in share.items())))


def pooling(trial, size=3):
    """Pool separate photos of a class. The frames of a real burst are more alike, and gain less."""
    by_class, options = defaultdict(list), trial.classifier.options(top=1)
    for label, scores in zip(trial.labels, trial.scores, strict=True):
        by_class[label].append(scores)
    right = [
        leader(options.answer("", pooled(own[start : start + size]))) == label
        for label, own in by_class.items()
        for start in range(0, len(own) - size + 1, size)
    ]
    print(f"  top-1 of simulated groups of {size}: {percent(right)}")


def leader(answer):
    return answer["predictions"][0]["class"]


def percent(flags):
    return f"{100 * np.mean(flags):.1f}%"


def measure(bench, row):
    print(row, flush=True)
    trial, ranks = trained(bench, row), groupings(knowledge(bench, bench.classes))
    if row in ("absent", "no-photos"):
        return answering(trial, ranks, set(bench.unseen))
    asking(trial)
    answering(trial, ranks, set(bench.classes))
    pooling(trial)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--embeddings", type=Path, required=True)
    parser.add_argument("--unseen", type=Path, required=True, help="the classes to withhold")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--held-out", action="store_true", help="use only the training photos, to choose settings")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the models and scores for another run")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    logging.getLogger("fieldmark").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        work = (given.keep or Path(scratch)) / f"{'held-out' if given.held_out else 'test'}-{given.seed}"
        work.mkdir(parents=True, exist_ok=True)
        sources = given.data, [], None, given.unseen, None, None, None, given.embeddings
        bench = Bench(*sources, {"language_model": "off"}, given.seed, work)
        if given.held_out:
            hold_out(bench)
        for row in given.rows:
            measure(bench, row)


if __name__ == "__main__":
    main()
