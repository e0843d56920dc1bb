"""Sends jobs to shards, and is the journal's only writer."""

import asyncio
import itertools
import zlib
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from agents.models.caller import fingerprint
from agents.models.chat import Chat
from sim.engine.hosts import Host, ShardLostError
from sim.engine.messages import Batch, Done, Job, Mounted, Result, Stage
from sim.engine.tasks import together
from storage.errors import RunStoppedError
from storage.journal import Journal

_BATCH_SIZE = 256
_REPORT_SECONDS = 0.5
_SHARD_TRIES = 8


class Engine:
    """Runs jobs, so that no call which the journal holds, or which is in flight, is paid for again."""

    def __init__(self, host: Host, journal: Journal, *, replay: bool, on_calls: Callable[[int], None]) -> None:
        self._host, self._journal, self._replay, self._on_calls = host, journal, replay, on_calls
        self._stages: dict[Stage, int] = {}
        self._local_chats: dict[str, Chat] = {}
        self._round_ids = itertools.count()
        self._rounds: dict[tuple[int, int], int] = {}
        self._users: Counter[tuple[int, int]] = Counter()
        self._ended: list[list[int]] = [[] for _ in range(host.shards)]

    async def drive(self, work: Awaitable[Result]) -> Result:
        """Wait for work that uses the engine. However it ends, journal all that was answered, and close the host."""
        task, done = asyncio.ensure_future(work), asyncio.Event()
        reporters = asyncio.ensure_future(together(self._report(shard, done) for shard in range(self._host.shards)))
        try:
            await asyncio.wait([task, reporters], return_when=asyncio.FIRST_COMPLETED)
            if reporters.done():
                reporters.result()
            return task.result()
        finally:
            task.cancel()
            done.set()
            await asyncio.wait([task, reporters], timeout=5)
            reporters.cancel()
            await self._host.close()

    async def run(self, stage: Stage, jobs: Sequence[Job[Result]], *, seed: int, tick: int) -> list[Done[Result]]:
        """Run one tick's jobs concurrently, and return their results in order."""
        if not jobs:
            return []
        places: defaultdict[int, list[int]] = defaultdict(list)
        for place, job in enumerate(jobs):
            places[zlib.crc32(job.agent_id.encode()) % self._host.shards].append(place)
        parts = [(s, p[i : i + _BATCH_SIZE]) for s, p in places.items() for i in range(0, len(p), _BATCH_SIZE)]
        with self._round(seed, tick) as round_id:
            batches = [
                Batch(self._mounted(stage), round_id, seed, tick, [jobs[p] for p in part], {}) for _, part in parts
            ]
            results = await together(self._send(shard, batch) for (shard, _), batch in zip(parts, batches, strict=True))
        by_place = {
            p: done for (_, part), r in zip(parts, results, strict=True) for p, done in zip(part, r, strict=True)
        }
        return [by_place[place] for place in range(len(jobs))]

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
            self._on_calls(self._journal.write(new, replace=True))
            return results
        raise RunStoppedError(
            f"A shard keeps dying. Mend the cause, then run the same command again. Ray says: {cause}"
        )

    async def _report(self, shard: int, done: asyncio.Event) -> None:
        while not done.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(done.wait(), _REPORT_SECONDS)
            ended, self._ended[shard] = self._ended[shard], []
            with suppress(ShardLostError):
                self._on_calls(self._journal.write(await self._host.report(shard, ended), replace=False))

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

    def _mounted(self, stage: Stage) -> int:
        if stage not in self._stages:
            for settings in stage.models.values():
                if settings.provider == "local" and not self._replay and fingerprint(settings) not in self._local_chats:
                    self._local_chats[fingerprint(settings)] = self._host.start_model(settings)
            self._stages[stage] = len(self._stages)
            self._host.mount(self._stages[stage], Mounted(stage, dict(self._local_chats)))
        return self._stages[stage]
