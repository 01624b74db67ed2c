"""What the `review` page works on: the photos, their labels so far, and a head that learns from those."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypedDict

import torch
from PIL import Image

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike
from fieldmark.data.classes.names import name_key
from fieldmark.data.photos.datasets import read_dataset
from fieldmark.data.photos.decoding import load_picture
from fieldmark.data.photos.label_table import LabelTable, absolute
from fieldmark.data.photos.nesting import ClassFolders
from fieldmark.data.photos.unlabelled import UNLABELLED, unlabelled_samples
from fieldmark.pipelines.pick import still_unlabelled
from fieldmark.pipelines.shared.classifier import Classifier, load
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.features.store import FeatureStore
from fieldmark.vision.labelling.learning import with_labels
from fieldmark.vision.labelling.picking import doubts, most_worth_labelling
from fieldmark.vision.labelling.suspects import suspects

_PHOTOS_IN_A_ROUND, _SUSPECTS_IN_A_ROUND, _CHOICES, _EXAMPLES = 12, 4, 3, 3
_MOST_IN_PLAY = 10_000  # The most doubtful at the start, so that a round takes no longer in a large folder.
_LONGEST_NAME = 200

Choice = TypedDict("Choice", {"class": str, "probability": float | None})


class Card(TypedDict):
    photo: int
    name: str
    choices: list[Choice]  # The proposal first.
    unknown: bool
    label: str | None  # In the table.
    filed_as: str | None  # The label that it was trained with, if that looks wrong.


class Round(TypedDict):
    cards: list[Card]
    examples: dict[str, list[int]]  # Labelled photos of the classes on the cards.
    classes: list[str]
    labelled: int
    left: int


class _Step(NamedTuple):
    row: int
    earlier: str | None  # Its label in the table before.


class Review:
    """Photos are known to the page only by their row here, so it cannot ask for any other file."""

    def __init__(
        self, classifier: Classifier, photos: LabelledPhotos, store: FeatureStore, rows: list[int], table: LabelTable
    ) -> None:
        self._model, self._photos, self._store, self._table = classifier.model, photos, store, table
        self._names, self._row_of = classifier.names(None), {absolute(photos.samples[row].path): row for row in rows}
        fitted, self._rows = self._model.labelled_photos(), set(rows)
        self._trained = {r: self._model.classes[n] for r in rows if (n := fitted.get(photos.digests[r], -1)) >= 0}
        in_folder = [row for row in rows if photos.samples[row].split == UNLABELLED]
        self._in_play = still_unlabelled(photos, store, in_folder, fitted)
        if len(self._in_play) > _MOST_IN_PLAY:
            self._in_play = self._in_play[doubts(self._model.head, store, self._in_play).topk(_MOST_IN_PLAY).indices]
        self._suspects: dict[int, str] = {}
        if self._trained:
            found, rivals = suspects(self._model.head, store, _photo_set(self._trained, self._model.classes))
            self._suspects = {r: self._model.classes[n] for r, n in zip(found.tolist(), rivals.tolist(), strict=True)}
        self._skipped: set[int] = set()
        self._steps = [_Step(row, None) for row in self._labels()]

    def picture(self, row: int, *, longest: int) -> Image.Image:
        return load_picture(self._photos.shown[self._checked(row)], longest=longest)

    def label(self, row: int, name: str | None) -> str | None:
        """Give a photo a class, which may be new, and give its spelling. With no name, skip the photo for now."""
        path, labels = self._photos.samples[self._checked(row)].path, self._labels()
        if name is None:
            self._skipped.add(row)
        else:
            name = self._spelt(name, self._classes(labels))
            self._table.set(path, name)
        self._steps.append(_Step(row, labels.get(row)))
        return name

    def undo(self) -> Round:
        """Take back the latest label or skip, and give a round of that photo alone."""
        if not self._steps:
            return self._round([])
        row, earlier = self._steps[-1]
        self._table.set(self._photos.samples[row].path, earlier)
        self._steps.pop()
        self._skipped.discard(row)
        return self._round([row])

    def next_round(self) -> Round:
        return self._round(None)

    def _round(self, rows: list[int] | None) -> Round:
        labels = self._labels()
        classes, done = self._classes(labels), {*labels, *self._skipped}
        new = {row: name for row, name in labels.items() if row not in self._trained}
        head = with_labels(self._model, classes, self._store, _photo_set(new, classes))
        left = self._in_play[~torch.isin(self._in_play, torch.tensor([*done], dtype=torch.long))]
        if rows is None:
            rows = most_worth_labelling(head, self._store, left, _PHOTOS_IN_A_ROUND).tolist()
            rows += [row for row in self._suspects if row not in done][:_SUSPECTS_IN_A_ROUND]
        answers = zip(rows, *head.answers(self._store, torch.tensor(rows), patches=True), strict=True) if rows else ()
        cards = [
            self._card(row, labels.get(row), logs, bool(familiarity < 0), classes) for row, logs, familiarity in answers
        ]
        shown: dict[str, list[int]] = {choice["class"]: [] for card in cards for choice in card["choices"]}
        for row, name in (self._trained | labels).items():
            if name in shown and len(shown[name]) < _EXAMPLES and (row in labels or row not in self._suspects):
                shown[name].append(row)
        return {"cards": cards, "examples": shown, "classes": classes, "labelled": len(labels), "left": len(left)}

    def _card(
        self, row: int, label: str | None, log_probabilities: torch.Tensor, unknown: bool, classes: list[str]
    ) -> Card:
        best = log_probabilities.exp().topk(min(_CHOICES, len(log_probabilities)))
        pairs = zip(best.indices.tolist(), best.values.tolist(), strict=True)
        choices: list[Choice] = [{"class": classes[number], "probability": share} for number, share in pairs]
        if filed_as := self._trained.get(row) if row in self._suspects else None:
            choices = [{"class": name, "probability": None} for name in (self._suspects[row], filed_as)]
        name = self._photos.samples[row].path.name.encode(errors="replace").decode()
        return {
            "photo": row,
            "name": name,
            "choices": choices,
            "unknown": unknown and not filed_as,
            "label": label,
            "filed_as": filed_as,
        }

    def _labels(self) -> dict[int, str]:
        """Give the table's labels of the photos here, spelt as the model spells them."""
        found = {self._row_of[path]: name for path, name in self._table.read().items() if path in self._row_of}
        first = {self._names.key(name): name for name in reversed([*self._model.classes, *found.values()])}
        return {row: first[self._names.key(name)] for row, name in found.items()}

    def _classes(self, labels: dict[int, str]) -> list[str]:
        return list(dict.fromkeys([*self._model.classes, *labels.values()]))

    def _spelt(self, given: str, classes: Sequence[str]) -> str:
        name = " ".join(given.split())
        if known := next((each for each in classes if self._names.key(each) == self._names.key(name)), None):
            return known
        if not (name_key(name) and name[0].isalnum() and name.isprintable() and len(name) <= _LONGEST_NAME):
            raise InputError(
                f"A class's name starts with a letter or a digit, and has at most {_LONGEST_NAME} of them."
            )
        return name

    def _checked(self, row: int) -> int:
        if row not in self._rows:
            raise InputError(f"There is no photo {row}. Reload the page.")
        return row


