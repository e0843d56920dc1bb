"""The user's word on what a scenario may not do unasked. It is kept in her own folder, where no scenario reaches."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from storage.errors import InputError
from storage.files import config_dir

_LIST = "trusted.txt"
_given: ContextVar[bool] = ContextVar("trust", default=False)

log = logging.getLogger("threadsim")


@contextmanager
def trusting(trust: bool) -> Iterator[None]:
    """With `trust`, answer yes to every question in the block."""
    before = _given.set(trust or _given.get())
    try:
        yield
    finally:
        _given.reset(before)


def trust_given() -> bool:
    """Tell whether the user has answered yes beforehand."""
    return _given.get()


def is_allowed(deed: str) -> bool:
    """Tell whether the user has ever allowed a deed."""
    file = config_dir() / _LIST
    return file.is_file() and deed in file.read_text("utf-8").splitlines()


def allow(deed: str) -> None:
    """Remember that the user allows a deed."""
    if not is_allowed(deed):
        with (config_dir() / _LIST).open("a", encoding="utf-8") as stream:
            print(deed, file=stream)
        log.info("From now on, a scenario may %s. To take that back, edit %s.", deed, config_dir() / _LIST)


def require(deed: str) -> None:
    """Get the user's word for a deed, such as "send X to Y": from memory, from `--trust`, or by a question.

    Raises:
        InputError: She declines, or there is no terminal at which to ask.
    """
    if not (is_allowed(deed) or trust_given() or _agrees(deed)):
        raise InputError(
            f"This scenario would {deed}. If you mean it to, add --trust (in Python, trust=True). That is remembered."
        )
    allow(deed)


def _agrees(deed: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    print(f"This scenario would {deed}. Allow that, now and later? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
