"""`explain`: why a model names a photo as it does."""

import os
from pathlib import Path

from fieldmark.data.class_lists import ClassList
from fieldmark.data.contrast import differences
from fieldmark.data.errors import InputError
from fieldmark.data.files import PathLike, check_output, replacing
from fieldmark.data.photos import Photo, load_photo, load_picture
from fieldmark.pipelines.query import Question, load
from fieldmark.report.explanation_page import explanation_page
from fieldmark.report.overlays import PICTURE_PIXELS
from fieldmark.vision.encoding import look
from fieldmark.vision.explanation import Explainer, Explanation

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
    path = None if out is None else check_output(out, ".png", ".html")
    is_file = isinstance(photo, str | os.PathLike)
    if path and isinstance(photo, str | os.PathLike) and path.resolve() == Path(photo).resolve():
        raise InputError(f"{path}: is the photo itself. Choose another --out.")
    try:
        picture = load_picture(photo, longest=PICTURE_PIXELS)
    except InputError as error:
        raise InputError(f"{photo if is_file else 'The photo'!s}: {error}") from error
    classifier = load(model, device=device)
    question = classifier.question(top=top, among=among, prior=prior, names=names)
    explanation = explain_photo(Explainer(classifier.model), photo, question)
    if path:
        with replacing(path) as file:
            if path.suffix.lower() == ".html":
                file.write(explanation_page(explanation, picture).encode(errors="replace"))
            else:
                from fieldmark.report.explanation_picture import explanation_png  # matplotlib is slow to import.

                file.write(explanation_png(explanation, picture))
    return explanation


def explain_photo(explainer: Explainer, photo: Photo, question: Question) -> Explanation:
    if question.top > MOST_CLASSES:
        raise InputError(f"--top {question.top}: an explanation has room for {MOST_CLASSES} classes at most.")
    model = explainer.model
    view = look(model.encoder, [load_photo(photo, size=model.encoder.spec.image_size)], model.precision)
    evidence = model.head.evidence(view.encoded())
    judgement = question.judge(*model.head.decide(evidence))
    probabilities = judgement.probabilities[0]
    order = [n for n in probabilities.argsort(descending=True, stable=True).tolist() if question.allowed[n]]
    cases = [explainer.case(view, evidence, number, float(probabilities[number])) for number in order[: question.top]]
    runner_up = model.classes[order[1]] if len(order) > 1 else None
    facts = model.embeddings.facts
    separating = differences(facts.get(cases[0].name, []), facts.get(runner_up or "", []))
    return Explanation(cases, bool(judgement.unknown), runner_up, separating)
