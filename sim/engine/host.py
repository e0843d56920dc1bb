"""A host runs whole replicates: their forums, their agents' minds and their case stores. On Ray, it is an actor."""

import asyncio
import gc
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from agents.models.limits import Grant
from sim.engine.engine import Engine, EngineOptions
from sim.engine.records import Message
from sim.engine.stream import Replicate
from sim.engine.tasks import together
from storage.journal import Call

Runner = Callable[[Replicate], Awaitable[None]]

_REPORT_SECONDS = 0.25
_YOUNG_OBJECTS = 50_000


class ReplicateId(NamedTuple):
    """One seed of one variant, with all its arms."""

    variant: str
    seed: int


@dataclass(frozen=True)
class Orders:
    """What the driver tells a host."""

    grant: Grant
    replies: Sequence[Any] = ()
    start: Sequence[ReplicateId] = ()
    before: float = math.inf
    """The first tick that must not begin yet."""
    stop: bool = False


@dataclass(frozen=True)
class Report:
    """What a host tells the driver."""

    calls: Sequence[Call] = ()
    rejected: Sequence[Call] = ()
    messages: Sequence[Message] = ()
    ended: Sequence[ReplicateId] = ()
    moving: int = 0
    """How many of its replicates have neither ended nor come to the pause."""
    in_flight: int = 0
    held: int = 0
    """How many requests wait for a grant."""
    share_in_use: float = 0


class HostLostError(Exception):
    """An actor has died. Its replicates can go on elsewhere."""


class Host:
    """Runs the replicates that it is given, each by its variant's runner, and reports several times a second."""

    def __init__(self, options: EngineOptions, runners: Mapping[str, Runner]) -> None:
        self.engine = Engine(options)
        self.engine.mailbox.urgent.set()
        self._runners = runners
        self._replicates: dict[ReplicateId, Replicate] = {}
        self._tasks: dict[ReplicateId, asyncio.Task[None]] = {}
        # A tick makes many objects that live until it ends, and hardly a cycle. They would be searched over and over.
        self._threshold = gc.get_threshold()
        gc.set_threshold(_YOUNG_OBJECTS, *self._threshold[1:])

    async def exchange(self, orders: Orders) -> Report:
        """Follow the orders, and return the next report. Raise the error of a replicate that has met one."""
        engine = self.engine
        engine.grant(orders.grant)
        engine.mailbox.deliver(orders.replies)
        if orders.stop:
            await self._stop()
            return self._report([])
        for replicate in self._replicates.values():
            replicate.pause_before(orders.before)
        for key in orders.start:
            self._replicates[key] = Replicate(*key, engine, orders.before)
            self._tasks[key] = asyncio.create_task(self._run(self._replicates[key]))
        with suppress(TimeoutError):
            await asyncio.wait_for(engine.mailbox.urgent.wait(), _REPORT_SECONDS)
        return self._report(self._ended(keep=orders.before < math.inf))

    async def wake(self) -> None:
        """Report at once, since the driver has new orders."""
        self.engine.mailbox.urgent.set()

    async def ask(self, question: Any) -> dict[ReplicateId, Any]:
        """Put a question to each replicate of a run that is paused."""
        answers = await together(replicate.ask(question) for replicate in self._replicates.values())
        return dict(zip(self._replicates, answers, strict=True))

    async def close(self) -> None:
        """End all that was started."""
        gc.set_threshold(*self._threshold)
        await self._stop()
        await self.engine.close()

    async def _run(self, replicate: Replicate) -> None:
        try:
            await self._runners[replicate.variant](replicate)
        finally:
            self.engine.mailbox.urgent.set()
            for stream in replicate.streams:
                stream.close()

    async def _stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _ended(self, *, keep: bool) -> list[ReplicateId]:
        ended = [key for key, task in self._tasks.items() if task.done()]
        for key in ended:
            self._tasks.pop(key).result()
            self._replicates[key].post_progress()
            if not keep:
                del self._replicates[key]
            if all(other.seed != key.seed for other in self._tasks):
                self.engine.forget(key.seed)
        return ended

    def _report(self, ended: list[ReplicateId]) -> Report:
        engine, allowance = self.engine, self.engine.allowance
        for replicate in self._replicates.values():
            replicate.post_progress()
        engine.post_notices()
        allowance.reported()
        return Report(
            *engine.take_calls(),
            messages=engine.mailbox.collect(),
            ended=ended,
            moving=sum(not self._replicates[key].paused for key in self._tasks),
            in_flight=allowance.in_flight,
            held=allowance.held,
            share_in_use=engine.share_in_use,
        )
