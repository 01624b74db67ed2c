"""`explain`: why a model names a photo as it does."""

import os

import numpy as np

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike, check_output, replacing
from fieldmark.data.classes.class_lists import ClassList
from fieldmark.data.classes.fact_text import differences
from fieldmark.data.photos.decoding import Photo, load_picture
from fieldmark.pipelines.query import Classifier, load
from fieldmark.pipelines.shared.query_options import QueryOptions
from fieldmark.report.explanation_page import explanation_page
from fieldmark.report.overlays import PICTURE_PIXELS
from fieldmark.vision.encoder.encoder import Encoded
from fieldmark.vision.encoder.outputs import Scores
from fieldmark.vision.explain.explanation import Explainer, Explanation

MOST_CLASSES = 10


def explain(
    model: PathLike,
    photo: Photo,
    *,
    out: PathLike | None = None,
    top: int = 2,
    among: ClassList | None = None,
    prior: PathLike | None = None,
    names: PathLike | None = None,
    device: str | None = None,
) -> Explanation:
    """Make the case for a photo's `top` leading classes, and draw it in `out`, a .png or .html file."""
    path = None if out is None else check_output(out, ".png", ".html", inputs=[photo])
    is_file = isinstance(photo, str | os.PathLike)
    try:
        picture = load_picture(photo, longest=PICTURE_PIXELS)
    except InputError as error:
        raise InputError(f"{photo if is_file else 'The photo'!s}: {error}") from error
    classifier = load(model, device=device)
    question = classifier.question(top=top, among=among, prior=prior, names=names)
    explanation = explain_photo(classifier, Explainer(classifier.models[0]), photo, question)
    if path:
        with replacing(path) as file:
            if path.suffix.lower() == ".html":
                file.write(explanation_page(explanation, picture).encode(errors="replace"))
            else:
                from fieldmark.report.explanation_picture import explanation_png  # matplotlib is slow to import.

                file.write(explanation_png(explanation, picture))
    return explanation


def explain_photo(classifier: Classifier, explainer: Explainer, photo: Photo, question: QueryOptions) -> Explanation:
    """An ensemble gives the classes and their probabilities, and the explainer's model all the rest."""
    if question.top > MOST_CLASSES:
        raise InputError(f"--top {question.top}: an explanation has room for {MOST_CLASSES} classes at most.")
    model = explainer.model
    (features,) = explainer.extractor.features([photo])
    if isinstance(features, InputError):
        raise features
    encoded = Encoded.of(features, model.encoder.device)
    evidence = model.head.evidence(encoded)
    scores = Scores(*(part[0].cpu().numpy() for part in model.head.decide(evidence)))
    if len(classifier.models) > 1:
        (scores,) = (found for found in classifier.scores([photo]) if isinstance(found, Scores))
    probabilities, unknown = question.judge(scores)
    order = [n for n in np.argsort(-probabilities, kind="stable").tolist() if question.allowed[n]]
    cases = [explainer.case(encoded, evidence, n, float(probabilities[n])) for n in order[: question.top]]
    runner_up = model.classes[order[1]] if len(order) > 1 else None
    facts = model.embeddings.facts
    separating = differences(facts.get(cases[0].name, []), facts.get(runner_up or "", []))
    return Explanation(cases, bool(unknown), runner_up, separating, explainer.subject(photo))
