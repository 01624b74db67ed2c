"""fieldmark's default recipe against timm_script.py, command by command. docs/speed.md has the results."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import httpx
import numpy as np
import timm
from measuring import FIELDMARK, cost, hardware
from PIL import Image

import fieldmark
from fieldmark.data.classes.names import Names
from fieldmark.data.demo.synthetic_guide import write_guide
from fieldmark.data.photos.datasets import read_dataset
from fieldmark.pipelines.training.class_texts import readable
from fieldmark.vision.image_text.towers import DEFAULT_MODEL, Towers
from fieldmark.vision.recipe import read_recipe

SCRIPT = (sys.executable, Path(__file__).parent / "timm_script.py")
OPEN_CLIP_SCRIPT = (sys.executable, Path(__file__).parent / "open_clip_script.py")
ROWS = ("train", "query", "phone", "one", "serve", "help", "names")
CLIENTS = 8


def compare(work, theirs, ours, photos=0):
    rates = f" ({photos / theirs.seconds:.1f} and {photos / ours.seconds:.1f} photos a second)" if photos else ""
    print(f"{work}: script {theirs}; fieldmark {ours}; {theirs.seconds / ours.seconds:.2f} times{rates}", flush=True)


def in_turn(both, rounds):
    """Time the two sides in turn, and give the round whose ratio is the median."""
    pairs = sorted((both() for _ in range(rounds)), key=lambda pair: pair[0].seconds / pair[1].seconds)
    print("Ratios:", *(f"{theirs.seconds / ours.seconds:.2f}" for theirs, ours in pairs))
    return pairs[rounds // 2]


def linked(sources, folder, count):
    folder.mkdir()
    for number, source in enumerate(islice(cycle(sources), count)):
        (folder / f"{number}{source.suffix}").symlink_to(source.absolute())
    return folder


def phone_photos(sources, folder):
    """Enlarge photos to 12 megapixels, with enough grain to make them about a phone's 3 MB."""
    folder.mkdir()
    grain = np.random.default_rng(0).normal(0, 5, (3000, 4000, 1)).astype(np.int16)
    for number, source in enumerate(sources):
        large = np.asarray(Image.open(source).convert("RGB").resize((4000, 3000))) + grain
        Image.fromarray(large.clip(0, 255).astype(np.uint8)).save(folder / f"{number}.jpg", quality=90)
    paths = sorted(folder.iterdir())
    print(f"Phone photos take {np.mean([path.stat().st_size for path in paths]) / 1e6:.1f} MB each.")
    return paths


def served_rate(model, photos):
    command = [*FIELDMARK, "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+/", line)))
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client, ThreadPoolExecutor(CLIENTS) as pool:

                def ask(path):
                    return client.post("api/query", files={"photo": path.read_bytes()}).raise_for_status()

                ask(photos[0])
                began = time.perf_counter()
                return len(list(pool.map(ask, photos))) / (time.perf_counter() - began)
        finally:
            server.terminate()


def once_loaded(model, folder):
    some, classifier = sorted(folder.iterdir())[:400], fieldmark.load(model)
    began = time.perf_counter()
    direct, served = len(classifier.query(some)) / (time.perf_counter() - began), served_rate(model, some)
    print(f"Photos a second, once loaded: Python {direct:.1f}; serve {served:.1f}; {served / direct:.0%}", flush=True)


def with_image_text(given, data, classes, folder, work):
    """Time a model of names alone, and one that has the photos too. The script has only names."""
    names, photos = work / "names.txt", sorted(folder.iterdir())
    names.write_text("\n".join(map(readable, classes)), encoding="utf-8")
    pictured = [data, *(["--embeddings", given.embeddings] if given.embeddings else [])]
    pictured += ["--unseen", given.unseen] if given.unseen else []
    models = {"Names alone": ["--classes", names], "Names and photos": pictured}
    for kind, options in models.items():
        cost(*FIELDMARK, "train", *options, "--out", work / kind, "--set", f"language_model={DEFAULT_MODEL}")
    script = *OPEN_CLIP_SCRIPT, Towers.find("auto").folder, names
    for asked, count in ((folder, len(photos)), (photos[0], 1)):
        theirs = cost(*script, asked, rounds=given.rounds)
        for kind in models:
            ours = cost(*FIELDMARK, "query", work / kind, asked, rounds=given.rounds)
            compare(f"{kind}: query {count:,}", theirs, ours, count)


