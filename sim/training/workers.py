"""Where training jobs run: as Ray tasks, or one at a time in this process."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, Protocol

from agents.training.course import Course, Files, Fitted, Tell
from sim.engine.ray_start import connected
from sim.scenario.engine import EngineSettings

Answerer = Callable[[Any], Awaitable[Any]]


class Workers(Protocol):
    """Runs up to `slots` jobs at a time."""

    slots: int

    async def run(self, job: Callable[[Tell], Fitted], answer: Answerer) -> Fitted:
        """Run a job, whose messages go to `answer`."""


def fit_job(course: Course, checkpoint: Files | None, sharers: int, tell: Tell) -> Fitted:
    """Call `fit`, so that torch is imported only where the job runs."""
    from agents.training.fitting import fit

    return fit(course, checkpoint, sharers, tell)


class _Thread:
    slots = 1

    async def run(self, job: Callable[[Tell], Fitted], answer: Answerer) -> Fitted:
        loop, abandoned = asyncio.get_running_loop(), threading.Event()

        async def answered(message: Any) -> Any:
            return await answer(message)

        def tell(message: Any) -> Any:
            if abandoned.is_set():
                raise asyncio.CancelledError
            return asyncio.run_coroutine_threadsafe(answered(message), loop).result()

        try:
            return await asyncio.to_thread(job, tell)
        finally:
            abandoned.set()


@contextmanager
def open_workers(settings: EngineSettings) -> Iterator[Workers]:
    """Start the workers that `engine` asks for, and stop them afterwards."""
    if not settings.shards:
        yield _Thread()
        return
    with connected(settings.address):
        from sim.engine.ray_tasks import RayTasks

        with closing(RayTasks(settings.shards)) as tasks:
            yield tasks
