"""A loaded model, ready to answer."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fieldmark.data.base.errors import InputError, choose_from
from fieldmark.data.base.files import PathLike, existing
from fieldmark.data.base.progress import track
from fieldmark.data.base.settings import PRECISIONS, choice, override
from fieldmark.data.classes.class_lists import ClassList, read_class_list
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.facts import value_key
from fieldmark.data.classes.names import Names
from fieldmark.data.classes.priors import log_prior
from fieldmark.data.classes.ranks import Ranks, groupings, is_rank
from fieldmark.data.model_folder import INT8_ENCODER, Manifest
from fieldmark.data.photos.decoding import Photo, Unreadable
from fieldmark.data.photos.megadetector import Detections, DetectorOptions
from fieldmark.data.photos.sightings import read_sightings
from fieldmark.pipelines.observer.columns import ColumnReader
from fieldmark.pipelines.observer.guide import Given, Guide
from fieldmark.pipelines.observer.questions import Questions
from fieldmark.pipelines.observer.verdict import CLASS, Level
from fieldmark.pipelines.shared.answering import answers
from fieldmark.pipelines.shared.photo_inputs import Photos, listed, sources
from fieldmark.pipelines.shared.query_options import Answer, QueryOptions
from fieldmark.pipelines.shared.settings import QuerySettings
from fieldmark.vision.encoder.outputs import Scorer, Scores, averaged
from fieldmark.vision.record import ModelRecord
from fieldmark.vision.runtime.choice import answers_without_torch, runs_in_int8
from fieldmark.vision.runtime.int8_runner import Int8Scorer

if TYPE_CHECKING:
    import torch

    from fieldmark.vision.model import Model


@dataclass(frozen=True)
class AnswerSettings:
    precision: str = choice("model", *PRECISIONS)
    ladder: bool = True


class _Member(NamedTuple):
    """A model, alone or in an ensemble."""

    manifest: Manifest
    record: ModelRecord
    precision: str

    @classmethod
    def read(cls, manifest: Manifest, settings: AnswerSettings) -> "_Member":
        record = ModelRecord.read(manifest)
        precision = record.training.recipe.encoder.precision if settings.precision == "model" else settings.precision
        if precision == "int8" and not manifest.has(INT8_ENCODER):
            raise InputError(
                f"{manifest.folder}: has no {precision} graphs. "
                "Train it with the default recipe, or choose another precision."
            )
        return cls(manifest, record if settings.ladder else replace(record, ladder=[]), precision)


class Classifier:
    """A loaded model or ensemble, ready to answer. Where int8 graphs can serve, it never imports torch."""

    def __init__(self, manifest: Manifest, device: str | None, settings: AnswerSettings) -> None:
        self._members = [_Member.read(member, settings) for member in manifest.members()]
        first = self._members[0].record
        self.classes = first.classes
        self.photo_counts = dict(zip(self.classes, first.photo_counts, strict=True))
        self._log_prior = np.array(first.log_prior)
        rules = {member.record.training.recipe.data.crop_to_box for member in self._members}
        self.crop_to_box = next(rule for rule in ("yes", "auto", "no") if rule in rules)
        # The device is chosen here alone, so that every command answers in the same precision.
        self._models: list[Model] = []
        if not all(answers_without_torch(m.precision, m.manifest.parts, device) for m in self._members):
            from fieldmark.vision.hardware import on_any_device

            self._models = on_any_device(device, self._load)
        self._scorers = [self._scorer(number) for number in range(len(self._members))]
        self.in_int8 = all(isinstance(scorer, Int8Scorer) for scorer in self._scorers)
        # These come last, so that they are read while the graphs open.
        self.embeddings = Embeddings.load(self._members[0].manifest.file("embeddings"))
        self.guide = Guide(self.classes, self.embeddings.facts)
        self._questions = Questions(self.guide)

    @property
    def models(self) -> list["Model"]:
        """The model in torch, or an ensemble's members."""
        self._models = self._models or self._load("cpu")
        return self._models

    @property
    def model(self) -> "Model":
        if len(self._members) > 1:
            raise InputError(f"{self._members[0].manifest.folder}: is an ensemble. Do this with one of its models.")
        return self.models[0]

    def _load(self, device: "torch.device | str") -> list["Model"]:
        from fieldmark.vision.model import Model

        return [Model.load(member.manifest, member.record, device, member.precision) for member in self._members]

    def _scorer(self, number: int) -> Scorer:
        manifest, record, precision = self._members[number]
        on_cpu = not self._models or self._models[number].encoder.device.type == "cpu"
        if runs_in_int8(precision, manifest.parts, on_cpu=on_cpu):
            return Int8Scorer(manifest, record)
        from fieldmark.vision.runtime.torch_runner import TorchScorer

        return TorchScorer(self.models[number].runtime.in_torch(), self.models[number].head)

    def query(
        self,
        photos: Photos,
        *,
        top: int = 5,
        among: ClassList | None = None,
        rank: str | None = None,
        prior: PathLike | None = None,
        given: Given | None = None,
        names: PathLike | None = None,
        root: PathLike | None = None,
        min_confidence: float | None = None,
    ) -> list[Answer]:
        """Name the class of each photo, in order. Those of one group or event get one pooled answer.

        Photos are paths, folders, tables, MegaDetector's results, Camtrap DP packages, PIL images or arrays.

        Args:
            among: the only classes that can be right.
            rank: a fact, such as `family`, by which to sum the classes' probabilities.
            prior: how common each class is, if not as in training: `uniform`, `train` or a table.
            given: what the observer knows, as `{"month": "June"}` or `["month=June"]`.
            root: the folder that MegaDetector was run on, if its results are not in it.
            min_confidence: of the detections to name, if not the detector's usual one.
        """
        asked = self.options(top=top, among=among, rank=rank, prior=prior, given=given, names=names)
        return list(self._answers(photos, asked, DetectorOptions(root, min_confidence)))

    def stream(
        self,
        photos: Photos,
        *,
        top: int = 5,
        among: ClassList | None = None,
        rank: str | None = None,
        prior: PathLike | None = None,
        given: Given | None = None,
        names: PathLike | None = None,
        root: PathLike | None = None,
        min_confidence: float | None = None,
    ) -> Iterator[Answer]:
        """Do as `query` does, but yield each answer as it is ready."""
        options = self.options(top=top, among=among, rank=rank, prior=prior, given=given, names=names)
        return self._answers(photos, options, DetectorOptions(root, min_confidence))

    def _answers(self, photos: Photos, options: QueryOptions, detector: DetectorOptions) -> Iterator[Answer]:
        found = sources(photos, self.crop_to_box, partial(read_sightings, detector=detector))
        return answers(found, self, options, ColumnReader(self.guide))

    def classify_detections(
        self,
        results: PathLike,
        *,
        top: int = 5,
        among: ClassList | None = None,
        rank: str | None = None,
        prior: PathLike | None = None,
        given: Given | None = None,
        names: PathLike | None = None,
        root: PathLike | None = None,
        min_confidence: float | None = None,
    ) -> tuple[dict[str, Any], list[Unreadable]]:
        """Give the content of MegaDetector's results with classifications added, and the photos that are unreadable.

        An animal that is like none of the classes gets an empty list of them. The options are `query`'s.
        """
        options = self.options(top=top, among=among, rank=rank, prior=prior, given=given, names=names)
        detections = Detections(existing(results), DetectorOptions(root, min_confidence))
        source = listed(detections.sightings, self.crop_to_box)
        found = answers([source], self, options, ColumnReader(self.guide))
        named = list(track(found, "Naming", unit="animals", total=len(source)))
        content = detections.classified(options.levels[0].names, map(_classifications, named))
        return content, list(dict.fromkeys(Unreadable(a["image"], a["error"]) for a in named if "error" in a))

    def scores(self, photos: Iterable[Photo], bias: np.ndarray | None = None) -> Iterator[Scores | InputError]:
        streams = map(lambda scorer, own: scorer.scores(own, bias), self._scorers, tee(photos, len(self._scorers)))
        for each in zip(*streams, strict=True):
            yield next((error for error in each if isinstance(error, InputError)), None) or averaged(each)

    def names(self, table: PathLike | None) -> Names:
        return Names.read(table, self.embeddings.record)

    def options(
        self,
        *,
        top: int = 5,
        among: ClassList | None = None,
        rank: str | None = None,
        prior: PathLike | None = None,
        given: Given | None = None,
        names: PathLike | None = None,
    ) -> QueryOptions:
        if top < 1:
            raise InputError(f"--top {top}: ask for 1 class or more.")
        matcher = self.names(names)
        allowed = set(self.classes)
        if among is not None:
            allowed = set(
                matcher.resolve(
                    read_class_list(among, self.classes, matcher),
                    self.classes,
                    where=among if isinstance(among, str | os.PathLike) else "among",
                )
            )
            if not allowed:
                raise InputError("among: lists no classes. Name at least one.")
        shift = self._log_prior * 0 if prior is None else log_prior(prior, self.photo_counts, matcher) - self._log_prior
        mask, first = np.array([name in allowed for name in self.classes]), self._level(rank)
        levels = [first, *(level for level in self._ranks if len(level.names) < len(first.names))]
        return QueryOptions(mask, shift, top, levels, self._questions, self.guide.statements(given))

    @cached_property
    def _groupings(self) -> Ranks:
        return groupings(self.embeddings)

    @cached_property
    def _ranks(self) -> list[Level]:
        """The groups that an answer may fall back on, the narrowest rank first."""
        found = [Level.of(rank, of, self.classes) for rank, of in self._groupings.items() if is_rank(rank)]
        return sorted(found, key=lambda level: -len(level.names))

    def _level(self, rank: str | None) -> Level:
        return Level(CLASS if rank is None else value_key(rank), *self.grouping(rank))

    def grouping(self, rank: str | None) -> tuple[list[str], np.ndarray]:
        """Give the groups at a rank, and each class's group. A class that has none stands for itself."""
        group_of: dict[str, str] = {}
        if rank is not None:
            ranks = self._groupings
            if value_key(rank) not in ranks:
                raise InputError(f"--rank: no fact '{rank}' groups this model's classes. {choose_from(rank, ranks)}")
            group_of = ranks[value_key(rank)]
        numbers: dict[str, int] = {}
        members = [numbers.setdefault(group_of.get(name, name), len(numbers)) for name in self.classes]
        return list(numbers), np.array(members)


def _classifications(answer: Answer) -> list[tuple[str, float]] | None:
    if "error" in answer:
        return None
    return [] if answer["unknown"] else [(each["class"], each["probability"]) for each in answer["predictions"]]


def load(model: PathLike, *, device: str | None = None, settings: QuerySettings | None = None) -> Classifier:
    """Open a model's folder."""
    return Classifier(Manifest.read(Path(model).expanduser()), device, override(AnswerSettings(), settings or {}))
