"""Default settings beside the small encoder alone, the image-text model alone, and a regression on its vectors.

docs/accuracy.md gives the commands.
"""

import argparse
import logging
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import baselines
import numpy as np
from bench import Bench, figures_of, show, write_photo_table

import fieldmark
from fieldmark.data.classes.names import Names
from fieldmark.data.photos.datasets import read_dataset
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.pipelines.training.class_texts import readable
from fieldmark.vision.features.cache import cached_features
from fieldmark.vision.image_text.prompts import photo_of
from fieldmark.vision.image_text.towers import Towers
from fieldmark.vision.recipe import read_recipe
from fieldmark.vision.runtime.int8_runner import ImageTower


def vectors(bench, towers, photos):
    tower = ImageTower(towers.image_graph(read_recipe().encoder.image_size), folder=bench.work)
    with cached_features(tower, photos.shown, photos.contents) as store:
        return store.vectors.numpy(), np.array([bench.classes.index(sample.label) for sample in photos.samples])


def peers(bench, towers):
    """Score the image-text model's own two methods on the latest model's photos."""
    fitted, training = fieldmark.load(bench.model).model.fitted_photos, LabelledPhotos.read(bench.training)
    test, truth = vectors(bench, towers, LabelledPhotos.read(bench.test).without(fitted))
    prompts = towers.embed([photo_of(readable(name) or name) for name in bench.classes]).numpy()
    if not fitted:
        return show("one plain prompt", figures_of(test @ prompts.T, truth, truth))
    train, labels = vectors(bench, towers, training.without(set(training.digests) - set(fitted)))
    show("one plain prompt", figures_of(test @ prompts.T, truth, labels))
    logistic = baselines.logistic_regression(train, labels, test, len(bench.classes))
    show("logistic regression on its vectors", figures_of(logistic, truth, labels))


def with_photos(bench, towers, *, withhold=False, **options):
    options |= {"unseen": bench.unseen} if withhold else {}
    bench.train(settings=bench.settings | {"language_model": "off"}, **options)
    show("language_model=off", bench.evaluate())
    report = bench.train(**options)
    show("default, " + ("with it" if report.language_model else "without it"), bench.evaluate())
    expected = {"seen" if withhold else "top1": report.held_out, "unseen": report.unseen}
    show("what train expected", {key: estimate.accuracy for key, estimate in expected.items() if estimate})
    peers(bench, towers)


def coded(bench, towers):
    """Give every class a number for a name, one photo and no knowledge."""
    training, test = (
        [replace(s, label=str(bench.classes.index(s.label))) for s in p] for p in (bench.training, bench.test)
    )
    data = bench.table(training, test)
    for setting in ("off", "auto"):
        bench.train(data, embeddings=None, shots=1, settings=bench.settings | {"language_model": setting})
        show(f"language_model={setting}", bench.evaluate(data))


def names_alone(bench, towers):
    (bench.work / "names.txt").write_text("\n".join(bench.classes), encoding="utf-8")
    for method, embeddings in (("names and knowledge", bench.embeddings), ("names alone", None)):
        fieldmark.train(
            classes=bench.work / "names.txt", embeddings=embeddings, out=bench.model, settings=bench.settings
        )
        show(method, bench.evaluate())
    if bench.other_photos:
        answers = fieldmark.query(bench.model, bench.other_photos)
        show("other things", {"unknown": 100 * np.mean([answer["unknown"] for answer in answers])})
    peers(bench, towers)


ROWS = {
    "every-photo": with_photos,
    "shots-1": partial(with_photos, shots=1),
    "zero-shot": partial(with_photos, withhold=True),
    "names-alone": names_alone,
    "coded": coded,
}


def sampled(data, most, table):
    """List the data with only the first test photos of each class."""
    dataset, kept = read_dataset(data, Names()), {}
    for sample in dataset.for_evaluation()[1]:
        kept.setdefault(sample.label, []).append(sample)
    return write_photo_table(table, dataset.for_training(), [s for each in kept.values() for s in each[:most]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--embeddings", type=Path)
    parser.add_argument("--unseen", type=Path, required=True)
    parser.add_argument("--other-photos", type=Path, help="a folder of photos that show none of the classes")
    parser.add_argument("--test-photos", type=int, help="the most of each class, if not all")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    logging.getLogger("fieldmark").setLevel(logging.ERROR)
    settings = dict(setting.split("=", 1) for setting in given.set)
    towers = Towers.find(settings.get("language_model", "auto"))
    for row in given.rows:
        for seed in given.seeds:
            print(f"{row}, seed {seed}")
            with tempfile.TemporaryDirectory() as folder:
                work = Path(folder)
                data = sampled(given.data, given.test_photos, work / "sample.csv") if given.test_photos else given.data
                sources = data, [], None, given.unseen, given.other_photos, None, None, given.embeddings
                ROWS[row](Bench(*sources, settings, seed, work), towers)


if __name__ == "__main__":
    main()
