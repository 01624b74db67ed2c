"""`query`: naming the class of photos."""

from fieldmark.data.base.files import PathLike
from fieldmark.data.classes.class_lists import ClassList
from fieldmark.pipelines.observer.guide import Given
from fieldmark.pipelines.shared.classifier import load
from fieldmark.pipelines.shared.photo_inputs import Photos
from fieldmark.pipelines.shared.query_options import Answer
from fieldmark.pipelines.shared.settings import QuerySettings


def query(
    model: PathLike,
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
    device: str | None = None,
    settings: QuerySettings | None = None,
) -> list[Answer]:
    """Load a model and name the class of each photo. See `Classifier.query`."""
    classifier = load(model, device=device, settings=settings)
    return classifier.query(
        photos,
        top=top,
        among=among,
        rank=rank,
        prior=prior,
        given=given,
        names=names,
        root=root,
        min_confidence=min_confidence,
    )
