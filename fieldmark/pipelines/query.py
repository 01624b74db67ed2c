"""`query` and `load`: naming the class of photos."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import tee
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fieldmark.data.class_lists import ClassList, read_class_list
from fieldmark.data.errors import InputError, choose_from
from fieldmark.data.facts import value_key
from fieldmark.data.files import PathLike
from fieldmark.data.names import Names
from fieldmark.data.photos import Photo, find_photos
from fieldmark.data.priors import log_prior
from fieldmark.data.ranks import groupings
from fieldmark.vision.encoder import Encoded
from fieldmark.vision.encoding import encode_batches
from fieldmark.vision.hardware import pick_device
from fieldmark.vision.model import Model

# Under `among`, a photo is unknown when the classes left in hold less than this share of its probability.
LEAST_SHARE_AMONG = 0.02

Photos = Photo | Iterable[Photo]
Prediction = TypedDict("Prediction", {"class": str, "probability": float})


class Answer(TypedDict):
    """One photo's result: `error`, or else all the other keys."""

    image: str
    predictions: NotRequired[list[Prediction]]
    unknown: NotRequired[bool]
    familiarity: NotRequired[float]
    error: NotRequired[str]


@dataclass(frozen=True)
class Judgement:
    probabilities: Tensor  # (B, C), 0 for the classes left out.
    familiarity: Tensor  # (B,)
    unknown: Tensor  # (B,)


@dataclass(frozen=True)
class Question:
    """What the caller knows beyond the photo, and wants to be told."""

    allowed: Tensor  # (C,) bool
    shift: Tensor  # (C,), from the model's log-prior to the caller's.
    groups: list[str]  # The possible answers: the classes, or their groups at a rank.
    members: Tensor  # (C,), each class's group.
    top: int

    def judge(self, log_probabilities: Tensor, familiarity: Tensor) -> Judgement:
        scores = log_probabilities.cpu().double() + self.shift
        is_excluded = scores.softmax(dim=1)[:, self.allowed].sum(dim=1) < LEAST_SHARE_AMONG
        probabilities = scores.masked_fill(~self.allowed, -torch.inf).softmax(dim=1)
        return Judgement(probabilities, familiarity.cpu(), is_excluded | (familiarity.cpu() < 0))


class Classifier:
    """A loaded model, ready to answer."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @property
    def classes(self) -> list[str]:
        return self.model.classes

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
        """Name the class of each photo, in order. Photos are paths, folders, PIL images or RGB arrays.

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
        return (self.answer(name, features, question) for name, features in self.encode(photos))

    def names(self, table: PathLike | None) -> Names:
        return Names.read(table).over(self.model.embeddings.record.get("aliases", {}))

    def question(
        self,
        *,
        top: int = 5,
        among: ClassList | None = None,
        rank: str | None = None,
        prior: PathLike | None = None,
        names: PathLike | None = None,
    ) -> Question:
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
        shift = torch.zeros(len(self.classes))
        if prior is not None:
            wanted = torch.from_numpy(log_prior(prior, self.model.photo_counts(), matcher))
            shift = wanted - self.model.head.fusion.log_prior.cpu()
        return Question(torch.tensor([name in allowed for name in self.classes]), shift, *self.grouping(rank), top)

    def grouping(self, rank: str | None) -> tuple[list[str], Tensor]:
        """Give the groups at a rank, and each class's group. A class that has none stands for itself."""
        group_of: dict[str, str] = {}
        if rank is not None:
            ranks = groupings(self.model.embeddings)
            if value_key(rank) not in ranks:
                raise InputError(f"--rank: no fact '{rank}' groups this model's classes. {choose_from(rank, ranks)}")
            group_of = ranks[value_key(rank)]
        numbers: dict[str, int] = {}
        members = [numbers.setdefault(group_of.get(name, name), len(numbers)) for name in self.classes]
        return list(numbers), torch.tensor(members)

    def encode(self, photos: Photos) -> Iterator[tuple[str, Encoded | InputError]]:
        """Yield each photo's name, with its features as a batch of one or the reason that it has none."""
        for_names, for_pixels = tee(named_photos(photos))
        encoder = self.model.encoder
        device = encoder.mean.device
        batches = encode_batches(encoder, (photo for _, photo in for_pixels), precision=self.model.precision)
        for (name, _), result in zip(for_names, (item for batch in batches for item in batch), strict=True):
            if isinstance(result, InputError):
                yield name, result
            else:
                parts = (torch.tensor(part[None], device=device).float() for part in (result.vector, result.patches))
                yield name, Encoded(*parts)

    def answer(self, name: str, features: Encoded | InputError, question: Question) -> Answer:
        if isinstance(features, InputError):
            return {"image": name, "error": str(features)}
        judgement = question.judge(*self.model.head(features))
        totals = question.members.bincount(judgement.probabilities[0])
        possible = question.members[question.allowed].unique()
        best = possible[totals[possible].argsort(descending=True, stable=True)[: question.top]].tolist()
        return {
            "image": name,
            "predictions": [{"class": question.groups[g], "probability": float(f"{totals[g]:.6g}")} for g in best],
            "unknown": bool(judgement.unknown),
            "familiarity": round(float(judgement.familiarity), 4),
        }


def load(model: PathLike, *, device: str | None = None) -> Classifier:
    """Open a model's folder."""
    return Classifier(Model.load(Path(model).expanduser(), pick_device(device)))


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
) -> list[Answer]:
    """Load a model and name the class of each photo. See `Classifier.query`."""
    return load(model, device=device).query(photos, top=top, among=among, rank=rank, prior=prior, names=names)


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
        else:
            yield os.fspath(photo), photo
