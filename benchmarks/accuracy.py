"""fieldmark's accuracy with many, few and no photos, without the image-text model. docs/accuracy.md has commands."""

import argparse
import json
import logging
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from bench import Bench, jittered, published_split

import fieldmark
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.names import Names
from fieldmark.data.classes.ranks import groupings
from fieldmark.data.classes.vector_files import write_vectors
from fieldmark.data.photos.datasets import read_dataset
from fieldmark.text.spaces import SPACES as TEXT_SPACES

TABLES = ("attributes", "categories")
ZERO_SHOT = ("zero_shot", "seen", "unseen", "harmonic", "ece")


def pick(figures, *keys):
    return {key: figures[key] for key in keys}


def by_band(figures, key):
    return {f"{key} at {band['training_photos']} photos": band[key] for band in figures["by_training_photos"]}


def unknown_others(bench):
    if not bench.other_photos:
        return {}
    # Beside the test photos, whose classes the model knows, `evaluate` counts these as outside.
    others = [replace(bench.test[0], path=path, label="other") for path in sorted(bench.other_photos.iterdir())]
    return {"others unknown": bench.evaluate(bench.table([], bench.test[:1] + others))["outside"]["unknown"]}


def every_photo(bench):
    held_out = bench.train().held_out.accuracy
    figures = bench.evaluate()
    streams = {f"stream {name}": top1 for name, top1 in figures["streams"].items()}
    ranks = {f"rank {name}": top1 for name, top1 in figures["ranks"].items()}
    own = pick(figures, "top1", "top5", "ece", "unknown") | {"held out": held_out} | streams | ranks
    return own | unknown_others(bench) | bench.baselines((), logistic=True)


def zero_shot(bench):
    report = bench.train(unseen=bench.unseen)
    figures = bench.evaluate()
    trust = {f"trust in {name}": space.trust for name, space in report.spaces.items()}
    own = pick(figures, *ZERO_SHOT, "unknown") | {"expected": report.zero_shot.accuracy} | trust
    halves = {f"halves {key}": value for key, value in pick(bench.in_halves(), "seen", "unseen", "harmonic").items()}
    return own | by_band(figures, "unknown") | unknown_others(bench) | bench.baselines(TABLES) | halves


def prototypes_alone(bench):
    """Leave out every learned stream, to show what they add."""
    settings = bench.settings | {"streams": ""}
    bench.train(settings=settings)
    top1 = pick(bench.evaluate(), "top1")
    bench.train(unseen=bench.unseen, settings=settings)
    return top1 | pick(bench.evaluate(), *ZERO_SHOT)


