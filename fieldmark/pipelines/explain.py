"""`explain`: why a model names a photo as it does."""

import os
from collections.abc import Sequence

import numpy as np

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike, check_output, replacing
from fieldmark.data.classes.class_lists import ClassList
from fieldmark.data.classes.fact_text import differences
from fieldmark.data.photos.boxes import in_box
from fieldmark.data.photos.decoding import Photo, load_picture
from fieldmark.pipelines.shared.classifier import Classifier, load
from fieldmark.pipelines.shared.query_options import QueryOptions
from fieldmark.pipelines.shared.settings import QuerySettings
from fieldmark.report.explanation_page import explanation_page
from fieldmark.report.overlays import PICTURE_PIXELS
from fieldmark.vision.encoder.encoder import Encoded
from fieldmark.vision.encoder.outputs import Scores
from fieldmark.vision.explain.explanation import Explainer, Explanation
from fieldmark.vision.hardware import explaining_full_memory

MOST_CLASSES = 10


def explain(
    model: PathLike,
    photo: Photo,
    *,
    out: PathLike | None = None,
    box: str | Sequence[float] | None = None,
    top: int = 2,
    among: ClassList | None = None,
    prior: PathLike | None = None,
    names: PathLike | None = None,
    device: str | None = None,
    settings: QuerySettings | None = None,
) -> Explanation:
    """Make the case for a photo's `top` leading classes, and draw it in `out`, a .png or .html file.

    Args:
        box: the subject's left, top, right and bottom, as a table would give them to `query`.
    """
    path = None if out is None else check_output(out, ".png", ".html", inputs=[photo])
    classifier = load(model, device=device, settings=settings)
    name = photo if isinstance(photo, str | os.PathLike) else "The photo"
    photo = in_box(photo, box, classifier.crop_to_box)
    try:
        picture = load_picture(photo, longest=PICTURE_PIXELS)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    options = classifier.options(top=top, among=among, prior=prior, names=names)
    explanation = explain_photo(classifier, Explainer(classifier.models[0]), photo, options)
    if path:
        with replacing(path) as file:
            if path.suffix.lower() == ".html":
                file.write(explanation_page(explanation, picture).encode(errors="replace"))
            else:
                from fieldmark.report.explanation_picture import explanation_png  # matplotlib is slow to import.

                file.write(explanation_png(explanation, picture))
    return explanation


@explaining_full_memory()
def explain_photo(classifier: Classifier, explainer: Explainer, photo: Photo, options: QueryOptions) -> Explanation:
    """An ensemble gives the classes and their probabilities, and the explainer's model all the rest."""
    if options.top > MOST_CLASSES:
        raise InputError(f"--top {options.top}: an explanation has room for {MOST_CLASSES} classes at most.")
    model = explainer.model
    (features,) = explainer.extractor.features([photo])
    if isinstance(features, InputError):
        raise features
    encoded = Encoded.of(features, model.encoder.device)
    batch, streams = model.score(encoded)
    scores = Scores(*(part[0] for part in batch))
    if len(classifier.models) > 1:
        (scores,) = (found for found in classifier.scores([photo]) if isinstance(found, Scores))
    probabilities, unknown = options.judge(scores)
    order = [n for n in np.argsort(-probabilities, kind="stable").tolist() if options.allowed[n]]
    cases = [explainer.case(encoded, streams, n, float(probabilities[n])) for n in order[: options.top]]
    runner_up = model.classes[order[1]] if len(order) > 1 else None
    facts = model.embeddings.facts
    separating = differences(facts.get(cases[0].name, []), facts.get(runner_up or "", []))
    return Explanation(cases, bool(unknown), runner_up, separating, explainer.subject(photo))
