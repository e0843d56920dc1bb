"""Waiting for work: several things together, inside a notebook, under a progress bar, and until Ctrl-C."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

Result = TypeVar("Result")

JOBS_AT_ONCE = 8
"""How many jobs start in one pass of the event loop, which serves its sockets in between."""
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def own_handlers_kept() -> Iterator[list[signal.Signals]]:
    """Put back afterwards the handlers of both signals, which Ray replaces. Yield those that this thread may set."""
    in_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in _SIGNALS if in_main}
    try:
        yield list(before)
    finally:
        for number, handler in before.items():
            if handler is not None:
                signal.signal(number, handler)


@contextmanager
def sigterm_interrupts() -> Iterator[None]:
    """Let SIGTERM do what Ctrl-C does, unless the program has its own use for it."""
    with own_handlers_kept() as signals:
        if signals and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        yield


@contextmanager
def interrupts_held(hurry: Callable[[], object] | None = None) -> Iterator[None]:
    """Put off KeyboardInterrupt until the block ends. With `hurry`, the first one calls it, and a second is let in."""
    held: list[int] = []

    def hold(number: int, _: object) -> None:
        held.append(number)
        if hurry and len(held) > 1:
            raise KeyboardInterrupt
        if hurry:
            hurry()

    try:
        with own_handlers_kept() as signals:
            for number in (number for number in signals if callable(signal.getsignal(number))):
                signal.signal(number, hold)
            yield
    finally:
        if held:
            raise KeyboardInterrupt from None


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


def progress_bars() -> Progress:
    """Return a display for bars, to use as a context manager. Off a terminal, it prints once at the end."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=30),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        redirect_stdout=False,
        refresh_per_second=2,
    )
