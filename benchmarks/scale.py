"""Every command and Python call at the usual size and at ten times that. All the data is synthetic.

The photos are 16 px, and the backbone's work is left out: made-up features of DINOv2-S's shape are put in the
cache under each photo's key. `query`, which uses no cache, runs the real backbone.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from fastapi.testclient import TestClient
from measuring import FIELDMARK, cost, hardware
from PIL import Image

import fieldmark
from fieldmark.data.base.cache import cache_folder
from fieldmark.data.classes.names import Names
from fieldmark.data.photos.datasets import read_dataset
from fieldmark.pipelines.review import opened_review
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.vision.encoder.encoder import Encoder
from fieldmark.vision.encoder.outputs import PhotoFeatures
from fieldmark.vision.recipe import read_recipe
from fieldmark.vision.runtime.encoder_runtime import EncoderRuntime
from fieldmark.vision.runtime.int8_runner import Int8Extractor
from fieldmark.vision.runtime.quantising import int8_graphs
from fieldmark.web.api import create_app
from fieldmark.web.limits import Limits
from fieldmark.web.review_api import create_review_app

TRAITS, WIDTH, GIVEN = 60, 384, "part0=look1"
SETTINGS = {"language_model": "off", "ladder": False}  # Only the full size has made-up features.


def write_knowledge(folder, traits, rng):
    """A row of traits and an article of 1,000 words for each class."""
    rows = [f"c{n},family{n // 10}," + ",".join(f"{100 * t:.0f}" for t in row) for n, row in enumerate(traits)]
    header = "class,family," + ",".join(f"part{number // 6}::look{number % 6}" for number in range(TRAITS))
    (folder / "traits.csv").write_text("\n".join([header, *rows]))
    (folder / "new.csv").write_text(f"{header}\nanother{rows[0].removeprefix('c0')}")
    (folder / "articles").mkdir()
    for number, row in enumerate(traits):
        words = [f"w{n % 20_000}" for n in rng.zipf(1.3, 900)] + [
            f"t{n}" for n in rng.choice(TRAITS, 100, p=row / row.sum())
        ]
        (folder / "articles" / f"c{number}.txt").write_text(" ".join(rng.permutation(words)))


def write_photos(folder, traits, rng, counts):
    """Training photos and test photos of each class, with their features in the cache."""
    for number in range(len(traits)):
        for split, count in zip(("train", "test"), counts, strict=True):
            (own := folder / split / f"c{number}").mkdir(parents=True)
            for index in range(count):
                Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype="u1")).save(own / f"{index}.bmp")
    means = (traits - 0.5) @ rng.normal(size=(TRAITS, WIDTH)) / 4 + 0.3 * rng.normal(size=(len(traits), WIDTH))
    noise = rng.normal(size=(5000, WIDTH)).astype("f4")

    def made_up(_, photos):
        for photo in photos:
            mean = means[int(photo.parent.name[1:])].astype("f4")
            vector, patches = (
                mean + 1.5 * rng.standard_normal(WIDTH, "f4"),
                mean + 3 * noise[rng.integers(5000, size=32)],
            )
            yield PhotoFeatures(
                vector, np.full((32, 2), 0.5, "f4"), rng.integers(256, size=(8, 8, 3), dtype="u1"), (patches,)
            )

    encoder = Encoder.pretrained(read_recipe())
    runtime, photos = (
        EncoderRuntime(encoder, "int8", int8_graphs(encoder, read_recipe())),
        read_dataset(folder, Names()).samples,
    )
    with patch.object(Int8Extractor, "features", made_up), LabelledPhotos.read(photos).features(runtime):
        pass


def jobs(work, classes):
    """Give each verb's arguments and options, in an order in which each finds its inputs."""
    photos, model, embeddings = work / "photos", work / "model", work / "e.safetensors"
    some = sorted((photos / "test").iterdir())[: classes // 10]
    return {
        "build_embeddings": ([], {"attributes": work / "traits.csv", "articles": work / "articles", "out": embeddings}),
        "train": (
            [photos],
            {"embeddings": embeddings, "out": model, "device": "cpu", "settings": SETTINGS},
        ),
        "evaluate": ([model, photos], {"report": work / "report.html", "device": "cpu"}),
        "query": ([model, some], {}),
        "add_classes": ([model], {"attributes": work / "new.csv", "out": work / "more"}),
        "explain": ([model, some[0] / "0.bmp"], {"out": work / "why.png"}),
        "filters": ([model, "c0", some[0]], {"out": work / "filters.png"}),
        "neighbours": ([embeddings, "c0"], {}),
        "embed": ([embeddings], {"out": work / "vectors.npz"}),
        "export": ([model], {"out": work / "model.onnx"}),
        "ensemble": ([[model, work / "twin"]], {"out": work / "both"}),
        "cache": ([], {}),
    }


def as_command(verb, arguments, options):
    words = [word for given in arguments for word in (given if isinstance(given, list) else [given])]
    words += [word for name, value in options.items() if name != "settings" for word in (f"--{name}", value)]
    words += [word for name, value in options.get("settings", {}).items() for word in ("--set", f"{name}={value}")]
    return cost(*FIELDMARK, verb.replace("_", "-"), *words)


def as_call(verb, arguments, options):
    function, began = getattr(fieldmark, verb), time.perf_counter()
    function(*arguments, **options)
    return f"{time.perf_counter() - began:.2f} s"


INTERFACES = {"command": as_command, "python": as_call}


def run(work, classes, interfaces):
    rng = np.random.default_rng(0)
    traits = rng.uniform(size=(classes, TRAITS))
    write_knowledge(work, traits, rng)
    write_photos(work / "photos", traits, rng, (50, 5))
    print(
        f"{classes:,} classes, {50 * classes:,} photos, {1000 * classes:,} words; query takes {classes // 2:,} photos"
    )
    for interface in interfaces:
        for section in ("spaces", "words"):  # So that the second interface does not find the first one's results.
            shutil.rmtree(cache_folder() / section, ignore_errors=True)
        for verb, (arguments, options) in jobs(work, classes).items():
            if verb == "ensemble":
                shutil.copytree(work / "model", work / "twin", dirs_exist_ok=True)
            print(f"  {interface:<9}{verb:<18}{INTERFACES[interface](verb, arguments, options)}", flush=True)


def run_given(work, classes, interfaces):
    """Ask about 50 photos, with a statement and without."""
    rng, model = np.random.default_rng(0), work / "model"
    traits = rng.uniform(size=(classes, TRAITS))
    write_knowledge(work, traits, rng)
    write_photos(work / "photos", traits, rng, (4, 1))
    fieldmark.train(work / "photos", attributes=work / "traits.csv", out=model, device="cpu", settings=SETTINGS)
    photos = sorted(work.glob("photos/test/*/*"))[:50]
    client = TestClient(create_app(fieldmark.load(model), Limits(), hosts=["testserver"]))
    print(f"{len(photos)} photos and {classes:,} classes")
    for name, options in (("query", {}), ("query, given", {"given": GIVEN})):
        for interface in interfaces:
            print(f"  {interface:<9}{name:<18}{INTERFACES[interface]('query', [model, photos], options)}")
        began = time.perf_counter()
        for photo in photos:
            client.post("/api/query", files={"photo": photo.read_bytes()}, data=options).raise_for_status()
        print(f"  {'http':<9}{name:<18}{time.perf_counter() - began:.2f} s, one request after another", flush=True)


def run_pool(work, photos, interfaces):
    """Two labelled photos of each of 200 classes, and a pool."""
    rng, model, pool = np.random.default_rng(0), work / "model", work / "photos" / "test"
    write_photos(work / "photos", rng.uniform(size=(200, TRAITS)), rng, (2, photos // 200))
    print(f"A pool of {photos:,} photos")
    training = {"unlabelled": pool, "out": model, "device": "cpu", "settings": SETTINGS}
    for interface in interfaces:
        for verb, arguments, options in (("train", [work / "photos"], training), ("pick", [model, pool], {})):
            print(f"  {interface:<9}{verb:<18}{INTERFACES[interface](verb, arguments, options)}", flush=True)
    began = time.perf_counter()
    with opened_review(model, pool, out=work / "labels.csv", photos=None, device="cpu") as review:
        client, times = TestClient(create_review_app(review, hosts=["testserver"])), [time.perf_counter()]
        client.headers["Origin"] = "http://testserver"
        for card in client.post("/api/round").json()["cards"]:
            times.append(time.perf_counter())
            client.post(
                "/api/label", json={"photo": card["photo"], "name": card["choices"][0]["class"]}
            ).raise_for_status()
        times.append(time.perf_counter())
        client.post("/api/round").raise_for_status()
        label, next_round = np.median(np.diff(times)[1:]), time.perf_counter() - times[-1]
    print(f"  review: start {times[0] - began:.1f} s, a label {label:.3f} s, the next round {next_round:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", nargs="*", type=int, default=[200, 2000])
    parser.add_argument("--pools", nargs="*", type=int, default=[10_000, 100_000])
    parser.add_argument("--given", nargs="*", type=int, default=[200, 2000], help="numbers of classes")
    parser.add_argument("--through", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    given = parser.parse_args()
    print(hardware())
    sizes = {run: given.classes, run_pool: given.pools, run_given: given.given}
    for job, size in ((kind, each) for kind in sizes for each in sizes[kind]):
        with tempfile.TemporaryDirectory() as work, patch.dict("os.environ", FIELDMARK_CACHE=f"{work}/cache"):
            job(Path(work), size, given.through)


if __name__ == "__main__":
    main()
