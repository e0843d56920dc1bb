"""The driver deals replicates out to hosts, shares the budget among them, and records what they report."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from agents.models.limits import Grant
from sim.engine.budget import TooManyFailuresError
from sim.engine.host import Host, HostLostError, Orders, ReplicateId, Report
from sim.engine.jobs import Result
from sim.engine.records import Records
from sim.engine.tasks import OwnLoop, together
from storage.errors import RunStoppedError

_REPLICATES_AT_ONCE = 8
"""So many fill each other's waits for a model. Without a model, a host runs one at a time."""
_GRANT_SECONDS = 1
"""A host that hears nothing for so long sends nothing more, so a driver's death loses at most a second's answers."""
_MOST_LOSSES = 8
_CLOSE_SECONDS = 30
_PATIENCE_SECONDS = 60

log = logging.getLogger("threadsim")


@dataclass(eq=False)
class _HostState:
    """What the driver knows of one host."""

    handle: Host
    report: Report | None = None
    """Its latest; None while it waits for a core."""
    orders: Orders | None = None
    """The orders that it has yet to answer."""
    paused_before: float = -1
    """The pause that its latest report speaks of."""
    running: list[ReplicateId] = field(default_factory=list)
    share: float = 0
    """Its part of the models' concurrency and rate limits."""
    dry: bool = False
    """Whether its latest report came after the budget was used up."""


