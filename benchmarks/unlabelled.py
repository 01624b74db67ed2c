"""What unlabelled photos and well-chosen labels add. docs/accuracy.md gives the commands."""

import argparse
import logging
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from bench import Bench, jittered, show
from small_models import draw_frames

import fieldmark
from fieldmark.data.classes.vector_files import csv_line
from fieldmark.data.photos.decoding import find_photos
from fieldmark.data.photos.samples import read_samples

PICKS, ROUNDS, AT_RANDOM = 50, 4, 500


def listed(bench, paths):
    """Write a pool, which gives nothing but paths."""
    (bench.work / "pool.csv").write_text("".join(map(csv_line, [["path"], *([p.absolute()] for p in paths)])), "utf-8")
    return bench.work / "pool.csv"


def split(bench, further, shots, classes):
    """Give some labelled photos of each class, and all the other training photos."""
    labelled = bench.at_most([s for s in bench.training if s.label in classes], dict.fromkeys(classes, shots))
    return labelled, sorted({*bench.training, *further} - set(labelled), key=lambda sample: sample.path)


def with_and_without(bench, labelled, pool, name="", **options):
    for method, unlabelled in (("labels alone", None), ("with the pool", listed(bench, pool))):
        report = bench.train(bench.table(labelled, []), unlabelled=unlabelled, **options)
        show(name + method, bench.evaluate())
    print(f"    learned from {sum(report.pool.learned.values())} of {report.pool.photos}", flush=True)


def few_photos(bench, further, shots):
    labelled, others = split(bench, further, shots, bench.classes)
    with_and_without(bench, labelled, [sample.path for sample in others])


def zero_shot(bench, further):
    labelled, others = split(bench, further, len(bench.training), set(bench.classes) - set(bench.unseen))
    with_and_without(bench, labelled, [sample.path for sample in others])


def messy(bench, further, shots):
    """A long tail that lacks a tenth of the classes and has bursts. A third of the pool is of other things.

    Half of those are the withheld classes, which the model lacks. The rest are `--other-photos` and empty frames.
    """
    classes = [name for name in bench.classes if name not in bench.unseen]
    labelled, others = split(bench, further, shots, classes)
    sizes = np.geomspace(len(others) / len(bench.classes), 1, len(classes) * 9 // 10).round().astype(int)
    caps = dict.fromkeys(bench.classes, 0) | dict(zip(bench.rng.permutation(classes).tolist(), sizes, strict=False))
    own = [sample.path for sample in bench.at_most(others, caps)]
    own += [jittered(path, bench.work / f"burst-{n}.jpg", bench.rng) for n, path in enumerate(own[:10] * 4)]
    (frames := bench.work / "frames").mkdir()
    things = [*draw_frames(frames, bench.rng)[: len(own) // 20], *find_photos(bench.other_photos)][: len(own) // 4]
    strangers = bench.rng.permutation([sample.path for sample in others if sample.label in bench.unseen]).tolist()
    (bench.work / "classes.txt").write_text("\n".join(classes), "utf-8")
    pool = [*own, *things, *strangers[: len(own) // 2 - len(things)]]
    with_and_without(bench, labelled, pool, classes=bench.work / "classes.txt")


def names(bench, further):
    (bench.work / "names.txt").write_text("\n".join(bench.classes), "utf-8")
    pool = listed(bench, [sample.path for sample in [*bench.training, *further]])
    for method, unlabelled, keep in (
        ("names", None, True),
        ("and the pool", pool, True),
        ("small encoder", pool, False),
    ):
        options = {"classes": bench.work / "names.txt", "settings": {"keep_language_model": keep}, "seed": bench.seed}
        fieldmark.train(unlabelled=unlabelled, out=bench.model, **options)
        show(method, bench.evaluate())


def picking(bench, further):
    """Start from one photo a class. The key plays the person who labels."""
    first, others = split(bench, further, 1, bench.classes)
    key, labelled = {str(sample.path.absolute()): sample for sample in others}, list(first)
    pool = [sample.path for sample in others]
    for _ in range(ROUNDS):
        bench.train(bench.table(labelled, []), unlabelled=listed(bench, pool))
        labelled += [key[answer["image"]] for answer in fieldmark.pick(bench.model, listed(bench, pool), count=PICKS)]
    with_and_without(bench, labelled, pool, f"{PICKS * ROUNDS} picked, ")
    drawn = [others[index] for index in bench.rng.permutation(len(others))]
    for count in (PICKS * ROUNDS, AT_RANDOM):
        with_and_without(bench, first + drawn[:count], pool, f"{count} at random, ")


ROWS = {
    **{f"shots-{shots}": partial(few_photos, shots=shots) for shots in (1, 2)},
    "zero-shot": zero_shot,
    **{f"messy-{shots}": partial(messy, shots=shots) for shots in (1, 2, 5)},
    "names": names,
    "picking": picking,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--embeddings", type=Path)
    parser.add_argument("--unseen", type=Path, required=True)
    parser.add_argument("--other-photos", type=Path, required=True, help="photos that show none of the classes")
    parser.add_argument("--further", type=Path, help="a table of more training photos and their labels, for the pool")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    logging.getLogger("fieldmark").setLevel(logging.ERROR)
    settings = {"language_model": "off"} | dict(setting.split("=", 1) for setting in given.set)
    further = [replace(sample, split="train") for sample in read_samples(given.further)[0]] if given.further else []
    for row in given.rows:
        for seed in given.seeds:
            print(f"{row}, seed {seed}")
            with tempfile.TemporaryDirectory() as work:
                sources = given.data, [], None, given.unseen, given.other_photos, None, None, given.embeddings
                ROWS[row](Bench(*sources, settings, seed, Path(work)), further)


if __name__ == "__main__":
    main()
