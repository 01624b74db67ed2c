"""`explain`: why a model names a photo as it does."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike, check_output, replacing
from fieldmark.data.classes.class_lists import ClassList
from fieldmark.data.classes.readable import readable_names
from fieldmark.data.photos.boxes import Box, in_box
from fieldmark.data.photos.decoding import Photo, load_picture
from fieldmark.pipelines.observer.guide import Given
from fieldmark.pipelines.shared.classifier import Classifier, load
from fieldmark.pipelines.shared.query_options import QueryOptions
from fieldmark.pipelines.shared.settings import QuerySettings
from fieldmark.report.explanation_page import PAGE_PIXELS, ExplanationPage
from fieldmark.report.headline import Among, Headline, headline
from fieldmark.report.overlays import PICTURE_PIXELS
from fieldmark.vision.encoder.encoder import Encoded
from fieldmark.vision.encoder.outputs import Extractor, PhotoFeatures, Scores, averaged
from fieldmark.vision.explain.explanation import Explainer, Explanation
from fieldmark.vision.hardware import explaining_full_memory
from fieldmark.vision.ladder import Passes
from fieldmark.vision.model import Model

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
    given: Given | None = None,
    names: PathLike | None = None,
    device: str | None = None,
    settings: QuerySettings | None = None,
) -> Explanation:
    """Make the case for a photo's `top` leading classes, and draw it in `out`, a .png or .html file.

    Args:
        box: the subject's left, top, right and bottom, as a table would give them to `query`.
        given: what the observer knows, as for `query`.
    """
    path = None if out is None else check_output(out, ".png", ".html", inputs=[photo])
    classifier = load(model, device=device, settings=settings)
    name = photo if isinstance(photo, str | os.PathLike) else "The photo"
    photo = in_box(photo, box, classifier.crop_to_box)
    is_page = path is not None and path.suffix.lower() == ".html"
    try:
        picture = load_picture(photo, longest=PAGE_PIXELS if is_page else PICTURE_PIXELS)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    options = classifier.options(top=top, among=among, prior=prior, given=given, names=names)
    explainer = Explainer(classifier.models[0])
    encoded = encode_photo(classifier, explainer, photo)
    explanation = explain_encoded(explainer, encoded, options)
    if path:
        with replacing(path) as file:
            if is_page:
                titles = readable_names(classifier.classes)
                page = ExplanationPage(
                    explanation, headline_of(encoded.scores(options), options, titles), titles, picture
                )
                file.write(page.whole().encode(errors="replace"))
            else:
                from fieldmark.report.explanation_picture import explanation_png  # matplotlib is slow to import.

                file.write(explanation_png(explanation, picture))
    return explanation


class EncodedPhoto(NamedTuple):
    """All that depends on the photo alone, so that it can be explained again under other options."""

    features: PhotoFeatures
    passes: list[Passes]  # Of each model, for a batch of one.
    subject: Box | None

    def scores(self, options: QueryOptions) -> Scores:
        return Scores(*(part[0] for part in averaged([each.answer(options.bias) for each in self.passes])))


@explaining_full_memory()
def encode_photo(classifier: Classifier, explainer: Explainer, photo: Photo) -> EncodedPhoto:
    """An ensemble gives the scores, and the explainer's model all the rest."""
    features = _features(explainer.model.extractor, photo)
    others = (_features(model.extractor, photo) for model in classifier.models[1:])
    passes = [passes_of(model, own, photo) for model, own in zip(classifier.models, [features, *others], strict=True)]
    return EncodedPhoto(features, passes, explainer.subject(photo))


def _features(extractor: Extractor, photo: Photo) -> PhotoFeatures:
    (features,) = extractor.features([photo])
    if isinstance(features, InputError):
        raise features
    return features


def passes_of(model: Model, features: PhotoFeatures, photo: Photo) -> Passes:
    device, small = model.encoder.device, model.small_extractor
    encoded = Encoded.of(features, device)
    shrunk = Encoded.of(_features(small, photo), device) if small else None
    return model.passes(model.score(encoded)[0], encoded, shrunk)


@explaining_full_memory()
def explain_encoded(explainer: Explainer, photo: EncodedPhoto, options: QueryOptions) -> Explanation:
    if options.top > MOST_CLASSES:
        raise InputError(f"--top {options.top}: an explanation has room for {MOST_CLASSES} classes at most.")
    model = explainer.model
    encoded = Encoded.of(photo.features, model.encoder.device)
    _, streams = model.score(encoded)
    probabilities, unknown = options.judge(scores := photo.scores(options))
    order = [n for n in np.argsort(-probabilities, kind="stable").tolist() if options.allowed[n]]
    # With one class left, its rival is the likeliest of those that were left out.
    leaders = list(dict.fromkeys([*order[:2], *np.argsort(-scores.log_probabilities)[:2].tolist()]))
    cases = [
        explainer.case(encoded, streams, n, leaders[n == leaders[0]], float(probabilities[n]))
        for n in order[: options.top]
    ]
    runner_up = model.classes[order[1]] if len(order) > 1 else None
    return Explanation(cases, bool(unknown), runner_up, explainer.differences(cases[0].name, runner_up), photo.subject)


def headline_of(scores: Scores, options: QueryOptions, names: Mapping[str, str], *, verb: str = "listed") -> Headline:
    """Word the answer. `names` has each class's readable name, and `verb` says how any were picked out."""
    unrestricted, _ = replace(options, allowed=np.ones_like(options.allowed)).judge(scores)
    among = Among(names, int(options.allowed.sum()), float(unrestricted[options.allowed].max()), verb)
    return headline(replace(options, top=2).answer("", scores), among)