class Driver:
    """Runs replicates, in order, on `count` hosts, as far as the pause lets them go. Between calls all stands still.

    `launch` starts a host, or an actor that has a host's methods.
    """

    def __init__(
        self,
        records: Records,
        loop: OwnLoop,
        launch: Callable[[], Host],
        count: int,
        replicates: Sequence[ReplicateId] = (),
        *,
        with_models: bool = True,
    ) -> None:
        records.replicates = len(replicates)
        self.records = records
        self._loop = loop
        self._launch = launch
        self._count = count
        self._waiting = list(replicates)
        self._with_models = with_models
        self._room = _REPLICATES_AT_ONCE if with_models else 1
        self._groups = len(set(map(self._group, replicates)))
        self._patient = True
        self._hosts: dict[int, _HostState] = {}
        self._tending: list[asyncio.Task[None]] = []
        self._before: float = 0
        self._changed = asyncio.Event()
        self._error: BaseException | None = None
        self._closing = False
        self._can_write = True

    @property
    def over(self) -> bool:
        """Whether every replicate has ended."""
        return not (self._waiting or any(host.running for host in self._hosts.values()))

    def advance(self, before: float = math.inf) -> None:
        """Run all ticks before one, under a progress display, and commit them."""
        self._before = before
        self.records.bars.live.transient = before < math.inf
        with self.records.bars:
            self._loop.run(self._until(lambda: not self._waiting and all(map(self._at_rest, self._hosts.values()))))

    def ask(self, question: Any) -> dict[ReplicateId, Any]:
        """Put a question to every replicate of a paused run."""
        try:
            answers = self.wait_for(together(host.handle.ask(question) for host in self._ready()))
        except HostLostError as error:
            raise RunStoppedError(f"An actor died. Ask again. Ray says: {error}") from None
        return {key: answer for own in answers for key, answer in own.items()}

    def wait_for(self, work: Awaitable[Result]) -> Result:
        """Keep the hosts going until a coroutine has ended, and return its result."""
        return self._loop.run(self._beside(work))

    def close(self) -> None:
        """Stop the hosts. All that was answered goes into the journal, and all whole ticks into the folder."""
        self._closing = True
        earlier_error = self._error
        self._loop.run(self._stop_hosts())
        if isinstance(self._error, TooManyFailuresError):
            self.records.forget_failures()
        if self._error and not earlier_error:
            raise self._error

    async def _beside(self, work: Awaitable[Result]) -> Result:
        task = asyncio.ensure_future(work)
        task.add_done_callback(lambda _: self._changed.set())
        try:
            await self._until(task.done)
            return task.result()
        except TooManyFailuresError as error:
            self._error = error
            raise
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _stop_hosts(self) -> None:
        try:
            await self._wake()
            if ready := [self._tending[number] for number, host in self._hosts.items() if host.report]:
                await asyncio.wait(ready, timeout=_CLOSE_SECONDS)
        finally:
            for task in self._tending:
                task.cancel()
            await asyncio.gather(*(host.handle.close() for host in self._hosts.values()), return_exceptions=True)

    async def _until(self, reached: Callable[[], bool]) -> None:
        await self._wake()
        if not self._tending:
            self._hosts = {number: _HostState(self._launch()) for number in range(self._count)}
            self._tending = [asyncio.create_task(self._tend(number)) for number in self._hosts]
            asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, self._lose_patience)
        while not (self._error or reached()):
            self._changed.clear()
            await self._changed.wait()
        if self._error:
            raise self._error

    async def _tend(self, number: int) -> None:
        """Keep one host in its place, and a new one after each death."""
        for _ in range(_MOST_LOSSES):
            host = self._hosts[number]
            try:
                while not await self._exchange(host):
                    self._changed.set()
                return
            except HostLostError as error:
                cause = error
            if self._closing:
                return
            self._waiting[:0] = host.running
            self.records.taken_on.clear()
            self._hosts[number] = _HostState(self._launch())
            self._patient = False
            await self._wake()
        self._fail(
            RunStoppedError(f"An actor keeps dying. Mend the cause, then run the same command again. Ray says: {cause}")
        )

    async def _exchange(self, host: _HostState) -> bool:
        """Give a host its orders and record its report. Return whether that was the last."""
        orders, exhausted = host.orders or Orders(Grant(tokens=0, share=0)), self.records.budget.exhausted()
        replies = []
        try:
            report = host.report = await host.handle.exchange(orders)
            host.paused_before, host.dry = orders.before, bool(exhausted)
            host.running = [key for key in host.running if key not in report.ended]
            replies = self._record(report)
            self._check_budget()
        except HostLostError:
            raise
        except Exception as error:
            self._fail(error)
        host.orders = self._orders(host, replies)
        return orders.stop

    def _record(self, report: Report) -> list[Any]:
        """After a write has failed nothing more is written, since later ticks would rest on what was lost."""
        if not self._can_write:
            return []
        self._can_write = False
        self.records.add_calls(report.calls, report.rejected)
        replies = [self.records.carry_out(message) for message in report.messages]
        self._can_write = True
        return replies

    def _orders(self, host: _HostState, replies: list[Any]) -> Orders:
        if self._closing or self._error:
            return Orders(Grant(tokens=0, share=0), replies, stop=True)
        start = self._deal(host)
        working = [other for other in self._ready() if other.running] or self._ready()
        # A share passes to another host only once the requests that it allowed have come back.
        taken = sum(max(o.share, o.report.share_in_use) for o in self._ready() if o is not host and o.report)
        host.share = max(0, min(1 / len(working), 1 - taken)) if host in working else 0
        if self._before < math.inf:  # Any host may be asked a question.
            host.share = 1 / self._count
        grant = self.records.budget.grant(len(working), host.share, _GRANT_SECONDS)
        return Orders(grant, replies, start, self._before)

    def _deal(self, host: _HostState) -> list[ReplicateId]:
        """Return the replicates that a host should start. Hosts that are still starting are left their part."""
        room = self._room - host.report.moving if host.report and host.paused_before == self._before else 0
        if room <= 0 or not self._waiting:
            return []
        fair = math.ceil(self._groups / (self._count if self._patient else len(self._ready())))
        own = set(map(self._group, host.running))
        elsewhere = {self._group(key) for other in self._ready() if other is not host for key in other.running}
        start: list[ReplicateId] = []
        for key in self._waiting:
            if self._group(key) in own or (len(own) < fair and self._group(key) not in elsewhere):
                own.add(self._group(key))
                start.append(key)
            if len(start) == room:
                break
        for key in start:
            self._waiting.remove(key)
        host.running += start
        return start

    def _group(self, key: ReplicateId) -> object:
        """The variants of a seed share their answers, so those that run at the same time stay on one host."""
        return key.seed if self._with_models else key

    def _at_rest(self, host: _HostState) -> bool:
        if not (host.running and host.report and host.orders):
            return not host.running
        return host.paused_before == self._before and not (host.report.moving or host.orders.start)

    def _check_budget(self) -> None:
        """Stop if the run needs more than its budget, once every call that was paid for has come back."""
        reports = [host.report for host in self._ready() if host.report]
        drained = all(host.dry for host in self._ready()) and not any(report.in_flight for report in reports)
        if drained and any(report.held for report in reports) and (error := self.records.budget.exhausted()):
            raise error

    def _ready(self) -> list[_HostState]:
        return [host for host in self._hosts.values() if host.report]

    async def _wake(self) -> None:
        await asyncio.gather(*(host.handle.wake() for host in self._ready()), return_exceptions=True)

    def _fail(self, error: BaseException) -> None:
        self._error = self._error or error
        self._changed.set()

    def _lose_patience(self) -> None:
        self._patient = False
        if not self._ready():
            log.warning("No actor has started yet. Each needs a free CPU on the Ray cluster; see `ray status`.")
