"""`query` and `load`: naming the class of photos."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from fieldmark.data.base.errors import InputError, choose_from
from fieldmark.data.base.files import PathLike, content_suffix
from fieldmark.data.base.settings import PRECISIONS, choice, override
from fieldmark.data.classes.class_lists import ClassList, read_class_list
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.facts import value_key
from fieldmark.data.classes.names import Names
from fieldmark.data.classes.priors import log_prior
from fieldmark.data.classes.ranks import groupings
from fieldmark.data.model_folder import FORMAT, INT8_HEAD, Manifest
from fieldmark.data.photos.boxes import Region
from fieldmark.data.photos.decoding import Photo, find_photos
from fieldmark.data.photos.samples import read_detections
from fieldmark.data.tables.reader import TABLE_SUFFIXES
from fieldmark.pipelines.shared.query_options import Answer, QueryOptions
from fieldmark.vision.encoder.outputs import Scorer, Scores, averaged
from fieldmark.vision.runtime.int8_runner import PART_OF_PRECISION, Int8Scorer, encoder_part

if TYPE_CHECKING:
    from fieldmark.vision.model import Model

Photos = Photo | Iterable[Photo]


@dataclass(frozen=True)
class QuerySettings:
    precision: str = choice("model", *PRECISIONS, "int8-merged")


class Classifier:
    """A loaded model or ensemble, ready to answer. Where int8 graphs can serve, it never imports torch."""

    def __init__(self, manifest: Manifest, device: str | None, settings: QuerySettings) -> None:
        self._members, self._device = manifest.members(), device
        self._precision = None if settings.precision == "model" else settings.precision
        first = self._members[0]
        with FORMAT.explaining_damage(manifest.folder):
            self.classes = first.classes
            self.photo_counts: dict[str, int] = dict(zip(self.classes, first.content["photo_counts"], strict=True))
            self.embeddings = Embeddings.load(first.file("embeddings"))
            self._log_prior = np.array(first.content["log_prior"])
            self._scorers = [self._scorer(number) for number in range(len(self._members))]
        self.in_int8 = all(isinstance(scorer, Int8Scorer) for scorer in self._scorers)

    @cached_property
    def models(self) -> list["Model"]:
        """The model in torch, or an ensemble's members."""
        from fieldmark.vision.hardware import pick_device
        from fieldmark.vision.model import Model

        return [Model.load(member, pick_device(self._device), self._precision) for member in self._members]

    @property
    def model(self) -> "Model":
        if len(self._members) > 1:
            raise InputError(f"{self._members[0].folder}: is an ensemble. Do this with one of its models.")
        return self.models[0]

    def _scorer(self, number: int) -> Scorer:
        member = self._members[number]
        precision = self._precision or member.content["record"]["recipe"]["precision"]
        # Asking torch for a GPU would take longer than the whole query.
        on_cpu = self._device == "cpu" or (self._device in (None, "auto") and not shutil.which("nvidia-smi"))
        if part := encoder_part(precision, member.content["files"], on_cpu=on_cpu):
            return Int8Scorer(member.read_part(part), member.read_part(INT8_HEAD), folder=member.folder)
        if precision in PART_OF_PRECISION:
            raise InputError(
                f"{member.folder}: has no {precision} graphs. "
                "Train it with the default recipe, or choose another precision."
            )
        from fieldmark.vision.runtime.torch_runner import TorchScorer

        return TorchScorer(self.models[number].runtime.in_torch(steady=True), self.models[number].head)

    def query(
        self,
        photos: Photos,
        *,
        top: int = 5,
        among: ClassList | None = None,
        rank: str | None = None,
        prior: PathLike | None = None,
        names: PathLike | None = None,
    ) -> list[Answer]:
        """Name the class of each photo, in order. Photos are paths, folders, tables, PIL images or arrays.

        Args:
            among: the only classes that can be right.
            rank: a fact, such as `family`, by which to sum the classes' probabilities.
            prior: how common each class is, if not as in training: `uniform`, `train` or a table.
        """
        return list(self.stream(photos, top=top, among=among, rank=rank, prior=prior, names=names))

    def stream(
        self,
        photos: Photos,
        *,
        top: int = 5,
        among: ClassList | None = None,
        rank: str | None = None,
        prior: PathLike | None = None,
        names: PathLike | None = None,
    ) -> Iterator[Answer]:
        """Do as `query` does, but yield each answer as it is ready."""
        question = self.question(top=top, among=among, rank=rank, prior=prior, names=names)
        for_names, for_pixels = tee(named_photos(photos))
        found = zip(for_names, self.scores(photo for _, photo in for_pixels), strict=True)
        return (_with_box(question.answer(name, scores), photo) for (name, photo), scores in found)

    def scores(self, photos: Iterable[Photo]) -> Iterator[Scores | InputError]:
        streams = map(lambda scorer, own: scorer.scores(own), self._scorers, tee(photos, len(self._scorers)))
        for each in zip(*streams, strict=True):
            yield next((error for error in each if isinstance(error, InputError)), None) or averaged(each)

    def names(self, table: PathLike | None) -> Names:
        return Names.read(table, self.embeddings.record)

    def question(
        self,
        *,
        top: int = 5,
        among: ClassList | None = None,
        rank: str | None = None,
        prior: PathLike | None = None,
        names: PathLike | None = None,
    ) -> QueryOptions:
        if top < 1:
            raise InputError(f"--top {top}: ask for 1 class or more.")
        matcher = self.names(names)
        allowed = set(self.classes)
        if among is not None:
            allowed = set(
                matcher.resolve(
                    read_class_list(among),
                    self.classes,
                    where=among if isinstance(among, str | os.PathLike) else "among",
                )
            )
            if not allowed:
                raise InputError("among: lists no classes. Name at least one.")
        shift = self._log_prior * 0 if prior is None else log_prior(prior, self.photo_counts, matcher) - self._log_prior
        return QueryOptions(np.array([name in allowed for name in self.classes]), shift, *self.grouping(rank), top)

    def grouping(self, rank: str | None) -> tuple[list[str], np.ndarray]:
        """Give the groups at a rank, and each class's group. A class that has none stands for itself."""
        group_of: dict[str, str] = {}
        if rank is not None:
            ranks = groupings(self.embeddings)
            if value_key(rank) not in ranks:
                raise InputError(f"--rank: no fact '{rank}' groups this model's classes. {choose_from(rank, ranks)}")
            group_of = ranks[value_key(rank)]
        numbers: dict[str, int] = {}
        members = [numbers.setdefault(group_of.get(name, name), len(numbers)) for name in self.classes]
        return list(numbers), np.array(members)


