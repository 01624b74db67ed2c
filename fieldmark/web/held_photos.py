"""Encoded photos, held in memory for a while, so that a page can ask again without sending them again."""

import asyncio
import secrets
from typing import NamedTuple

from fieldmark.pipelines.explain import EncodedPhoto

MOST_BYTES = 256 * 10**6
IDLE_SECONDS = 3600


class HeldPhoto(NamedTuple):
    encoded: EncodedPhoto
    jpeg: bytes  # A small copy to look at. The upload itself is never held.

    @property
    def size(self) -> int:
        features = self.encoded.features
        scores = (array for passes in self.encoded.passes for each in passes.scores for array in each)
        arrays = (features.vector, features.places, *features.patches, *scores)
        return len(self.jpeg) + sum(array.nbytes for array in arrays)


class HeldPhotos:
    """Forgets a photo once it has lain idle, and the longest idle when it is full. Use it on the event loop alone."""

    def __init__(self, most_bytes: int = MOST_BYTES, idle_seconds: float = IDLE_SECONDS) -> None:
        self._room, self._idle_seconds = most_bytes, idle_seconds
        self._held: dict[str, tuple[HeldPhoto, asyncio.TimerHandle]] = {}  # The longest idle first.

    def add(self, photo: HeldPhoto) -> str:
        """Give a key that cannot be guessed, since whoever has it can see the photo."""
        while self._held and self._room < photo.size:
            self.forget(next(iter(self._held)))
        self._hold(key := secrets.token_urlsafe(16), photo)
        return key

    def get(self, key: str) -> HeldPhoto | None:
        if photo := self.forget(key):
            self._hold(key, photo)
        return photo

    def forget(self, key: str) -> HeldPhoto | None:
        if key not in self._held:
            return None
        photo, timer = self._held.pop(key)
        timer.cancel()
        self._room += photo.size
        return photo

    def _hold(self, key: str, photo: HeldPhoto) -> None:
        self._held[key] = photo, asyncio.get_running_loop().call_later(self._idle_seconds, self.forget, key)
        self._room -= photo.size