def run(given, work):
    data = given.data or write_guide(work / "guide", seed=0).photos
    dataset, model, head = read_dataset(data, Names()), work / "model", work / "head.npz"
    training, tests = dataset.for_training(), [sample.path for sample in dataset.for_evaluation()[1]]
    tests = [tests[n] for n in np.random.default_rng(0).permutation(len(tests))]  # So that any part has all classes.
    print(f"{hardware()}\n{len(training):,} {'' if given.data else 'synthetic '}training photos", flush=True)
    offline = {"HF_HUB_OFFLINE": "1"}  # Neither side waits for the hub, once the backbone is here.
    timm.create_model(read_recipe().encoder.backbone, pretrained=True)

    knowledge = ["--embeddings", given.embeddings] if given.embeddings else []
    train = [*FIELDMARK, "train", data, *knowledge, "--out", model, "--set", "language_model=off"]
    (work / "list.tsv").write_text("".join(f"{sample.path}\t{sample.label}\n" for sample in training))
    cache = {"FIELDMARK_CACHE": str(work / "cache"), **offline}

    def first_trains():
        shutil.rmtree(work / "cache", ignore_errors=True)
        return cost(*SCRIPT, "train", work / "list.tsv", head, **offline), cost(*train, **cache)

    if "train" in given.rows:
        compare("First train", *in_turn(first_trains, given.rounds))
        print(f"Train again: {cost(*train, **cache, rounds=given.rounds)}", flush=True)
    else:  # The script's speed does not depend on what it has learned, but the ladder's does.
        one_each = {sample.label: sample for sample in training}.values()
        (work / "list.tsv").write_text("".join(f"{sample.path}\t{sample.label}\n" for sample in one_each))
        cost(*SCRIPT, "train", work / "list.tsv", head, **offline), cost(*train, **offline)

    def queries(photos):
        ours = *FIELDMARK, "query", model, photos, "--format", "csv"
        return in_turn(lambda: (cost(*SCRIPT, "query", head, photos, **offline), cost(*ours)), given.rounds)

    folder = linked(tests, work / "photos", given.photos)
    if "query" in given.rows:
        compare(f"Query {given.photos:,} photos", *queries(folder), given.photos)
    if "phone" in given.rows:
        phones = linked(phone_photos(tests[:50], work / "large"), work / "phones", given.photos)
        compare(f"Query {given.photos:,} phone photos", *queries(phones), given.photos)
    if "one" in given.rows:
        compare("Query one photo", *queries(tests[0]))
    if "serve" in given.rows:
        once_loaded(model, folder)
    if "names" in given.rows:
        with_image_text(given, data, dataset.classes, folder, work)
    if "help" in given.rows:
        print(f"--help: {cost(*FIELDMARK, '--help', rounds=3)}")
        print(f"A mistaken option: {cost(*FIELDMARK, 'train', '--epocs', status=2, rounds=3)}")
        print(f"A mistaken setting: {cost(*train, '--set', 'epocs=1', status=2, rounds=3)}")
        print(f"A missing folder: {cost(*FIELDMARK, 'train', work / 'none', '--out', model, status=2, rounds=3)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    shared = os.environ.get("FIELDMARK_TEST_DATA")
    parser.add_argument("data", nargs="?", default=shared and Path(shared) / "birds20", help="else, the demo's birds")
    parser.add_argument("--embeddings", type=Path)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS[:-1])
    parser.add_argument("--photos", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--unseen", type=Path, help="classes to withhold from the model that has names and photos")
    with tempfile.TemporaryDirectory() as work:
        run(parser.parse_args(), Path(work))


if __name__ == "__main__":
    main()
