"""Sharing the model among requests.

In torch, one thread runs it on whatever photos have arrived since its last batch. In int8, each photo takes the
next free core, since a batch would leave cores idle while its last photo finished.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fieldmark.data.base.threads import cores
from fieldmark.data.photos.decoding import Photo
from fieldmark.pipelines.shared.classifier import Classifier
from fieldmark.pipelines.shared.query_options import Answer, QueryOptions

Result = TypeVar("Result")


class Batcher:
    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier
        self._thread, self._cores = ThreadPoolExecutor(1), ThreadPoolExecutor(cores())
        self._waiting: list[tuple[str, Photo, QueryOptions, asyncio.Future[Answer]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def run(self, work: Callable[[], Result]) -> Result:
        """Do any other work that uses the model, between two batches."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def answer(self, name: str, photo: Photo, options: QueryOptions) -> asyncio.Future[Answer]:
        loop = asyncio.get_running_loop()
        if self._classifier.in_int8:
            return loop.run_in_executor(
                self._cores, lambda: options.answer(name, next(self._classifier.scores([photo], options.bias)))
            )
        future: asyncio.Future[Answer] = loop.create_future()
        self._waiting.append((name, photo, options, future))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._waiting:
            await self._answer_waiting()

    async def _answer_waiting(self) -> None:
        (names, photos, each_options, futures), self._waiting = zip(*self._waiting, strict=True), []

        def work() -> list[Answer]:
            return list(map(QueryOptions.answer, each_options, names, self._classifier.scores(photos)))

        try:
            answers = await self.run(work)
        except Exception as error:  # It belongs to the waiting requests, which would otherwise hang.
            for future in futures:
                if not future.done():
                    future.set_exception(error)
            return
        for future, answer in zip(futures, answers, strict=True):
            if not future.done():
                future.set_result(answer)
