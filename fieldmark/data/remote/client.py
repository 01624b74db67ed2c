"""Asking a web service politely, and remembering what it said."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit

from fieldmark.data.base.cache import CacheSection, digest
from fieldmark.data.base.errors import InputError
from fieldmark.data.base.progress import log, track
from fieldmark.data.base.version import __version__
from fieldmark.data.classes.embeddings import pack, unpack

Answer = TypeVar("Answer")

LONGEST_WAIT = 300
_WIKIMEDIA = (".wikipedia.org", ".wikidata.org", ".wikimedia.org")
_CACHE = CacheSection("downloads")


class Busy(Exception):
    """A failure that may pass."""

    def __init__(self, cause: str, retry_after: str | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


@dataclass
class Service:
    url: str
    contact: str = ""
    timeout: int = 120
    retries: int = 4
    refresh: bool = False

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise InputError("A service's address must be an http:// or https:// URL, with no password in it.")
        self.name = f"{parts.netloc}{parts.path}"  # Without its query, which may hold a key.
        # Wikimedia allows 200 requests a minute to a client that says who runs it, and 10 to any other.
        self._gap = (60 / (180 if self.contact else 9)) if f".{parts.hostname}".endswith(_WIKIMEDIA) else 0.01
        self._last_request: float | None = None
        self._refreshed: set[str] = set()

    @property
    def agent(self) -> str:
        contact = quote(self.contact, safe="@:/+ ")
        return f"fieldmark/{__version__}" + (f" ({contact})" if contact else "")

    def ask(self, request: Callable[[], Answer]) -> Answer:
        """Make a request in its turn, and again after a failure that may pass."""
        for attempt in range(self.retries + 1):
            self._wait_for_turn()
            try:
                return request()
            except HTTPError as error:
                if error.code != 429 and error.code < 500:
                    raise InputError(f"{self.name}: refused the request ({error}). Check the address.") from error
                failure = Busy(str(error), error.headers.get("Retry-After"))
            except (OSError, HTTPException) as error:
                failure = Busy(str(error) or type(error).__name__)
            except Busy as error:
                failure = error
            wait = _seconds(failure.retry_after, otherwise=2**attempt)
            if attempt == self.retries or wait > LONGEST_WAIT:
                break
            log.warning("%s: %s. Trying again in %.0f s.", self.name, failure, wait)
            time.sleep(wait)
        raise InputError(
            f"{self.name}: gave no usable answer ({failure}). Check the address and the network, and run this again "
            "later: what has been fetched is kept."
        )

    def remembered(
        self, kind: object, items: Iterable[str], fetch: Callable[[Sequence[str]], Mapping[str, Any]], *, size: int
    ) -> dict[str, Any]:
        """Give JSON for each item from the cache, or else from `fetch`, which is asked `size` items at a time."""
        keys = {item: digest(self.url, kind, item) for item in items}
        found = {
            item: unpack(entry["json"])
            for item, key in keys.items()
            if (not self.refresh or key in self._refreshed) and (entry := _CACHE.get(key))
        }
        missing = [item for item in keys if item not in found]
        for start in track(range(0, len(missing), size), f"Asking {self.name}", unit="requests"):
            fetched = fetch(missing[start : start + size])
            for item in missing[start : start + size]:
                entry = {"json": pack(fetched.get(item))}
                _CACHE.put(keys[item], entry)
                found[item] = unpack(entry["json"])
                self._refreshed.add(keys[item])
        return {item: found[item] for item in keys}

    def _wait_for_turn(self) -> None:
        if self._last_request is not None:
            time.sleep(max(0, self._last_request + self._gap - time.monotonic()))
        elif self._gap > 1:
            log.warning("%s allows 10 requests a minute, or 200 with --set contact=YOUR_EMAIL.", self.name)
        self._last_request = time.monotonic()


def _seconds(retry_after: str | None, *, otherwise: float) -> float:
    """Read a Retry-After header, which holds seconds or a date."""
    text = (retry_after or "").strip()
    try:
        return int(text) if text.isdecimal() else max(0, parsedate_to_datetime(text).timestamp() - time.time())
    except ValueError:
        return otherwise
