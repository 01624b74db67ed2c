"""Listening for the pages and the API."""

import ipaddress
import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike
from fieldmark.data.base.progress import log
from fieldmark.data.base.settings import override
from fieldmark.pipelines.shared.classifier import load
from fieldmark.pipelines.shared.settings import ServeSettings
from fieldmark.web.api import create_app
from fieldmark.web.limits import Limits

_LOOPBACK = "127.0.0.1"


def serve(
    model: PathLike,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    device: str | None = None,
    settings: ServeSettings | None = None,
) -> None:
    """Serve a model until interrupted."""
    limits, classifier = override(Limits(), settings or {}), load(model, device=device)
    with _listening(host, port) as listener:
        _run(listener, host, lambda hosts: create_app(classifier, limits, hosts=hosts))


def review(
    model: PathLike,
    folder: PathLike,
    *,
    out: PathLike,
    photos: PathLike | None = None,
    port: int = 8000,
    device: str | None = None,
) -> None:
    """Serve a page, to this machine alone, on which to label a folder's photos. It runs until interrupted.

    Args:
        out: the table of labels. An earlier one is carried on.
        photos: the model's training photos, to show as examples and to check for wrong labels.
    """
    from fieldmark.pipelines.review import opened_review  # `serve` has no need of these.
    from fieldmark.web.review_api import create_review_app

    with (
        _listening(_LOOPBACK, port) as listener,
        opened_review(model, folder, out=out, photos=photos, device=device) as opened,
    ):
        _run(listener, _LOOPBACK, lambda hosts: create_review_app(opened, hosts=hosts))


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        other = "--port" if host == _LOOPBACK else "--port or --host"
        raise InputError(f"Cannot listen on {host}:{port} ({error.strerror}). Choose another {other}.") from error
    # asyncio sets this only on sockets of its own making. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _run(listener: socket.socket, host: str, make_app: Callable[[list[str]], FastAPI]) -> None:
    address, port = listener.getsockname()[:2]
    name = f"[{host}]" if ":" in host else host
    # A web page elsewhere can point its own name at this machine, but cannot make the browser send ours.
    hosts = [name, "localhost", _LOOPBACK] if ipaddress.ip_address(address).is_loopback else ["*"]
    if hosts == ["*"]:
        log.warning("Anyone who can reach this machine can use the model: there is no login.")
    app = make_app(hosts)
    log.warning("Serving on http://%s:%d/ until Ctrl-C.", name, port)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
