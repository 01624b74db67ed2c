"""Requests to a web service: rate-limited, retried, redirected and cached."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from email.message import Message
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from typing import Any, NamedTuple, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from tenacity import RetryCallState, Retrying, retry_if_exception_type

from fieldmark.data.base.cache import Arrays, CacheSection, digest
from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import MAX_TEXT_BYTES
from fieldmark.data.base.progress import log, track
from fieldmark.data.base.version import __version__
from fieldmark.data.classes.embeddings import pack, unpack

Answer = TypeVar("Answer")

LONGEST_WAIT = 300
_SCHEMES = ("http", "https")
_WIKIMEDIA = (".wikipedia.org", ".wikidata.org", ".wikimedia.org")
_CACHE = CacheSection("downloads")


class TransientError(Exception):
    """A failure that may pass."""

    def __init__(self, cause: str, retry_after: str | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class Response(NamedTuple):
    status: int
    headers: Message
    content: bytes

    def excerpt(self) -> str:
        return " ".join([f"HTTP {self.status}", *self.content[:200].decode(errors="replace").split()])


class _RepeatPost(HTTPRedirectHandler):
    """urllib would follow with a GET that has no query, or not at all."""

    max_redirections = 5

    def redirect_request(self, req: Request, fp: Any, code: int, msg: str, headers: Any, newurl: str) -> Request | None:
        return Request(newurl, req.data, req.headers) if urlsplit(newurl).scheme in _SCHEMES else None


@dataclass
class Service:
    url: str
    contact: str = ""
    timeout: int = 120
    retries: int = 4
    refresh: bool = False

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if parts.scheme not in _SCHEMES or not parts.hostname or parts.username:
            raise InputError("A service's address must be an http:// or https:// URL, with no password in it.")
        self.name = f"{parts.netloc}{parts.path}"  # Without its query, which may hold a key.
        # Wikimedia allows 200 requests a minute to a client that says who runs it, and 10 to any other.
        self._gap = (60 / (180 if self.contact else 9)) if f".{parts.hostname}".endswith(_WIKIMEDIA) else 0.01
        self._last_request: float | None = None
        self._answers: dict[str, Arrays] = {}  # This run's, so that none is asked for twice without a cache.
        self._opener = build_opener(_RepeatPost)

    @property
    def agent(self) -> str:
        contact = quote(self.contact, safe="@:/+ ")
        return f"fieldmark/{__version__}" + (f" ({contact})" if contact else "")

    def ask(self, request: Callable[[], Answer]) -> Answer:
        """Make a request in its turn, and again after a failure that may pass."""
        retrying = Retrying(
            before=lambda _: self._wait_for_turn(),
            retry=retry_if_exception_type(TransientError),
            wait=_seconds_to_wait,
            stop=lambda state: state.attempt_number > self.retries or state.upcoming_sleep > LONGEST_WAIT,
            before_sleep=lambda state: log.warning(
                "%s: %s. Trying again in %.0f s.", self.name, _failure(state), state.upcoming_sleep
            ),
            sleep=time.sleep,
            reraise=True,
        )
        try:
            return retrying(request)
        except TransientError as error:
            raise InputError(
                f"{self.name}: gave no usable answer ({error}). Check the address and the network, and run this again "
                "later: what has been fetched is kept."
            ) from error

    def post(self, fields: Mapping[str, object], *, accept: str) -> Response:
        """Send a form, within `ask`. The status 500 is returned, because its text may say what to ask instead."""
        request = Request(self.url, urlencode(fields).encode(), {"User-Agent": self.agent, "Accept": accept})
        try:
            try:
                answer = self._opener.open(request, timeout=self.timeout)
            except HTTPError as error:
                answer = error
            with answer:
                response = Response(answer.status, answer.headers, answer.read(MAX_TEXT_BYTES))
        except (OSError, HTTPException) as error:
            raise TransientError(str(error) or type(error).__name__) from error
        if response.status == 429 or response.status > 500:
            raise TransientError(f"HTTP {response.status}", response.headers.get("Retry-After"))
        if 300 <= response.status < 500:
            raise InputError(f"{self.name}: refused the request ({response.excerpt()}). {_advice(response.status)}")
        return response

    def cached(
        self, kind: object, items: Iterable[str], fetch: Callable[[Sequence[str]], Mapping[str, Any]], *, size: int
    ) -> dict[str, Any]:
        """Give JSON for each item from the cache, or else from `fetch`, which is asked `size` items at a time."""
        keys = {item: digest(self.url, kind, item) for item in items}
        found = {
            item: unpack(entry["json"])
            for item, key in keys.items()
            if (entry := self._answers.get(key) or (None if self.refresh else _CACHE.get(key)))
        }
        missing = [item for item in keys if item not in found]
        for start in track(range(0, len(missing), size), f"Asking {self.name}", unit="requests"):
            fetched = fetch(missing[start : start + size])
            for item in missing[start : start + size]:
                entry = self._answers[keys[item]] = {"json": pack(fetched.get(item))}
                _CACHE.put(keys[item], entry)
                found[item] = unpack(entry["json"])
        return {item: found[item] for item in keys}

    def _wait_for_turn(self) -> None:
        if self._last_request is not None:
            time.sleep(max(0, self._last_request + self._gap - time.monotonic()))
        elif self._gap > 1:
            log.warning("%s allows 10 requests a minute, or 200 if FIELDMARK_CONTACT holds your email.", self.name)
        self._last_request = time.monotonic()


def _advice(status: int) -> str:
    if status < 400:
        return "It redirects too often, or to what is not http(s). Pass the final address."
    if status == 403:
        return "A service such as Wikimedia's must be told who is asking: set FIELDMARK_CONTACT to your email address."
    return "Check the address."


def _failure(state: RetryCallState) -> Any:
    return state.outcome and state.outcome.exception()


def _seconds_to_wait(state: RetryCallState) -> float:
    """Go by Retry-After, which holds seconds or a date, or else double the wait each time."""
    text = (_failure(state).retry_after or "").strip()
    try:
        return int(text) if text.isdecimal() else max(0, parsedate_to_datetime(text).timestamp() - time.time())
    except ValueError:
        return 2 ** (state.attempt_number - 1)
