"""What a study is given while it runs: one way to run jobs, and one way to write tables."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl
from rich.progress import Progress

from agents.draws import digest
from sim.engine.engine import Engine
from sim.engine.messages import Job, Result, ServicesSpec
from sim.runtime.pause import Pause
from storage.journal import Call
from storage.run_folder import RunFolder
from storage.schemas.run import CALLS
from storage.tables import Row, Table

OPENING_TICK = -1
_COMMIT_SECONDS = 2.0
_IDLE_SECONDS = 0.05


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
        self._due = False
        self._held = False
        self._rows: defaultdict[Table, list[Row]] = defaultdict(list)
        self._whole_rows: defaultdict[Table, list[Row]] = defaultdict(list)
        variant_run.pause.join()

    async def ticks(self, count: int) -> AsyncIterator[int]:
        """Yield the ticks 0 to `count` - 1, committing as they end. Rows added before them get tick -1."""
        self._variant_run.advance(planned=count)
        for tick in range(count):
            await self._wait_for(tick)
            self.tick = tick
            yield tick
            self._uncommitted = range(self._uncommitted.start, tick + 1)
            while self._rows:
                table, rows = self._rows.popitem()
                self._whole_rows[table] += rows
            self._variant_run.advance(done=1)
            # All that an earlier start has recorded is compared before anything new is paid for.
            if self._due or tick in (self._recorded, count - 1):
                self.commit()
            self._due = time.monotonic() - self._committed_at >= _COMMIT_SECONDS
        self._held = True
        self._variant_run.pause.leave()

    async def _wait_for(self, tick: int) -> None:
        await asyncio.sleep(0)  # Without text nothing else waits, and Ctrl-C must still be heard.
        if self._variant_run.pause.holds(tick):
            self.commit()
            self._held = True
            await self._variant_run.pause.wait(tick)
            self._held = False

    async def perform(self, spec: ServicesSpec, jobs: Sequence[Job[Result]]) -> list[Result]:
        """Run jobs in the current tick, note their calls, and return their results in order."""
        running = asyncio.ensure_future(self._variant_run.engine.run(spec, jobs, seed=self.seed, tick=self.tick))
        try:
            # Earlier ticks are written while the shards work, since between ticks the model would wait for it.
            if self._due and not (await asyncio.wait([running], timeout=_IDLE_SECONDS))[0]:
                self.commit()
            results = await running
        finally:
            running.cancel()
        self.add(CALLS, (_call_row(call) for done in results for call in done.calls))
        return [done.value for done in results]

    def add(self, table: Table, rows: Iterable[Row]) -> None:
        """Add rows to the current tick, unless the stream is held or over. It keeps the dictionaries."""
        if not self._held:
            kept = self._rows[table]
            for row in rows:
                row["tick"] = self.tick
                kept.append(row)

    def record(self, rows: Iterable[tuple[Table, Row]]) -> None:
        """Add rows of several tables, such as those of a turn."""
        for table, row in rows:
            self.add(table, (row,))

    def commit(self) -> None:
        """Write the ticks that are whole. Quick ticks are written several at a time."""
        if ticks := self._uncommitted:
            frames = {table.name: self._labelled(table, rows) for table, rows in self._whole_rows.items() if rows}
            self._variant_run.folder.commit(self._name, ticks, frames)
            self._whole_rows.clear()
            self._uncommitted = range(ticks.stop, ticks.stop)
        self._due = False
        self._committed_at = time.monotonic()

    def _labelled(self, table: Table, rows: Sequence[Row]) -> pl.DataFrame:
        labels = {name: value for name, value in self._labels.items() if name in table.columns and value is not None}
        return table.frame(rows).with_columns(pl.col(name).fill_null(pl.lit(value)) for name, value in labels.items())


def _call_row(call: Call) -> Row:
    answer = call.answer
    cost = {
        "prompt_tokens": answer.prompt_tokens,
        "completion_tokens": answer.completion_tokens,
        "latency": answer.latency,
    }
    place = {"agent_id": call.agent_id, "call_id": call.call_id, "purpose": call.purpose, "attempt": call.attempt}
    return {**place, "model": call.model, "outcome": answer.outcome.value, **cost}
