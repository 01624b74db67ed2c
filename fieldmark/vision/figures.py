"""What `evaluate` returns. Every accuracy is in percent."""

from typing import NotRequired, TypedDict

ClassFigures = TypedDict(
    "ClassFigures",
    {"class": str, "images": int, "training_photos": int, "precision": float, "recall": float, "f1": float},
)
ConfusedPair = TypedDict("ConfusedPair", {"class": str, "taken_for": str, "images": int})


class BandFigures(TypedDict):
    """Of the classes that had about as many training photos."""

    training_photos: str
    classes: int
    images: int
    mean_per_class: float
    confidence: float
    unknown: float


class OutsideFigures(TypedDict):
    """Of the photos of classes that the model may not name, for which "unknown" is the right answer."""

    classes: list[str]
    images: int
    unknown: float
    auroc: float  # How well familiarity tells them from the other photos.
    auroc_of_top_probability: float


class Evaluation(TypedDict):
    split: str
    images: int
    top1: float
    top5: float
    mean_per_class: float
    macro_f1: float
    ece: float  # The mean gap between confidence and accuracy.
    unknown: float
    # These four are there if some tested class had no training photos.
    zero_shot: NotRequired[float]  # On those classes, among only those.
    unseen: NotRequired[float]  # On those classes, among all.
    seen: NotRequired[float | None]  # On the other classes, among all.
    harmonic: NotRequired[float | None]
    streams: dict[str, float]
    ranks: dict[str, float]
    by_training_photos: list[BandFigures]
    confused: list[ConfusedPair]
    classes: list[ClassFigures]
    outside: NotRequired[OutsideFigures]
    left_out_as_fitted: int
    unreadable: list[dict[str, str]]
