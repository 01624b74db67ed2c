"""Listening for the page and the API."""

import ipaddress
import socket

import uvicorn

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike
from fieldmark.data.base.progress import log
from fieldmark.data.base.settings import override
from fieldmark.pipelines.shared.classifier import load
from fieldmark.pipelines.shared.settings import ServeSettings
from fieldmark.web.api import create_app
from fieldmark.web.limits import Limits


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
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another --port or --host."
        ) from error
    with listener:
        address, port = listener.getsockname()[:2]
        name = f"[{host}]" if ":" in host else host
        # A web page elsewhere can point its own name at this machine, but cannot make the browser send ours.
        hosts = [name, "localhost", "127.0.0.1"] if ipaddress.ip_address(address).is_loopback else ["*"]
        if hosts == ["*"]:
            log.warning("Anyone who can reach this machine can use the model: there is no login.")
        app = create_app(classifier, limits, hosts=hosts)
        log.warning("Serving on http://%s:%d/ until Ctrl-C.", name, port)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
