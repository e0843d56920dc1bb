"""Jobs that wait for each other, and not for their tick to end."""

import asyncio
import heapq
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from sim.engine.engine import Engine
from sim.engine.jobs import Job, ServicesSpec
from sim.engine.tasks import JOBS_AT_ONCE
from storage.journal import Call
from storage.tables import Row, Table

_STARTED_A_SLOT = 4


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
    """Starts each task's job as soon as it can be made, the oldest ticks' first. `on_done` is told of each."""

    def __init__(self, engine: Engine, seed: int, on_done: Callable[[Task], None]) -> None:
        self._engine = engine
        self._seed = seed
        self._on_done = on_done
        self._quick: deque[tuple[Task, Job[Any]]] = deque()
        self._slow: list[tuple[int, int, Task, Job[Any]]] = []
        self._arrivals = count()
        self._slow_started = 0
        self._running: set[asyncio.Task[None]] = set()
        self._starting: asyncio.Handle | None = None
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

    async def until(self, reached: Callable[[], bool]) -> None:
        """Wait for a condition that tasks bring about. Raise the error of any job that has met one."""
        while not (self._error or reached()):
            self._changed.clear()
            await self._changed.wait()
        if self._error:
            raise self._error

    def cancel(self) -> None:
        """Drop all that is under way."""
        self._quick.clear()
        self._slow.clear()
        for running in self._running:
            running.cancel()

    def _release(self, task: Task) -> None:
        """The job is made at once, before any later task can change what it is made from."""
        if task.slow:
            heapq.heappush(self._slow, (task.tick, next(self._arrivals), task, task.make()))
        else:
            self._quick.append((task, task.make()))
        self._start_soon()

    def _start_soon(self) -> None:
        self._starting = self._starting or asyncio.get_running_loop().call_soon(self._start)

    def _start(self) -> None:
        """A few slow jobs start for each of the model's slots. With more, their prompts would all be built first."""
        self._starting = None
        for _ in range(JOBS_AT_ONCE):
            if self._slow and self._slow_started < _STARTED_A_SLOT * self._slow[0][2].spec.models["writer"].concurrency:
                _, _, task, job = heapq.heappop(self._slow)
                self._slow_started += 1
            elif self._quick:
                task, job = self._quick.popleft()
            else:
                return
            running = asyncio.create_task(self._run(task, job))
            self._running.add(running)
            running.add_done_callback(self._ended)
        self._start_soon()

    async def _run(self, task: Task, job: Job[Any]) -> None:
        result = await self._engine.run_one(task.spec, job, self._seed, task.tick)
        task.rows = list(task.finish(result.value))
        task.calls = result.calls
        task.done = True
        if task.slow:
            self._slow_started -= 1
            self._start_soon()
        for follower in task._followers:
            follower._missing -= 1
            if not follower._missing:
                self._release(follower)
        task._followers.clear()
        self._on_done(task)

    def _ended(self, running: asyncio.Task[None]) -> None:
        self._running.discard(running)
        if not running.cancelled() and (error := running.exception()):
            self._error = self._error or error
        self._changed.set()