def families(bench):
    """Label the photos by family, so that some classes have hundreds. Cut a fifth to one photo, and a fifth to none."""
    known = Embeddings.load(bench.embeddings).arranged({name: name for name in bench.classes})
    family = groupings(known)["family"]
    names, traits = sorted(set(family.values())), known.spaces["attributes"].vectors
    means = np.stack([traits[[family[each] == name for each in bench.classes]].mean(axis=0) for name in names])
    write_vectors(bench.work / "families.npz", "class", names, {"traits": means})
    training, test = ([replace(s, label=family[s.label]) for s in part] for part in (bench.training, bench.test))
    sizes = Counter(sample.label for sample in training)
    cut = bench.rng.permutation([name for name in names if sizes[name] < 500])[: 2 * len(names) // 5].tolist()
    embeddings, runs = bench.build("families", class_vectors={"traits": bench.work / "families.npz"}), []
    for turn in (0, 1):  # The two fifths change places, so that their figures are of the same classes.
        kept = bench.at_most(training, {name: (number + turn) % 2 for number, name in enumerate(cut)})
        data = bench.table(kept, bench.at_most(test, dict.fromkeys(names, 28)))
        bench.train(data, embeddings=embeddings)
        figures = bench.evaluate(data)
        runs.append(pick(figures, "top1", "ece") | by_band(figures, "mean_per_class") | by_band(figures, "confidence"))
    return {key: (runs[0][key] + runs[1][key]) / 2 for key in runs[0]} | {"most photos": max(sizes.values())}


def in_each_precision(bench, key, data=None, **options):
    """Train in bf16, or in what --set precision names, and in int8. Evaluate the int8 model in every way."""
    figures, other = {}, bench.settings.get("precision", "bf16")
    for trained, ways in (("int8", ("int8", other)), (other, (other,))):
        bench.train(data, settings=bench.settings | {"precision": trained}, **options)
        for asked in ways:
            found = bench.evaluate(data, settings={"precision": asked})
            figures[f"{key}, trained in {trained}, asked in {asked}"] = found[key]
    return figures


def precisions(bench):
    return in_each_precision(bench, "top1") | in_each_precision(bench, "zero_shot", unseen=bench.unseen)


def precisions_in_folds(bench):
    """Withhold every fourth class, and ask about its training photos. Seeds 0 to 3 cover every class."""
    withheld = set(bench.classes[bench.seed % 4 :: 4])
    parts = ([s for s in bench.training if (s.label in withheld) == is_asked] for is_asked in (False, True))
    return in_each_precision(bench, "zero_shot", bench.table(*parts))


def corpus(bench):
    """Set the Word2Vec space after pre-training beside the `word2vec` row."""
    embeddings = bench.build("corpus", articles=bench.articles, corpus=bench.corpus)
    bench.train(unseen=bench.unseen, embeddings=embeddings, spaces=["word2vec"])
    return pick(bench.evaluate(), *ZERO_SHOT)


def spaces_alone(bench, spaces, baseline):
    bench.train(unseen=bench.unseen, spaces=spaces)
    return pick(bench.evaluate(), *ZERO_SHOT) | bench.baselines([baseline])


def shuffled_space(bench):
    known = Embeddings.load(bench.embeddings)
    shuffled = {"shuffled": bench.rng.permutation(known.spaces["transr"].vectors)}
    write_vectors(bench.work / "shuffled.npz", "class", known.classes, shuffled)
    own = {"shuffled": bench.work / "shuffled.npz"}
    embeddings = bench.build("shuffled", attributes=bench.attributes, articles=bench.articles, class_vectors=own)
    trust = bench.train(unseen=bench.unseen, embeddings=embeddings).spaces["shuffled"].trust
    return pick(bench.evaluate(), *ZERO_SHOT) | {"trust in it": trust}


def shots(bench, count):
    bench.train(shots=count)
    return pick(bench.evaluate(), "top1", "ece", "unknown") | bench.baselines(TABLES, logistic=True)


def calibration(bench):
    """One and two photos a class, with the knowledge and without."""
    figures = {}
    for count in (1, 2):
        for name, embeddings in (("with knowledge", bench.embeddings), ("without", None)):
            bench.train(shots=count, embeddings=embeddings)
            found = bench.evaluate()
            confidence = max(found["by_training_photos"], key=lambda band: band["images"])["confidence"]
            figures |= {
                f"{count} {name}: {key}": v
                for key, v in (pick(found, "top1", "ece", "unknown") | {"confidence": confidence}).items()
            }
    return figures


def estimates(bench):
    """Set what `train` prints beside what `evaluate` finds, and give their distance in the printed standard errors."""
    pairs = {"every class has photos": (bench.train().held_out, bench.evaluate()["top1"])}
    report, found = bench.train(unseen=bench.unseen), bench.evaluate()
    pairs |= {
        "classes with photos": (report.held_out, found["seen"]),
        "classes without": (report.unseen, found["unseen"]),
    }
    return {
        f"{name}: {key}": value
        for name, (printed, test) in pairs.items()
        for key, value in {
            "printed": printed.accuracy,
            "standard error": printed.standard_error,
            "test": test,
            "distance": abs(printed.accuracy - test) / printed.standard_error,
        }.items()
    }


def catalogue(bench):
    """Train without the unseen classes, and add each from its catalogue picture."""
    bench.train(unseen=bench.unseen, embeddings=None)
    pictures = [s for s in read_dataset(bench.catalogue, Names()).samples if s.label in bench.unseen]
    options = {"photos": bench.table(pictures, []), "settings": {"unmatched": "keep"}}
    grown = fieldmark.add_classes(bench.model, out=bench.work / "grown", **options).out
    found = fieldmark.evaluate(grown, bench.data)
    return pick(found, "top1", "ece") | by_band(found, "mean_per_class") | by_band(found, "confidence")


def first_photo(bench):
    bench.train(bench.table(bench.at_most(bench.training, dict.fromkeys(bench.unseen, 1)), []))
    figures = bench.evaluate()
    return (
        pick(figures, "ece")
        | by_band(figures, "mean_per_class")
        | by_band(figures, "confidence")
        | by_band(figures, "unknown")
    )


def withheld_then_added(bench):
    bench.train(unseen=bench.unseen, embeddings=bench.build("seen", **bench.knowledge_without(bench.unseen)))
    outside = pick(bench.evaluate()["outside"], "auroc", "auroc_of_top_probability", "unknown")
    outside["logistic auroc"] = bench.baselines((), logistic=True)["logistic auroc"]
    began, grown = time.perf_counter(), bench.work / "grown"
    fieldmark.add_classes(bench.model, attributes=bench.attributes, articles=bench.articles, out=grown)
    seconds = time.perf_counter() - began
    added = pick(fieldmark.evaluate(grown, bench.data), *ZERO_SHOT) | {"seconds": seconds}
    return {f"withheld {k}": v for k, v in outside.items()} | {f"added {k}": v for k, v in added.items()}


def other_split(bench):
    bench.train(unseen=bench.rng.choice(bench.classes, len(bench.unseen), replace=False).tolist())
    return pick(bench.evaluate(), *ZERO_SHOT) | bench.baselines(TABLES)


def long_tail(bench):
    """Train on 30 photos of the commonest class down to 1 of the rarest."""
    counts = np.geomspace(30, 1, len(bench.classes)).round().astype(int)
    caps = dict(zip(bench.rng.permutation(bench.classes).tolist(), counts.tolist(), strict=True))
    bench.train(bench.table(bench.at_most(bench.training, caps), []))
    figures = {}
    for name, test in (("even", bench.test), ("long-tailed", bench.at_most(bench.test, caps))):
        for prior in ("uniform", "train"):
            found = bench.evaluate(bench.table([], test), prior=prior)
            figures |= {f"{name} test, {prior} prior, {key}": found[key] for key in ("top1", "mean_per_class", "ece")}
            figures[f"{name} test, {prior} prior, 1 photo"] = found["by_training_photos"][0]["mean_per_class"]
    return figures


def published_sizes(bench):
    data = published_split(bench)
    bench.train(data)
    return pick(bench.evaluate(data), *ZERO_SHOT) | bench.baselines(TABLES, data)


def bursts(bench):
    """Train on ten photos each of twenty classes, and then on five jittered copies of each of those."""
    caps = dict.fromkeys(bench.classes, 0) | dict.fromkeys(bench.classes[:20], 10)
    originals = bench.at_most(bench.training, caps)
    copies = [
        replace(s, path=jittered(s.path, bench.work / f"{n}.jpg", bench.rng)) for n, s in enumerate(originals * 5)
    ]
    knowledge = {"attributes": bench.attributes, "articles": bench.articles}
    embeddings = bench.build("twenty", classes=bench.table(originals, []), **knowledge)
    figures = {}
    for name, photos, rule in (
        ("once", originals, "similarity"),
        ("five", copies, "similarity"),
        ("unmerged", copies, "groups"),
    ):
        report = bench.train(bench.table(photos, []), embeddings=embeddings, settings=bench.settings | {"bursts": rule})
        found = {
            "count": sum(report.photo_counts.values()),
            "held out": report.held_out.accuracy,
            "expected": report.zero_shot.accuracy,
        }
        figures |= {
            f"{name} {key}": value for key, value in (found | pick(bench.evaluate(), "top1", "ece", "unknown")).items()
        }
    return figures


ROWS = {
    "every-photo": every_photo,
    "zero-shot": zero_shot,
    "prototypes-alone": prototypes_alone,
    "transr": partial(spaces_alone, spaces=["transr"], baseline="transr"),
    "articles": partial(spaces_alone, spaces=TEXT_SPACES, baseline="tfidf"),
    "word2vec": partial(spaces_alone, spaces=["word2vec"], baseline="word2vec"),
    **{f"shots-{count}": partial(shots, count=count) for count in (1, 2, 5)},
    "add-classes": withheld_then_added,
    "shuffled": shuffled_space,
    "first-photo": first_photo,
    "other-split": other_split,
    "long-tail": long_tail,
    "published-sizes": published_sizes,
    "bursts": bursts,
    "families": families,
    "precisions": precisions,
    "precisions-in-folds": precisions_in_folds,
    "calibration": calibration,
    "estimates": estimates,
    "corpus": corpus,
    "catalogue": catalogue,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--attributes", type=Path, action="append")
    parser.add_argument("--embeddings", type=Path, help="in place of --attributes and --articles, for most rows")
    parser.add_argument("--articles", type=Path)
    parser.add_argument("--unseen", type=Path, required=True)
    parser.add_argument("--other-photos", type=Path, help="a folder of photos that show none of the classes")
    parser.add_argument(
        "--rows", nargs="+", choices=ROWS, default=[row for row in ROWS if row not in ("corpus", "catalogue")]
    )
    parser.add_argument("--corpus", type=Path, help="general text, for the `corpus` row")
    parser.add_argument("--catalogue", type=Path, help="class folders of catalogue pictures, for the `catalogue` row")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    logging.getLogger("fieldmark").setLevel(logging.ERROR)
    settings = {"language_model": "off"} | dict(setting.split("=", 1) for setting in given.set)
    for row in given.rows:
        runs = defaultdict(list)
        for seed in given.seeds:
            with tempfile.TemporaryDirectory() as work:
                sources = given.data, given.attributes, given.articles, given.unseen, given.other_photos, given.corpus
                sources += given.catalogue, given.embeddings
                for name, value in ROWS[row](Bench(*sources, settings, seed, Path(work))).items():
                    runs[name].append(round(value, 2))
        print(row)
        for name, values in runs.items():
            print(f"  {name:<50} {np.mean(values):7.2f}   {json.dumps(values)}", flush=True)


if __name__ == "__main__":
    main()
