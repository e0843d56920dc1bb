"""Sends jobs to shards, and is the journal's only writer."""

import asyncio
import itertools
import logging
import zlib
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from agents.models.asking import unusable
from agents.models.caller import fingerprint
from agents.models.chat import Chat
from sim.engine.guard import Guard, TooManyFailuresError
from sim.engine.hosts import Host, ShardLostError
from sim.engine.messages import Batch, Done, Job, Mounted, Report, Result, ServicesSpec
from sim.engine.tasks import together
from storage.errors import RunStoppedError
from storage.journal import EMBEDDING, Answer, Call, Journal

_BATCH_SIZE = 128
_SHARD_TRIES = 8
_REPORT_SECONDS = 0.25
_GRANT_SECONDS = 0.75
"""A shard that hears nothing for so long sends nothing more, so a driver's death loses at most a second's answers."""

log = logging.getLogger("threadsim")


class Engine:
    """Runs jobs, so that no call which the journal holds, or which is in flight, is paid for again."""

    def __init__(
        self, host: Host, journal: Journal, *, replay: bool, on_calls: Callable[[int], None], guard: Guard | None = None
    ) -> None:
        self.notices: list[str] = []
        self.on_templates: Callable[[frozenset[str]], None] = lambda names: None
        self._host = host
        self._journal = journal
        self._replay = replay
        self._on_calls = on_calls
        self._guard = guard or Guard.lenient()
        self._specs: dict[ServicesSpec, int] = {}
        self._local_chats: dict[str, Chat] = {}
        self._round_ids = itertools.count()
        self._rounds: dict[tuple[int, int], int] = {}
        self._users: Counter[tuple[int, int]] = Counter()
        self._ended: list[list[int]] = [[] for _ in range(host.shards)]
        self._without_grant: dict[int, Report] = {}
        self._unused: dict[str, Call] = {}
        """The journal's new calls that no study has gone on from yet."""

    async def drive(self, work: Awaitable[Result]) -> Result:
        """Wait for work that uses the engine. However it ends, journal all that was answered, and close the host."""
        try:
            return await self._reporting(work)
        except TooManyFailuresError:
            self._journal.forget(call for call in self._unused.values() if unusable(call.answer))
            raise
        finally:
            await self._host.close()

    async def _reporting(self, work: Awaitable[Result]) -> Result:
        task, done = asyncio.ensure_future(work), asyncio.Event()
        reporters = asyncio.ensure_future(together(self._report(shard, done) for shard in range(self._host.shards)))
        try:
            await asyncio.wait([task, reporters], return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                reporters.result()
            return task.result()
        finally:
            task.cancel()
            done.set()
            await asyncio.wait([ending := asyncio.gather(task, reporters, return_exceptions=True)], timeout=5)
            ending.cancel()

    async def run(
        self, spec: ServicesSpec, jobs: Sequence[Job[Result]], *, seed: int, tick: int, provisional: bool = False
    ) -> list[Done[Result]]:
        """Run one tick's jobs concurrently, and return their results in order. Provisional calls wait for `settle`."""
        if not jobs:
            return []
        parts = self._parts(spec, jobs)
        with self._round(seed, tick) as round_id:
            empty = Batch(self._mounted(spec), round_id, seed, tick, (), {})
            results = await together(
                self._send(shard, replace(empty, jobs=[jobs[place] for place in part])) for shard, part in parts
            )
        by_place = {
            p: done for (_, part), r in zip(parts, results, strict=True) for p, done in zip(part, r, strict=True)
        }
        results_in_order = [by_place[place] for place in range(len(jobs))]
        if not provisional:
            self.settle(call for done in results_in_order for call in done.calls)
        return results_in_order

    def settle(self, calls: Iterable[Call]) -> None:
        """Note that a study has gone on from some calls, so that those which failed are never made again."""
        for call in calls:
            self._unused.pop(call.call_id, None)

    def _parts(self, spec: ServicesSpec, jobs: Sequence[Job[Any]]) -> list[tuple[int, list[int]]]:
        """Split the jobs' places into batches by shard, with every shard's first batch ahead of any second."""
        served = (model.concurrency for model in spec.models.values() if model.provider != "local")
        shards = min([self._host.shards, *served])
        places: defaultdict[int, list[int]] = defaultdict(list)
        for place, job in enumerate(jobs):
            places[zlib.crc32(job.agent_id.encode()) % shards].append(place)
        starts = range(0, max(map(len, places.values())), _BATCH_SIZE)
        return [(s, own[at : at + _BATCH_SIZE]) for at in starts for s, own in places.items() if at < len(own)]

    async def _send(self, shard: int, batch: Batch) -> list[Done[Any]]:
        for attempt in range(_SHARD_TRIES):
            recorded = self._journal.recorded(batch.seed, batch.tick, {job.agent_id for job in batch.jobs})
            try:
                results = await self._host.run(shard, replace(batch, recorded=recorded))
            except ShardLostError as error:
                cause = error
                await asyncio.sleep(attempt)
                continue
            new = [c for done in results for c in done.calls if recorded.get(c.agent_id, {}).get(c.call_id) != c.answer]
            self._record(results[0].embeddings, final=False)
            self._record(new, final=True)
            for job, done in zip(batch.jobs, results, strict=True):
                self._guard.judge(done.calls, recorded.get(job.agent_id, {}))
            self._guard.check_failures()
            return results
        raise RunStoppedError(
            f"A shard keeps dying. Mend the cause, then run the same command again. Ray says: {cause}"
        )

    def _record(self, calls: Sequence[Call], *, final: bool) -> None:
        """Journal calls. A job's own account of a call is final, since the job may have rejected the answer."""
        added = self._journal.write(calls, replace=final)
        self._guard.charge(added)
        self._unused.update((call.call_id, call) for call in added if call.purpose != EMBEDDING)
        if final:
            self._unused.update((call.call_id, call) for call in calls if call.call_id in self._unused)
        self._on_calls(len(added))

    async def _report(self, shard: int, done: asyncio.Event) -> None:
        while True:
            last, exhausted = done.is_set(), self._guard.exhausted()
            ended, self._ended[shard] = self._ended[shard], []
            with suppress(ShardLostError):
                report = await self._host.report(shard, ended, self._guard.grant(self._host.shards, _GRANT_SECONDS))
                self._record(report.calls, final=False)
                self._tell(report.notices)
                self.on_templates(report.templates)
                for wait in report.waits:
                    log.warning(wait)
                if exhausted and not last and self._drained(shard, report):
                    raise self._guard.exhausted() or exhausted
            if last:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(done.wait(), _REPORT_SECONDS)

    def _drained(self, shard: int, report: Report) -> bool:
        """Tell whether the run needs more than its budget, and every call that was paid for has come back."""
        self._without_grant[shard] = report
        reports = self._without_grant.values()
        waiting = any(r.held for r in reports) and not any(r.in_flight for r in reports)
        return waiting and len(reports) == self._host.shards

    def _tell(self, notices: Sequence[str]) -> None:
        for notice in notices:
            if notice not in self.notices:
                self.notices.append(notice)
                log.warning(notice)

    @contextmanager
    def _round(self, seed: int, tick: int) -> Iterator[int]:
        """Join the round of a seed's tick. It ends with its last batch, when the journal holds all its calls."""
        key = (seed, tick)
        if not self._users[key]:
            self._rounds[key] = next(self._round_ids)
        self._users[key] += 1
        try:
            yield self._rounds[key]
        finally:
            self._users[key] -= 1
            if not self._users[key]:
                del self._users[key]
                round_id = self._rounds.pop(key)
                for ended in self._ended:
                    ended.append(round_id)

    def _mounted(self, spec: ServicesSpec) -> int:
        if spec not in self._specs:
            for settings in spec.models.values():
                if settings.provider == "local" and not self._replay and fingerprint(settings) not in self._local_chats:
                    self._local_chats[fingerprint(settings)] = self._host.start_model(settings)
            self._specs[spec] = len(self._specs)
            self._guard.add_embeddings(spec.embeddings)
            self._host.mount(self._specs[spec], Mounted(spec, dict(self._local_chats), self._embeddings))
        return self._specs[spec]

    @cached_property
    def _embeddings(self) -> dict[str, Answer]:
        return self._journal.embeddings()
