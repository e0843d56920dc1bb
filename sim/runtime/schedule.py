"""Jobs that wait for each other, and not for their tick to end."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from sim.engine.messages import Done, Job, ServicesSpec
from storage.journal import Call
from storage.tables import Row, Table

Send = Callable[[ServicesSpec, Sequence[Job[Any]], int], Awaitable[list[Done[Any]]]]

_SENT_A_SLOT = 4


@dataclass(eq=False, slots=True)
class Task:
    """A job that is made only once the tasks before it are done, since it needs what they leave behind."""

    spec: ServicesSpec
    make: Callable[[], Job[Any]]
    finish: Callable[[Any], Iterable[tuple[Table, Row]]]
    """Takes the job's result in, and returns its rows."""
    slow: bool = True
    """Whether it waits for a model."""
    tick: int = 0
    done: bool = False
    rows: Sequence[tuple[Table, Row]] = ()
    calls: Sequence[Call] = ()
    _missing: int = 0
    _followers: list["Task"] = field(default_factory=list)


class TaskSchedule:
    """Sends each task's job as soon as it can be made, the oldest ticks' first.

    Args:
        send: Runs some jobs of one tick.
        on_done: Is told of each batch's tasks once they are done.
    """

    def __init__(self, send: Send, on_done: Callable[[Sequence[Task]], None]) -> None:
        self._send = send
        self._on_done = on_done
        self._ready: defaultdict[tuple[int, bool, ServicesSpec], list[tuple[Task, Job[Any]]]] = defaultdict(list)
        self._batches: set[asyncio.Task[None]] = set()
        self._slow = 0
        self._sent = 0
        self._changed = asyncio.Event()
        self._error: BaseException | None = None

    def add(self, task: Task, after: Iterable[Task | None]) -> None:
        """Take a task on."""
        for before in after:
            if before and not before.done:
                before._followers.append(task)
                task._missing += 1
        if not task._missing:
            self._release(task)

    def flush(self) -> None:
        """Send the jobs that are ready.

        A batch returns with its slowest job. So while the model has slots to spare, each slow job travels alone. Only
        a few times as many are sent as it has slots, or their prompts would all be built before the first is answered.
        """
        for key in sorted(self._ready, key=lambda key: key[:2]):
            tick, slow, spec = key
            ready, slots = self._ready[key], spec.models["writer"].concurrency
            size = len(ready) if not slow else 1 if self._slow <= slots else max(1, slots // 4)
            while ready and not (slow and self._sent >= _SENT_A_SLOT * slots):
                jobs, ready[:size] = ready[:size], []
                self._sent += slow * len(jobs)
                batch = asyncio.ensure_future(self._run(spec, tick, jobs))
                self._batches.add(batch)
                batch.add_done_callback(self._ended)
            if not ready:
                del self._ready[key]

    async def until(self, reached: Callable[[], bool]) -> None:
        """Wait for a condition that tasks bring about. Raise the error of any job that has met one."""
        self.flush()
        while not (self._error or reached()):
            self._changed.clear()
            await self._changed.wait()
        if self._error:
            raise self._error

    def cancel(self) -> None:
        """Drop all that is under way."""
        self._ready.clear()
        for batch in self._batches:
            batch.cancel()

    def _release(self, task: Task) -> None:
        """The job is made at once, before any later task can change what it is made from."""
        self._ready[task.tick, task.slow, task.spec].append((task, task.make()))
        self._slow += task.slow

    async def _run(self, spec: ServicesSpec, tick: int, ready: Sequence[tuple[Task, Job[Any]]]) -> None:
        results = await self._send(spec, [job for _, job in ready], tick)
        for (task, _), result in zip(ready, results, strict=True):
            task.rows = list(task.finish(result.value))
            task.calls = result.calls
            task.done = True
            self._slow -= task.slow
            self._sent -= task.slow
            for follower in task._followers:
                follower._missing -= 1
                if not follower._missing:
                    self._release(follower)
            task._followers.clear()
        self.flush()
        self._on_done([task for task, _ in ready])

    def _ended(self, batch: asyncio.Task[None]) -> None:
        self._batches.discard(batch)
        if not batch.cancelled() and (error := batch.exception()):
            self._error = self._error or error
        self._changed.set()
