"""What both of the web apps have: limits, errors as JSON, and a page."""

import mimetypes
import re
from collections.abc import Sequence
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.middleware.trustedhost import TrustedHostMiddleware

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.version import __version__
from fieldmark.report.pages import render
from fieldmark.web.limits import Limits, RequestLimits

_HERE = Path(__file__).parent
_SENTENCE_WITH_A_FLAG = re.compile(r"(?<=[.?!])\s[^.?!\n]* --[a-z][^\n]*?(?:\.(?=\s|$)|$)|\n[^.?!'\n]* --[a-z][^\n]*")


def without_flags(error: InputError) -> str:
    """Name a form's field where a message names its option, and drop advice that only a command line can follow."""
    return _SENTENCE_WITH_A_FLAG.sub("", error.args[0]).removeprefix("--")


def new_app(limits: Limits, *, hosts: Sequence[str]) -> FastAPI:
    """Make an app that answers only requests that call it by one of `hosts`."""
    # FastAPI's documentation pages load scripts from another host, so only their /openapi.json is served.
    app = FastAPI(title="fieldmark", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(RequestLimits, settings=limits)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)

    @app.exception_handler(InputError)
    def mistake(_: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": without_flags(error)}, 400)

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> JSONResponse:
        return JSONResponse({"detail": "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())}, 400)

    return app


def with_page(app: FastAPI, folder: str) -> FastAPI:
    """Serve a folder of static files at the root, beside what the pages share. It must come after every route."""

    @app.get("/style.css", include_in_schema=False)
    def style() -> Response:
        return Response(render("style.css"), media_type="text/css")

    # Windows' registry often calls scripts text/plain, which browsers then refuse to run.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/common", StaticFiles(directory=_HERE / "common"))
    app.mount("/", StaticFiles(directory=_HERE / folder, html=True))
    return app
