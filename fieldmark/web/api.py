"""The JSON API, and the page that uses it. docs/shipping.md describes each route."""

import asyncio
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

from fastapi import FastAPI, Form, HTTPException, UploadFile

from fieldmark.data.base.errors import InputError
from fieldmark.data.classes.fact_text import describe
from fieldmark.data.photos.boxes import in_box
from fieldmark.data.photos.decoding import Photo, load_picture, upright_size
from fieldmark.pipelines.explain import explain_photo
from fieldmark.pipelines.neighbours import nearest_classes
from fieldmark.pipelines.shared.classifier import Classifier
from fieldmark.report.explanation_page import explanation_fragment
from fieldmark.report.overlays import PICTURE_PIXELS
from fieldmark.vision.explain.explanation import Explainer
from fieldmark.web.app import new_app, with_page
from fieldmark.web.batcher import Batcher
from fieldmark.web.limits import Limits

Top = Annotated[int, Form(ge=1, description="How many classes to list.")]
OneBox = Annotated[str, Form(description="The subject's left, top, right and bottom, between commas.")]
Among = Annotated[str, Form(description="The only classes that can be right, one a line.")]


def create_app(classifier: Classifier, settings: Limits, *, hosts: Sequence[str]) -> FastAPI:
    """Make the app. It answers only requests that call it by one of `hosts`."""
    app = new_app(settings, hosts=hosts)
    model, batcher, explainer = classifier.models[0], Batcher(classifier), Explainer(classifier.models[0])

    async def read(upload: UploadFile, box: str) -> Photo:
        content = await upload.read()
        with suppress(InputError):  # Whatever else is wrong with it is told in its answer.
            if math.prod(upright_size(content)) > 1e6 * settings.max_megapixels:
                raise HTTPException(
                    413, f"The photo has over {settings.max_megapixels:g} megapixels. Send a smaller one."
                )
        return in_box(content, box or None, classifier.crop_to_box)

    @app.get("/api/classes")
    def classes() -> list[dict[str, Any]]:
        """List the classes, each with its number of training photos."""
        return [{"class": name, "photos": count} for name, count in model.photo_counts().items()]

    @app.get("/api/class")
    def one_class(name: str) -> dict[str, Any]:
        """Give a class's facts, and its nearest classes in each space."""
        found = classifier.names(None).match([name], model.classes).get(name)
        if found is None:
            raise HTTPException(404, f"There is no class '{name}'. /api/classes lists them.")
        return {
            "class": found,
            "photos": model.photo_counts()[found],
            "facts": describe(model.embeddings.facts.get(found, [])),
            "neighbours": nearest_classes(model.embeddings, model.classes.index(found)),
        }

    @app.post("/api/query")
    async def query(
        photo: list[UploadFile], top: Top = 5, among: Among = "", rank: Annotated[str, Form()] = "", box: OneBox = ""
    ) -> Any:
        """Name the class of each uploaded photo, as `fieldmark query --format json` does."""
        options = await asyncio.to_thread(classifier.options, top=top, among=_lines(among), rank=rank or None)
        uploads = [(file.filename or "", await read(file, box)) for file in photo]
        return await asyncio.gather(*(batcher.answer(name, content, options) for name, content in uploads))

    @app.post("/api/explain")
    async def explain(photo: UploadFile, top: Top = 2, among: Among = "", box: OneBox = "") -> dict[str, Any]:
        """Make the case for an uploaded photo's leading classes, as figures and as a piece of HTML."""
        content = await read(photo, box)

        def work() -> dict[str, Any]:
            options = classifier.options(top=top, among=_lines(among))
            try:
                picture = load_picture(content, longest=PICTURE_PIXELS)
            except InputError as error:
                raise InputError(f"{photo.filename}: {error}") from error
            explanation = explain_photo(classifier, explainer, content, options)
            return explanation.summary() | {"html": explanation_fragment(explanation, picture)}

        return await batcher.run(work)

    return with_page(app, "static")


def _lines(text: str) -> list[str] | None:
    # Always a list: a lone string would be taken for the path of a file of names.
    return [line for line in text.splitlines() if line.strip()] or None
