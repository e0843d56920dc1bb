"""Waits as long as a server asks for."""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress

from crawlers.fetch.record import RESUME
from storage.errors import RunStoppedError

_LONGEST_WAIT = 900
_A_DATE = 10**9
"""A reset beyond this is a moment, in seconds since 1970, and not a span."""

log = logging.getLogger("threadsim")


def pause(server: str, headers: Mapping[str, str], attempt: int) -> None:
    """Wait for what the headers say, or else longer with each attempt."""
    seconds = 5.0 * 2**attempt
    with suppress(ValueError):
        said = float(
            headers.get("retry-after") or headers.get("x-ratelimit-reset") or headers.get("ratelimit-reset", "")
        )
        seconds = max(0, said - time.time() if said > _A_DATE else said)
    if seconds > _LONGEST_WAIT:
        raise RunStoppedError(f"{server} asks for a pause of {seconds / 60:,.0f} minutes. {RESUME}")
    log.info(f"{server} asks for a pause of {seconds:.3g} s.")
    time.sleep(seconds)
