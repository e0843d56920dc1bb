"""Ctrl-C, and SIGTERM, by which a scheduler or `kill` asks for the same."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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