def _photo_set(labels: dict[int, str], classes: list[str]) -> PhotoSet:
    number_of, places = {name: number for number, name in enumerate(classes)}, torch.arange(len(labels))
    rows, numbers = (
        torch.tensor(part, dtype=torch.long) for part in ([*labels], [number_of[n] for n in labels.values()])
    )
    return PhotoSet(rows, numbers, places, places)


@contextmanager
def opened_review(
    model: PathLike, folder: PathLike, *, out: PathLike, photos: PathLike | None, device: str | None
) -> Iterator[Review]:
    table, samples = LabelTable(Path(out).expanduser()), unlabelled_samples(folder)
    if any(sample.region for sample in samples):
        raise InputError(f"{folder}: has boxes, but a table of labels has one row for each photo. Pass a folder.")
    classifier = load(model, device=device)
    if photos:
        known, listed = ClassFolders(known=classifier.classes, may_ask=False), {absolute(s.path) for s in samples}
        training = read_dataset(photos, classifier.names(None), known).for_training()
        samples += [sample for sample in training if absolute(sample.path) not in listed]
    found = LabelledPhotos.read(samples, crop_to_box=classifier.crop_to_box)
    with found.features(classifier.model.runtime.for_fitting()) as (store, rows):
        yield Review(classifier, found, store, rows, table)
