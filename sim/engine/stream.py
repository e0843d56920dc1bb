"""What a study is given while it runs: one way to run jobs, and one way to write tables."""

import asyncio
import re
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import polars as pl

from agents.draws import digest
from sim.engine.engine import Engine
from sim.engine.jobs import Job, Result, ServicesSpec
from sim.engine.records import Records
from sim.engine.schedule import Task, TaskSchedule
from storage.journal import Call
from storage.parts import DIGESTS, SCHEMA, Part, digests_of, first_difference
from storage.run_folder import diverged
from storage.schemas.run import CALLS
from storage.tables import INTEGER, Row, Table

Columns = dict[str, list[Any]]

OPENING_TICK = -1
_COMMIT_SECONDS = 2.0
_SLOW_WEIGHT = 5
_MOST_TASKS = 20_000
"""No tick begins while the unfinished ones hold this many, a slow one counting fivefold. That bounds the memory."""


class Replicate:
    """One seed of one variant that is under way, with a stream of ticks for each of its arms."""

    ask: Callable[[Any], Awaitable[Any]]
    """Is set by a study whose agents can be asked a question between two ticks."""

    def __init__(self, variant: str, seed: int, engine: Engine, before: float) -> None:
        self.variant = variant
        self.seed = seed
        self.engine = engine
        self.before = before
        """The first tick that must not begin yet."""
        self.streams: list[TickStream] = []
        self._moved = asyncio.Event()

    def stream(self, **labels: str | int | None) -> "TickStream":
        """Open a stream. The seed and its labels (`arm="clean"`, say) fill those columns in all its rows."""
        self.streams.append(TickStream(self, {"variant": self.variant, "seed": self.seed, **labels}))
        return self.streams[-1]

    @property
    def paused(self) -> bool:
        """Whether its streams have all come to the pause, apart from those that have ended."""
        waits = [stream.waits_for for stream in self.streams if not stream.over]
        return bool(waits) and all(tick is not None and tick >= self.before for tick in waits)

    def pause_before(self, tick: float) -> None:
        """Let the streams go on, up to a later tick."""
        if tick != self.before:
            self.before = tick
            self._moved.set()
            self._moved = asyncio.Event()

    async def may_begin(self, tick: int) -> None:
        """Hold a stream until a tick may begin."""
        if self.paused:
            self.engine.mailbox.urgent.set()
        while tick >= self.before:
            await self._moved.wait()

    def post_progress(self) -> None:
        """Tell the driver how far the streams have come."""
        self.engine.mailbox.tell(Records.add_progress, {s.name: s.whole_ticks for s in self.streams if s.whole_ticks})


@dataclass
class _Tick:
    """A tick that is not yet whole. The order of its rows does not depend on when its tasks end."""

    number: int
    rows: defaultdict[Table, list[Row]] = field(default_factory=lambda: defaultdict(list))
    columns: dict[Table, Columns] = field(default_factory=dict)
    tasks: list[Task] = field(default_factory=list)
    unfinished: int = 0
    late: list[Iterable[tuple[Table, Row]]] = field(default_factory=list)

    def whole(self) -> Mapping[Table, list[Row]]:
        """Return its rows, once all its tasks are done."""
        calls = ((CALLS, _call_row(call)) for task in self.tasks for call in task.calls)
        for table, row in chain(*self.late, *(task.rows for task in self.tasks), calls):
            row["tick"] = self.number
            self.rows[table].append(row)
        return self.rows