def _with_box(answer: Answer, photo: Photo) -> Answer:
    return answer | {"box": list(photo.box)} if isinstance(photo, Region) else answer


def load(model: PathLike, *, device: str | None = None, settings: Mapping[str, object] | None = None) -> Classifier:
    """Open a model's folder."""
    return Classifier(Manifest.read(Path(model).expanduser()), device, override(QuerySettings(), settings or {}))


def query(
    model: PathLike,
    photos: Photos,
    *,
    top: int = 5,
    among: ClassList | None = None,
    rank: str | None = None,
    prior: PathLike | None = None,
    names: PathLike | None = None,
    device: str | None = None,
    settings: Mapping[str, object] | None = None,
) -> list[Answer]:
    """Load a model and name the class of each photo. See `Classifier.query`."""
    classifier = load(model, device=device, settings=settings)
    return classifier.query(photos, top=top, among=among, rank=rank, prior=prior, names=names)


def named_photos(photos: Photos) -> Iterator[tuple[str, Photo]]:
    is_single = isinstance(photos, str | os.PathLike | bytes | Image.Image) or (
        isinstance(photos, np.ndarray) and photos.ndim < 4 and photos.dtype.kind not in "OU"
    )
    given: Iterable[object] = [photos] if is_single else photos  # type: ignore[assignment]
    for position, photo in enumerate(given):
        if isinstance(photo, bytes | Image.Image | np.ndarray):
            yield f"<photo {position}>", photo
        elif not isinstance(photo, str | os.PathLike):
            raise InputError(f"Photo {position} is a {type(photo).__name__}. Pass paths, PIL images or arrays.")
        elif Path(photo).is_dir():
            # An empty folder is passed on, to be reported as any unreadable photo is.
            yield from ((str(path), path) for path in find_photos(Path(photo)) or [Path(photo)])
        elif content_suffix(Path(photo)) in TABLE_SUFFIXES:
            yield from ((str(found), found) for found in read_detections(Path(photo)))
        else:
            yield os.fspath(photo), photo
