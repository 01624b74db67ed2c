"""The routes of the `review` page."""

import threading
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, Header, HTTPException
from fastapi.responses import JSONResponse, Response

from fieldmark.pipelines.review import Review
from fieldmark.report.pages import as_jpeg
from fieldmark.web.app import new_app, with_page
from fieldmark.web.limits import Limits

_SMALL, _LARGE = 400, 1400


def _from_this_page(host: Annotated[str, Header()], origin: Annotated[str, Header()] = "") -> None:
    """A browser names the site behind every POST, and no page can change that."""
    if origin != f"http://{host}":
        raise HTTPException(403, "Labels can be changed only from the review page itself.")


def create_review_app(review: Review, *, hosts: Sequence[str]) -> FastAPI:
    app, one_at_a_time = new_app(Limits(max_upload_mb=0.01), hosts=hosts), threading.Lock()
    guarded = [Depends(_from_this_page)]

    @app.exception_handler(OSError)
    def unwritten(_: object, error: OSError) -> JSONResponse:
        advice = "Close the table in any other program, check the disk's free space, and try again."
        return JSONResponse({"detail": f"That was not saved ({error.strerror}). {advice}"}, 507)

    @app.post("/api/round", dependencies=guarded)
    def next_round() -> Any:
        with one_at_a_time:
            return review.next_round()

    @app.post("/api/label", dependencies=guarded)
    def label(photo: Annotated[int, Body()], name: Annotated[str | None, Body()] = None) -> Any:
        with one_at_a_time:
            return {"name": review.label(photo, name)}

    @app.post("/api/undo", dependencies=guarded)
    def undo() -> Any:
        with one_at_a_time:
            return review.undo()

    @app.get("/photo/{row}")
    def photo(row: int, large: bool = False) -> Response:

        return Response(as_jpeg(review.picture(row, longest=_LARGE if large else _SMALL)), media_type="image/jpeg")

    return with_page(app, "review")
