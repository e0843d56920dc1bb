"""Two ways of waiting that asyncio lacks."""

import asyncio
from collections.abc import Awaitable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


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
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_in_thread(coroutine)
    return asyncio.run(coroutine)


def _run_in_thread(coroutine: Coroutine[Any, Any, Result]) -> Result:
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)
    try:
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(loop.run_until_complete, task).result()
            except KeyboardInterrupt:
                loop.call_soon_threadsafe(task.cancel)
                raise
    finally:
        loop.close()
