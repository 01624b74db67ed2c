"""Limits on uploads and on the queue, applied before a request's body is read."""

import asyncio
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fieldmark.data.base.settings import number

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


@dataclass(frozen=True)
class Limits:
    """docs/settings.md explains each of these."""

    max_upload_mb: float = number(50.0, least=0.001)
    max_megapixels: float = number(120.0, least=0.001)
    max_queue: int = number(32, least=1)
    upload_seconds: float = number(120.0, least=0.1)


class RequestLimits:
    def __init__(self, app: ASGIApp, settings: Limits) -> None:
        self.app, self.settings = app, settings
        self.in_progress = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        if scope.get("method") != "POST":
            await self.app(scope, receive, send_with_headers)
        elif self.in_progress >= self.settings.max_queue:
            busy = JSONResponse({"detail": "The server is busy. Try again in a moment."}, 503, {"Retry-After": "1"})
            await busy(scope, receive, send_with_headers)
        else:
            self.in_progress += 1
            try:
                await self.app(scope, self._limited(scope, receive), send_with_headers)
            finally:
                self.in_progress -= 1

    def _limited(self, scope: Scope, receive: Receive) -> Receive:
        limit, received = self.settings.max_upload_mb * 1e6, 0
        declared = int(Headers(scope=scope).get("content-length", 0))
        deadline = asyncio.get_running_loop().time() + self.settings.upload_seconds

        async def receive_within_limits() -> Message:
            nonlocal received
            if declared <= limit:
                try:
                    async with asyncio.timeout_at(deadline):  # A stalled upload must not hold its place for ever.
                        message = await receive()
                except TimeoutError:
                    raise HTTPException(408, "The upload took too long. Send a smaller photo.") from None
                received += len(message.get("body", b""))
                if received <= limit:
                    return message
            raise HTTPException(413, f"The upload is over {self.settings.max_upload_mb:g} MB. Send a smaller photo.")

        return receive_within_limits
