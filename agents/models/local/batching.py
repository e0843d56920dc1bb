"""Gathers the requests that are waiting for a local model into batches."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from agents.models.chat import Request
from agents.models.local.generator import Generator, Prompt
from agents.settings.model import ModelSettings
from storage.journal import Answer

_GATHER_SECONDS = 0.02
_LENGTH_SPREAD = 40  # Tokens beyond a batch's shortest prompt are read one step at a time, which is slow.


class LocalChat:
    """A local model that answers the oldest request first, together with others of like length."""

    def __init__(self, settings: ModelSettings) -> None:
        self._generator, self._batch_size = Generator(settings), settings.batch_size
        self._waiting: dict[asyncio.Future[Answer], Prompt] = {}
        self._thread = ThreadPoolExecutor(1)
        self._worker: asyncio.Task[None] | None = None

    async def complete(self, request: Request) -> Answer:
        """Wait for the request's turn in a batch."""
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting[future] = self._generator.prompt(request)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        try:
            return await future
        finally:
            self._waiting.pop(future, None)

    async def _work(self) -> None:
        while self._waiting:
            await asyncio.sleep(_GATHER_SECONDS)
            if not (batch := self._next_batch()):
                continue
            running = asyncio.wrap_future(self._thread.submit(self._generator.answer, list(batch.values())))
            await asyncio.wait([running])
            for position, future in enumerate(batch):
                if future.done():
                    continue
                if error := running.exception():
                    future.set_exception(error)
                else:
                    future.set_result(running.result()[position])

    def _next_batch(self) -> dict[asyncio.Future[Answer], Prompt]:
        if not self._waiting:
            return {}
        oldest = next(iter(self._waiting.values()))
        gaps = {f: abs(len(p.tokens) - len(oldest.tokens)) for f, p in self._waiting.items() if p.kind == oldest.kind}
        nearest = sorted(gaps, key=gaps.__getitem__)[: self._batch_size]
        return {future: self._waiting.pop(future) for future in nearest if gaps[future] <= _LENGTH_SPREAD}
