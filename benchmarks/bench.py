"""One seed's data, embeddings and models, shared by the rows of the accuracy benchmarks."""

import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import baselines
import numpy as np
from PIL import Image, ImageEnhance

import fieldmark
from fieldmark.data.classes.class_lists import read_class_list
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.names import Names, name_key
from fieldmark.data.classes.vector_files import csv_line
from fieldmark.data.photos.datasets import read_dataset
from fieldmark.data.tables.reader import read_table
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.vision import metrics

_SHOWN = ("top1", "zero_shot", "seen", "unseen", "harmonic", "ece", "unknown")


def show(method, figures):
    shown = (f"{key} {figures[key]:.1f}" for key in _SHOWN if figures.get(key) is not None)
    print(f"  {method:<36}" + "  ".join(shown), flush=True)


def jittered(source, target, rng):
    """Save a photo as the next one of its burst might be."""
    with Image.open(source) as photo:
        left, top, right, bottom = rng.uniform(0, 0.05, 4) * (photo.size * 2)
        copy = photo.convert("RGB").rotate(rng.uniform(-2, 2))
        copy = copy.crop((left, top, photo.width - right, photo.height - bottom))
    ImageEnhance.Brightness(copy).enhance(rng.uniform(0.9, 1.1)).save(target)
    return target


def write_photo_table(path, training, test):
    rows = [(s.path.absolute(), s.label, split) for split, part in (("train", training), ("test", test)) for s in part]
    path.write_text("".join(map(csv_line, [("path", "label", "split"), *rows])), encoding="utf-8")
    return path


@dataclass
class Bench:
    data: Path
    attributes: list
    articles: Path | None
    unseen_file: Path
    other_photos: Path | None
    corpus: Path | None
    catalogue: Path | None
    built: Path | None  # Embeddings, in place of the attributes and the articles.
    settings: dict
    seed: int
    work: Path

    def __post_init__(self):
        dataset = read_dataset(self.data, Names())
        self.classes = dataset.classes
        self.training, self.test = dataset.for_training(), dataset.for_evaluation()[1]
        self.unseen = Names().resolve(read_class_list(self.unseen_file), self.classes, where=self.unseen_file)
        self.rng = np.random.default_rng(self.seed)
        self.model = self.work / "model"

    @cached_property
    def embeddings(self):
        if self.built or not (self.attributes or self.articles):
            return self.built
        return self.build("all", attributes=self.attributes, articles=self.articles)

    def build(self, name, **knowledge):
        return fieldmark.build_embeddings(out=self.work / f"{name}.safetensors", seed=self.seed, **knowledge).out

    def knowledge_without(self, classes):
        """Copy the tables and articles, less every trace of some classes."""
        keys, tables = set(map(name_key, classes)), []
        for number, table in enumerate(map(read_table, self.attributes)):
            rows = [row.cells for row in table.rows if name_key(row.cells[0]) not in keys]
            tables.append(self.work / f"table-{number}.csv")
            tables[-1].write_text("".join(map(csv_line, [table.header, *rows])), encoding="utf-8")
        articles = self.articles and self.work / "articles"
        if articles:
            dropped = [path.name for path in self.articles.iterdir() if name_key(path.stem) in keys]
            shutil.copytree(self.articles, articles, ignore=lambda *_: dropped, copy_function=shutil.copyfile)
            articles.chmod(0o755)
        return {"attributes": tables, "articles": articles}

    def table(self, training, test):
        """Write a data set of these photos."""
        return write_photo_table(self.work / "photos.csv", training, test)

    def at_most(self, samples, caps):
        """Keep a random `caps[class]` photos of each class that has a cap."""
        left, kept = dict(caps), []
        for index in self.rng.permutation(len(samples)):
            label = samples[index].label
            if left.get(label, 1) > 0:
                kept.append(samples[index])
                left[label] = left.get(label, len(samples)) - 1
        return kept

    def train(self, data=None, **options):
        options = {"embeddings": self.embeddings, "settings": self.settings} | options
        return fieldmark.train(data or self.data, out=self.model, seed=self.seed, **options)

    def evaluate(self, data=None, **options):
        return fieldmark.evaluate(self.model, data or self.data, **options)

    def in_halves(self, data=None):
        """Evaluate under the harmonic mean's own prior, in which the unseen classes count as much as the seen."""
        odds = len(self.classes) / len(self.unseen) - 1
        rows = [(name, odds if name in self.unseen else 1) for name in self.classes]
        (self.work / "halves.csv").write_text("".join(map(csv_line, rows)), encoding="utf-8")
        return self.evaluate(data, prior=self.work / "halves.csv")

    def baselines(self, spaces, data=None, *, logistic=False):
        """Score the baselines on the very photos and features that the latest model was fitted on."""
        model = fieldmark.load(self.model).model
        dataset = read_dataset(data or self.data, Names())
        training = LabelledPhotos.read(dataset.for_training())
        fitted = training.without(set(training.digests) - set(model.fitted_photos))
        tested = LabelledPhotos.read(dataset.for_evaluation()[1]).without(model.fitted_photos)
        (train, labels), (test, truth) = (self._features(photos, model) for photos in (fitted, tested))
        known = Embeddings.load(self.embeddings)
        matches = Names.read(None, known.record).match(self.classes, known.classes)
        known = known.arranged({name: matches.get(name) for name in self.classes})
        figures = {}
        if spaces:
            # The baseline takes attribute strengths as they are, where fieldmark's space holds their roots.
            present = [name for name in spaces if name in known.spaces] or ["tfidf"]
            sources = [known.spaces[name].vectors ** (2 if name == "attributes" else 1) for name in present]
            scores = baselines.class_mean_regression(train, labels, test, sources)
            figures |= {f"regression {key}": value for key, value in figures_of(scores, truth, labels).items()}
        if logistic:
            probabilities = baselines.logistic_regression(train, labels, test, len(self.classes))
            figures["logistic top1"] = metrics.percent(probabilities.argmax(1) == truth)
            if not (is_seen := np.isin(truth, labels)).all():
                figures["logistic auroc"] = metrics.auroc(probabilities.max(1)[is_seen], probabilities.max(1)[~is_seen])
        return figures

    def _features(self, photos, model):
        with replace(photos).features(model.runtime) as (store, rows):
            return store.vectors[rows].numpy(), np.array([self.classes.index(photos.samples[r].label) for r in rows])


def published_split(bench):
    """Train on four fifths of all the seen classes' photos, and test on the rest and on every unseen photo."""
    seen = [sample for sample in bench.training + bench.test if sample.label not in bench.unseen]
    training = [seen[index] for index in bench.rng.permutation(len(seen))[: round(0.8 * len(seen))]]
    return bench.table(training, sorted(set(bench.training + bench.test) - set(training), key=str))


def figures_of(scores, truth, training_labels):
    right, is_seen = scores.argmax(1) == truth, np.isin(truth, training_labels)
    if is_seen.all():
        return {"top1": metrics.percent(right)}
    seen, unseen = (metrics.mean_per_class(truth[rows], right[rows]) for rows in (is_seen, ~is_seen))
    scores[:, training_labels] = -np.inf
    zero_shot = metrics.mean_per_class(truth[~is_seen], (scores.argmax(1) == truth)[~is_seen])
    return {"zero_shot": zero_shot, "seen": seen, "unseen": unseen, "harmonic": 2 * seen * unseen / (seen + unseen)}