class TickStream:
    """One sequence of ticks, such as one arm of one seed. Streams run concurrently.

    A resumed run goes through its ticks again from the first, with every answer from the journal. The ticks
    that the folder holds already are compared, so a study needs no code for resuming.
    """

    def __init__(self, replicate: Replicate, labels: Mapping[str, str | int | None]) -> None:
        readable = re.sub(r"\W+", "-", " ".join(str(label) for label in labels.values()), flags=re.ASCII)
        self.name = f"{readable[:80]}-{digest(repr(labels)) >> 31:08x}"
        self.seed = replicate.seed
        self.tick = OPENING_TICK
        self.waits_for: int | None = None
        """The tick before which it is paused, if it is."""
        self.over = False
        self._replicate = replicate
        self._engine = replicate.engine
        self._labels = labels
        self._recorded = OPENING_TICK
        self._digests = SCHEMA.to_frame()
        self._uncommitted = range(OPENING_TICK, OPENING_TICK)
        self._committed_at = time.monotonic()
        self._open = deque([_Tick(OPENING_TICK)])
        self._begun = True
        self._tasks = 0
        self._schedule = TaskSchedule(self._engine, self.seed, self._note_done)
        self._whole_rows: defaultdict[Table, list[Row]] = defaultdict(list)
        self._whole_columns: defaultdict[Table, Columns] = defaultdict(dict)

    @property
    def whole_ticks(self) -> int:
        """How many of its ticks have all their rows."""
        return max(0, self._uncommitted.stop)

    async def ticks(self, count: int, ahead: int = 0, until: Callable[[], bool] = lambda: False) -> AsyncIterator[int]:
        """Yield the ticks 0 to `count` - 1, committing them in order. Rows added before them get tick -1.

        A tick begins once at most `ahead` earlier ones still wait for their tasks. `until` is asked after each, and
        may end them early.
        """
        replicate = f"{self._replicate.variant} {self.seed}"
        begun = self._engine.mailbox.ask(Records.begin_stream, self.name, count, replicate)
        self._recorded, self._digests = await begun
        for tick in range(count):
            # All that an earlier start has recorded is compared before anything new is paid for.
            halts = tick >= self._replicate.before or 0 <= self._recorded == tick - 1
            await self._catch_up(0 if halts else ahead)
            if halts:
                self.commit()
                self.waits_for = tick
                await self._replicate.may_begin(tick)
                self.waits_for = None
            self.tick = tick
            self._open.append(_Tick(tick))
            self._begun = True
            yield tick
            if until():
                break
        await self._catch_up(0)
        self.commit()
        self.over = True

    async def _catch_up(self, ahead: int) -> None:
        self._begun = False
        self._close_whole()
        await self._schedule.until(lambda: len(self._open) <= ahead and self._tasks < _MOST_TASKS)
        await asyncio.sleep(0)  # Without text nothing else waits, and the driver must still be heard.

    def later(self, task: Task, after: Iterable[Task | None] = ()) -> Task:
        """Give the current tick a task, which starts once some others are done. The tick does not wait for it."""
        task.tick = self.tick
        self._open[-1].tasks.append(task)
        self._open[-1].unfinished += 1
        self._tasks += _SLOW_WEIGHT if task.slow else 1
        self._schedule.add(task, after)
        return task

    async def settled(self) -> None:
        """Wait until all tasks so far are done."""
        await self._schedule.until(lambda: not any(tick.unfinished for tick in self._open))

    async def perform(self, spec: ServicesSpec, jobs: Sequence[Job[Result]]) -> list[Result]:
        """Run jobs in the current tick, note their calls, and return their results in order."""
        results = await self._engine.run(spec, jobs, seed=self.seed, tick=self.tick)
        self.add(CALLS, (_call_row(call) for done in results for call in done.calls))
        return [done.value for done in results]

    def add(self, table: Table, rows: Iterable[Row]) -> None:
        """Add rows to the current tick, unless the stream is paused or over. It keeps the dictionaries."""
        if self._begun:
            kept = self._open[-1].rows[table]
            for row in rows:
                row["tick"] = self.tick
                kept.append(row)

    def add_columns(self, table: Table, columns: Columns) -> None:
        """Give the current tick all its rows of a table at once, by column."""
        if count := len(next(iter(columns.values()))):
            self._open[-1].columns[table] = columns | {"tick": [self.tick] * count}

    def record(self, rows: Iterable[tuple[Table, Row]]) -> None:
        """Add rows of several tables, such as those of a turn."""
        for table, row in rows:
            self.add(table, (row,))

    def record_later(self, rows: Iterable[tuple[Table, Row]]) -> None:
        """Add rows that are gone through only when the current tick is whole, since they hold its tasks' results."""
        self._open[-1].late.append(rows)

    def close(self) -> None:
        """Drop the tasks that are under way, and write the ticks that are whole."""
        self._schedule.cancel()
        self.commit()

    def commit(self) -> None:
        """Refuse whole ticks that differ from their record, and have new ones written, several at a time if quick."""
        self._committed_at = time.monotonic()
        ticks = self._uncommitted
        if not ticks:
            return
        whole: dict[Table, list[Row] | Columns] = {**self._whole_rows, **self._whole_columns}
        frames = {table.name: self._labelled(table, rows) for table, rows in whole.items() if rows}
        digests = frames[DIGESTS] = digests_of(self.name, ticks, frames)
        expected = self._digests.filter(pl.col("tick").is_between(ticks[0], ticks[-1]))
        if len(expected) and (found := first_difference(expected, digests.join(expected, "tick", how="semi"))):
            raise diverged(self._engine.folder, self.name, found)
        if ticks[-1] > self._recorded:
            if self._recorded >= max(0, ticks[0]):
                frames = {name: frame.filter(pl.col("tick") > self._recorded) for name, frame in frames.items()}
            self._engine.mailbox.tell(Records.commit, Part.of(self.name, ticks[-1], frames))
        self._whole_rows.clear()
        self._whole_columns.clear()
        self._uncommitted = range(ticks.stop, ticks.stop)

    def _note_done(self, task: Task) -> None:
        self._open[task.tick - self._open[0].number].unfinished -= 1
        self._close_whole()

    def _close_whole(self) -> None:
        """Gather the oldest ticks, as far as they have ended and their tasks are done."""
        while len(self._open) > self._begun and not self._open[0].unfinished:
            tick = self._open.popleft()
            self._tasks -= sum(_SLOW_WEIGHT if task.slow else 1 for task in tick.tasks)
            for table, rows in tick.whole().items():
                self._whole_rows[table] += rows
            for table, columns in tick.columns.items():
                for name, values in columns.items():
                    self._whole_columns[table].setdefault(name, []).extend(values)
            if tick.number > OPENING_TICK:
                self._uncommitted = range(self._uncommitted.start, tick.number + 1)
        if self._uncommitted and time.monotonic() - self._committed_at >= _COMMIT_SECONDS:
            self.commit()

    def _labelled(self, table: Table, rows: list[Row] | Columns) -> pl.DataFrame:
        labels = {name: value for name, value in self._labels.items() if name in table.columns and value is not None}
        # Digests go by tick, also in a table that has no such column once the run is finished.
        schema = {**table.schema, "tick": INTEGER}
        if isinstance(rows, dict):
            frame = table.conform(pl.DataFrame(rows, {name: schema[name] for name in rows}))
        else:
            frame = pl.DataFrame(rows, schema)
        return frame.with_columns(pl.col(name).fill_null(pl.lit(value)) for name, value in labels.items())


def _call_row(call: Call) -> Row:
    answer = call.answer
    cost = {
        "prompt_tokens": answer.prompt_tokens,
        "completion_tokens": answer.completion_tokens,
        "latency": answer.latency,
    }
    place = {"agent_id": call.agent_id, "call_id": call.call_id, "purpose": call.purpose, "attempt": call.attempt}
    return {**place, "model": call.model, "outcome": answer.outcome.value, **cost}
