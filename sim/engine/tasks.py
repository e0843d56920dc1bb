"""Ways of waiting that asyncio lacks."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar

from sim.engine.interrupts import interrupts_held

Result = TypeVar("Result")

JOBS_AT_ONCE = 8
"""How many jobs start in one pass of the event loop, which serves its sockets in between."""


async def together(awaitables: Iterable[Awaitable[Result]], *, at_once: int | None = None) -> list[Result]:
    """Wait for all. On the first error, cancel the rest and raise that error as it is, not in a group.

    With `at_once`, only so many start in each pass of the event loop, which serves its sockets in between.
    """
    tasks: list[asyncio.Future[Result]] = []
    try:
        for awaitable in awaitables:
            tasks.append(asyncio.ensure_future(awaitable))
            if at_once and len(tasks) % at_once == 0:
                await asyncio.sleep(0)
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise


def run_to_end(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Like `asyncio.run`, but also where a loop is running already, as in a notebook."""
    with closing(OwnLoop()) as loop:
        return loop.run(coroutine)


class OwnLoop:
    """An event loop whose tasks stand still between the calls of `run`. It also works inside another loop."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()

    def run(self, coroutine: Coroutine[Any, Any, Result]) -> Result:
        """Run the loop until a coroutine has ended. Ctrl-C cancels it first."""
        task = self._loop.create_task(coroutine)
        with interrupts_held(lambda: self._loop.call_soon_threadsafe(task.cancel)):
            return _beside_any_loop(lambda: self._loop.run_until_complete(task))

    def close(self) -> None:
        """Cancel what is left, and close the loop."""
        _beside_any_loop(self._runner.close)


def _beside_any_loop(work: Callable[[], Result]) -> Result:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(work).result()
    return work()
