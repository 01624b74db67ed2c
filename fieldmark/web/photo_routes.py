"""The routes that name photos and explain them."""

import asyncio
import io
import math
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, HTTPException, Response, UploadFile
from PIL import Image

from fieldmark.data.base.errors import InputError
from fieldmark.data.classes.readable import readable_names
from fieldmark.data.photos.boxes import in_box
from fieldmark.data.photos.decoding import Photo, load_picture, upright_size
from fieldmark.pipelines.explain import encode_photo, explain_encoded, headline_of
from fieldmark.pipelines.shared.classifier import Classifier
from fieldmark.pipelines.shared.query_options import QueryOptions
from fieldmark.report.explanation_page import PAGE_PIXELS, ExplanationPage
from fieldmark.report.headline import Headline
from fieldmark.report.pages import as_jpeg
from fieldmark.vision.explain.explanation import Explainer
from fieldmark.web.batcher import Batcher
from fieldmark.web.held_photos import IDLE_SECONDS, HeldPhoto, HeldPhotos
from fieldmark.web.limits import Limits

Top = Annotated[int, Form(ge=1, description="How many classes to list.")]
OneBox = Annotated[str, Form(description="The subject's left, top, right and bottom, between commas.")]
Among = Annotated[str, Form(description="The only classes that can be right, one a line.")]
Given = Annotated[list[str] | None, Form(description="What the observer knows, as FACT=VALUE, one a line or a field.")]

_CASES_ON_THE_PAGE = 2


def photo_routes(classifier: Classifier, explainer: Explainer, limits: Limits) -> APIRouter:
    routes, batcher, held = APIRouter(), Batcher(classifier), HeldPhotos()
    names = readable_names(classifier.classes)

    async def read(upload: UploadFile, box: str) -> Photo:
        content = await upload.read()
        with suppress(InputError):  # Whatever else is wrong with it is told in its answer.
            if math.prod(upright_size(content)) > 1e6 * limits.max_megapixels:
                raise HTTPException(
                    413, f"The photo has over {limits.max_megapixels:g} megapixels. Send a smaller one."
                )
        return in_box(content, box or None, classifier.crop_to_box)

    async def encode(upload: UploadFile, box: str) -> HeldPhoto:
        content = await read(upload, box)

        def work() -> HeldPhoto:
            try:
                jpeg = as_jpeg(load_picture(content, longest=PAGE_PIXELS))
            except InputError as error:
                raise InputError(f"{upload.filename}: {error}") from error
            return HeldPhoto(encode_photo(classifier, explainer, content), jpeg)

        return await batcher.run(work)

    async def options_of(top: int, among: str, given: list[str] | None, rank: str = "") -> QueryOptions:
        stated = _lines("\n".join(given or ()))
        return await asyncio.to_thread(
            classifier.options, top=top, among=_lines(among), rank=rank or None, given=stated
        )

    def page_of(photo: HeldPhoto, options: QueryOptions, headline: Headline) -> ExplanationPage:
        explanation = explain_encoded(explainer, photo.encoded, options)
        return ExplanationPage(explanation, headline, names, Image.open(io.BytesIO(photo.jpeg)))

    async def held_photo(key: str) -> HeldPhoto:
        if (photo := held.get(key)) is None:
            raise HTTPException(404, "The server no longer holds this photo. Send it again.")
        return photo

    @routes.post("/query")
    async def query(
        photo: list[UploadFile],
        top: Top = 5,
        among: Among = "",
        given: Given = None,
        rank: Annotated[str, Form()] = "",
        box: OneBox = "",
    ) -> Any:
        """Name the class of each uploaded photo, as `fieldmark query --format json` does."""
        options = await options_of(top, among, given, rank)
        uploads = [(file.filename or "", await read(file, box)) for file in photo]
        return await asyncio.gather(*(batcher.answer(name, content, options) for name, content in uploads))

    @routes.post("/explain")
    async def explain(
        photo: UploadFile, top: Top = 2, among: Among = "", given: Given = None, box: OneBox = ""
    ) -> dict[str, Any]:
        """Make the case for an uploaded photo's leading classes, as figures and as a piece of HTML."""
        options, uploaded = await options_of(top, among, given), await encode(photo, box)

        def work() -> dict[str, Any]:
            page = page_of(uploaded, options, headline_of(uploaded.encoded.scores(options), options, names))
            return page.explanation.summary() | {"html": page.fragment()}

        return await batcher.run(work)

    @routes.post("/photos")
    async def hold(photo: UploadFile, box: OneBox = "") -> dict[str, str]:
        """Encode a photo, and hold the result under a key."""
        return {"key": held.add(await encode(photo, box))}

    @routes.get("/photos/{key}")
    async def picture(photo: Annotated[HeldPhoto, Depends(held_photo)]) -> Response:
        """Give a small, upright copy of a held photo."""
        return Response(photo.jpeg, 200, {"Cache-Control": f"private, max-age={IDLE_SECONDS}"}, "image/jpeg")

    @routes.delete("/photos/{key}")
    async def forget(key: str) -> dict[str, bool]:
        """Drop a held photo at once."""
        return {"was_held": held.forget(key) is not None}

    @routes.post("/photos/{key}/answer")
    async def answer(
        key: str,
        photo: Annotated[HeldPhoto, Depends(held_photo)],
        top: Top = 5,
        among: Among = "",
        given: Given = None,
        explained: Annotated[bool, Form(description="Whether to draw the explanation too.")] = False,
    ) -> dict[str, Any]:
        """Name a held photo's class, as `query` does and as a sentence, without encoding it again."""
        options = await options_of(top, among, given)
        scores = photo.encoded.scores(options)

        def work() -> dict[str, Any]:
            headline = headline_of(scores, options, names, verb="ticked")
            found = {**options.answer(key, scores), "headline": asdict(headline)}
            if explained:
                page = page_of(photo, replace(options, top=_CASES_ON_THE_PAGE), headline)
                found["html"] = page.parts(f"api/photos/{key}")
            return found

        return await (batcher.run(work) if explained else asyncio.to_thread(work))

    return routes


def _lines(text: str) -> list[str] | None:
    # Always a list: a lone string would be taken for the path of a file of names.
    return [line for line in text.splitlines() if line.strip()] or None
