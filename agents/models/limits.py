"""What a request waits for before it is sent: a slot, its turn under a rate limit, and an allowance."""

import asyncio
import heapq
import itertools
import math
import time
from contextvars import ContextVar
from dataclasses import dataclass

TICK = ContextVar("tick", default=0)
"""The tick that a request is made for. The oldest gets the next slot, since most other work waits for it."""


class Slots:
    """A limit on requests in flight. It halves on overload, and grows back by one with each round of answers."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._limit = float(most)
        self._taken = 0
        self._cut_at = -math.inf
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()

    async def __aenter__(self) -> None:
        if self._taken < int(self._limit):
            self._taken += 1
            return
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (TICK.get(), next(self._arrivals), turn))
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._taken -= 1
        self._admit()

    def grow(self) -> None:
        """Note an answer."""
        self._limit = min(self._most, self._limit + 1 / self._limit)
        self._admit()

    def shrink(self, sent_at: float) -> None:
        """Note an overload. Requests that were sent before the last cut say nothing about the new limit."""
        if sent_at > self._cut_at:
            self._limit = max(1, self._limit / 2)
            self._cut_at = time.monotonic()

    def _admit(self) -> None:
        while self._waiting and self._taken < int(self._limit):
            if not (turn := heapq.heappop(self._waiting)[-1]).done():
                self._taken += 1
                turn.set_result(None)


class Pace:
    """Spreads an amount evenly over each minute. There are no bursts, since servers count by the second too."""

    def __init__(self, a_minute: float | None) -> None:
        self._seconds_each = 60 / a_minute if a_minute else 0
        self._free_at = 0.0
        self._line = asyncio.Lock()

    async def take(self, amount: float) -> None:
        """Wait until all that was taken before is paid off."""
        if self._seconds_each:
            async with self._line:
                while (wait := self._free_at - time.monotonic()) > 0:
                    await asyncio.sleep(min(wait, 0.25))
                self._free_at = max(self._free_at, time.monotonic() - 0.01) + amount * self._seconds_each

    def correct(self, amount: float) -> None:
        """Add to what was taken, or with a negative amount give some back."""
        self._free_at += amount * self._seconds_each


@dataclass(frozen=True)
class Grant:
    """What a shard may spend until it is next told."""

    tokens: float = math.inf
    cost: float = math.inf
    seconds: float = math.inf


class Allowance:
    """Holds new requests back once a shard's grant is used up, or has run out. Those in flight go on."""

    def __init__(self, grant: Grant) -> None:
        self.in_flight = self.held = 0
        self._tokens = self._cost = 0.0
        self._renewed = asyncio.Event()
        self.renew(grant)

    def renew(self, grant: Grant) -> None:
        """Take a new grant. Whoever gave it did not yet know what was spent since the last, so that comes off."""
        self._grant = Grant(grant.tokens - self._tokens, grant.cost - self._cost)
        self._tokens = 0
        self._cost = 0
        self._ends_at = time.monotonic() + grant.seconds
        self._renewed.set()
        self._renewed = asyncio.Event()

    def spend(self, tokens: int, cost: float) -> None:
        """Note what an answer took."""
        self._tokens += tokens
        self._cost += cost

    async def wait(self) -> None:
        """Return once a request may be sent."""
        while self._tokens >= self._grant.tokens or self._cost >= self._grant.cost or time.monotonic() > self._ends_at:
            self.held += 1
            try:
                await self._renewed.wait()
            finally:
                self.held -= 1
