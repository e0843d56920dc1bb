"""What a request waits for before it is sent: a slot, its turn under a rate limit, and an allowance."""

import asyncio
import heapq
import itertools
import math
import time
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from agents.settings.model import Price

PLACE = ContextVar("place", default=(0, 0))
"""A request's tick and seed. The oldest tick is served first, seed by seed, so that seeds do not all wait at once."""


class Slots:
    """A limit on requests in flight. It halves on overload, and grows back by one with each round of answers."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._limit = float(most)
        self.taken = 0
        self._cut_at = -math.inf
        self._waiting: list[tuple[tuple[int, int], int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()

    async def __aenter__(self) -> None:
        if self.taken < int(self._limit):
            self.taken += 1
            return
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (PLACE.get(), next(self._arrivals), turn))
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self.taken -= 1
        self._admit()

    def resize(self, most: int) -> None:
        """Change the most that there may be. What an overload has cut off stays cut off in proportion."""
        if most != self._most:
            self._limit = min(most, max(1, most * self._limit / self._most)) if self._most else most
            self._most = most
            self._admit()

    def grow(self) -> None:
        """Note an answer."""
        self._limit = min(self._most, self._limit + 1 / max(1, self._limit))
        self._admit()

    def shrink(self, sent_at: float) -> None:
        """Note an overload. Requests that were sent before the last cut say nothing about the new limit."""
        if sent_at > self._cut_at:
            self._limit = min(self._most, max(1, self._limit / 2))
            self._cut_at = time.monotonic()

    def _admit(self) -> None:
        while self._waiting and self.taken < int(self._limit):
            if not (turn := heapq.heappop(self._waiting)[-1]).done():
                self.taken += 1
                turn.set_result(None)


class Pace:
    """Spreads an amount evenly over each minute. There are no bursts, since servers count by the second too."""

    def __init__(self, a_minute: float | None) -> None:
        self._a_minute = a_minute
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

    def resize(self, share: float) -> None:
        """Keep to a share of the rate."""
        if self._a_minute and share:
            self._seconds_each = 60 / (self._a_minute * share)

    def correct(self, amount: float) -> None:
        """Add to what was taken, or with a negative amount give some back."""
        self._free_at += amount * self._seconds_each


@dataclass(frozen=True)
class Grant:
    """What a host may spend until it is next told."""

    tokens: float = math.inf
    cost: float = math.inf
    seconds: float = math.inf
    share: float = 1
    """Its part of each model's concurrency and rate limits."""
    calls: float = math.inf


class Allowance:
    """Holds new requests back once a host's grant is used up, or has run out. Each request is sent within it."""

    def __init__(self, grant: Grant) -> None:
        self.in_flight = 0
        self.held = 0
        self._unreported = np.zeros(3)  # Tokens, cost and calls.
        self._renewed = asyncio.Event()
        self.renew(grant)

    def renew(self, grant: Grant) -> None:
        """Take a new grant. Whoever gave it did not know what was spent since the last report, so that comes off."""
        self.share = grant.share
        self._left = (grant.tokens, grant.cost, grant.calls) - self._unreported
        self._ends_at = time.monotonic() + grant.seconds
        self._renewed.set()
        self._renewed = asyncio.Event()

    def reported(self) -> None:
        """Note that the driver has been told of all spending so far."""
        self._unreported.fill(0)

    def spend(self, read: int, written: int, price: Price | None) -> None:
        """Note the tokens that an answer took."""
        spent = (read + written, price.of(read, written) if price else 0, 1)
        self._left -= spent
        self._unreported += spent

    async def __aenter__(self) -> None:
        while min(self._left - (0, 0, self.in_flight)) <= 0 or time.monotonic() > self._ends_at:
            self.held += 1
            try:
                await self._renewed.wait()
            finally:
                self.held -= 1
        self.in_flight += 1

    async def __aexit__(self, *_: object) -> None:
        self.in_flight -= 1


class Limits:
    """One host's part of the limits on some servers."""

    def __init__(
        self,
        concurrency: int,
        requests_a_minute: float | None = None,
        tokens_a_minute: float | None = None,
        allowance: Allowance | None = None,
    ) -> None:
        self.slots = Slots(concurrency)
        self.requests = Pace(requests_a_minute)
        self.tokens = Pace(tokens_a_minute)
        self.allowance = allowance or Allowance(Grant())
        self._concurrency = concurrency

    @property
    def share_in_use(self) -> float:
        """The share of all hosts' slots that this one's requests take."""
        return self.slots.taken / self._concurrency

    def resize(self, share: float) -> None:
        """Keep to a share of the limits."""
        self.slots.resize(math.floor(self._concurrency * share + 1e-9))
        self.requests.resize(share)
        self.tokens.resize(share)
