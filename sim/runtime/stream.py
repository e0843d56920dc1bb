"""What a study is given while it runs: one way to run jobs, and one way to write tables."""

import asyncio
import re
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import polars as pl
from rich.progress import Progress

from agents.draws import digest
from sim.engine.engine import Engine
from sim.engine.messages import Done, Job, Result, ServicesSpec
from sim.runtime.pause import Pause
from sim.runtime.schedule import Task, TaskSchedule
from storage.journal import Call
from storage.plans import write_plan
from storage.run_folder import RunFolder
from storage.schemas.run import CALLS
from storage.tables import INTEGER, Row, Table

Columns = dict[str, list[Any]]

OPENING_TICK = -1
_COMMIT_SECONDS = 2.0
_MOST_TASKS = 20_000
"""No tick begins while the unfinished ones hold this many, so that running ahead takes little memory."""


@dataclass
class VariantRun:
    """One variant of a run that is under way."""

    engine: Engine
    folder: RunFolder
    bars: Progress
    variant: str
    pause: Pause
    streams: list["TickStream"] = field(default_factory=list)

    def stream(self, seed: int, **labels: str | int | None) -> "TickStream":
        """Open a stream. Its seed and labels (`arm="clean"`, say) fill those columns in all its rows."""
        self.streams.append(TickStream(self, seed, {"variant": self.variant, "seed": seed, **labels}))
        return self.streams[-1]

    def advance(self, *, done: int = 0, planned: int = 0) -> None:
        """Move the bar that all streams share."""
        task = next((task for task in self.bars.tasks if task.description == "Ticks"), None)
        if task is None:
            self.bars.add_task("Ticks", total=planned)
        else:
            self.bars.update(task.id, advance=done, total=(task.total or 0) + planned)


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

    A resumed run goes through its ticks again from the first, with every answer from the journal. The run
    folder compares the ticks that it holds already, so a study needs no code for resuming.
    """

    def __init__(self, variant_run: VariantRun, seed: int, labels: Mapping[str, str | int | None]) -> None:
        self.seed = seed
        self.tick = OPENING_TICK
        self._variant_run = variant_run
        self._labels = labels
        readable = re.sub(r"\W+", "-", " ".join(str(label) for label in labels.values()), flags=re.ASCII)
        self._name = f"{readable[:80]}-{digest(repr(labels)) >> 31:08x}"
        self._recorded = variant_run.folder.last_tick(self._name)
        self._uncommitted = range(OPENING_TICK, OPENING_TICK)
        self._committed_at = time.monotonic()
        self._held = False
        self._open = deque([_Tick(OPENING_TICK)])
        self._begun = True
        self._tasks = 0
        self._count = 0
        self._schedule = TaskSchedule(partial(self._send, provisional=True), self._note_done)
        self._whole_rows: defaultdict[Table, list[Row]] = defaultdict(list)
        self._whole_columns: defaultdict[Table, Columns] = defaultdict(dict)
        variant_run.pause.join()

    async def ticks(self, count: int, ahead: int = 0) -> AsyncIterator[int]:
        """Yield the ticks 0 to `count` - 1, committing them in order. Rows added before them get tick -1.

        A tick begins once at most `ahead` earlier ones still wait for their tasks.
        """
        self._variant_run.advance(planned=count)
        write_plan(self._variant_run.folder.path, self._name, count, self._recorded + 1)
        self._count = count
        for tick in range(count):
            await self._wait_for(tick, ahead)
            self.tick = tick
            self._open.append(_Tick(tick))
            self._begun = True
            yield tick
        await self._wait_for(count, 0)
        self.commit()
        self._held = True
        self._variant_run.pause.leave()

    async def _wait_for(self, tick: int, ahead: int) -> None:
        pause = self._variant_run.pause
        self._begun = False
        self._close_whole()
        # All that an earlier start has recorded is compared before anything new is paid for.
        halts = pause.holds(tick) or 0 <= self._recorded == tick - 1
        await self._schedule.until(lambda: len(self._open) <= (0 if halts else ahead) and self._tasks < _MOST_TASKS)
        await asyncio.sleep(0)  # Without text nothing else waits, and Ctrl-C must still be heard.
        if halts:
            self.commit()
        if pause.holds(tick) and tick < self._count:
            self._held = True
            await pause.wait(tick)
            self._held = False

    def later(self, task: Task, after: Iterable[Task | None] = ()) -> Task:
        """Give the current tick a task, which starts once some others are done. The tick does not wait for it."""
        task.tick = self.tick
        self._open[-1].tasks.append(task)
        self._open[-1].unfinished += 1
        self._tasks += 1
        self._schedule.add(task, after)
        return task

    async def settled(self, tasks: Iterable[Task | None] | None = None) -> None:
        """Wait until some tasks are done; by default, all so far."""
        if tasks is None:
            await self._schedule.until(lambda: not any(tick.unfinished for tick in self._open))
        for task in filter(None, list(tasks or ())):
            await self._schedule.until(partial(getattr, task, "done"))

    async def perform(self, spec: ServicesSpec, jobs: Sequence[Job[Result]]) -> list[Result]:
        """Run jobs in the current tick, note their calls, and return their results in order."""
        self._schedule.flush()
        results = await self._send(spec, jobs, self.tick)
        self.add(CALLS, (_call_row(call) for done in results for call in done.calls))
        return [done.value for done in results]

    def add(self, table: Table, rows: Iterable[Row]) -> None:
        """Add rows to the current tick, unless the stream is held or over. It keeps the dictionaries."""
        if not self._held:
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
        """Write the ticks that are whole. Quick ticks are written several at a time."""
        if ticks := self._uncommitted:
            whole: dict[Table, list[Row] | Columns] = {**self._whole_rows, **self._whole_columns}
            frames = {table.name: self._labelled(table, rows) for table, rows in whole.items() if rows}
            self._variant_run.folder.commit(self._name, ticks, frames)
            self._whole_rows.clear()
            self._whole_columns.clear()
            self._uncommitted = range(ticks.stop, ticks.stop)
        self._committed_at = time.monotonic()

    async def _send(
        self, spec: ServicesSpec, jobs: Sequence[Job[Result]], tick: int, *, provisional: bool = False
    ) -> list[Done[Result]]:
        return await self._variant_run.engine.run(spec, jobs, seed=self.seed, tick=tick, provisional=provisional)

    def _note_done(self, tasks: Sequence[Task]) -> None:
        self._open[tasks[0].tick - self._open[0].number].unfinished -= len(tasks)
        self._close_whole()

    def _close_whole(self) -> None:
        """Gather the oldest ticks, as far as they have ended and their tasks are done."""
        while len(self._open) > self._begun and not self._open[0].unfinished:
            tick = self._open.popleft()
            self._tasks -= len(tick.tasks)
            self._variant_run.engine.settle(call for task in tick.tasks for call in task.calls)
            for table, rows in tick.whole().items():
                self._whole_rows[table] += rows
            for table, columns in tick.columns.items():
                for name, values in columns.items():
                    self._whole_columns[table].setdefault(name, []).extend(values)
            if tick.number > OPENING_TICK:
                self._uncommitted = range(self._uncommitted.start, tick.number + 1)
                self._variant_run.advance(done=1)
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
