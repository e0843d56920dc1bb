"""Starts an engine for a piece of work."""

import sqlite3
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from rich.progress import Progress

from sim.engine.engine import Engine
from sim.engine.guard import Guard
from sim.engine.hosts import Host, LocalHost
from sim.engine.messages import Result
from sim.engine.progress import progress_bars
from sim.engine.ray_start import connected
from sim.engine.shard import ShardSettings, collect_seldom
from sim.engine.tasks import run_to_end
from sim.scenario.operation import EngineSettings
from storage.errors import RunStoppedError
from storage.journal import Journal


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """Open a journal, which is created if it is not there. A fault of the disk stops the work."""
    try:
        with closing(Journal(path)) as journal:
            yield journal
    except sqlite3.OperationalError as error:
        raise RunStoppedError(
            f"Cannot write {path}: {error}. If the disk is full, free some space. Then run the same command again."
        ) from None


def with_engine(
    work: Callable[[Engine, Progress], Awaitable[Result]],
    settings: EngineSettings,
    journal_path: Path,
    *,
    replay: bool = False,
    collection: str = "threadsim",
    guard: Guard | None = None,
    rehearsal: int | None = None,
) -> Result:
    """Start an engine, do the work with it under a progress display, and stop all that was started.

    Args:
        work: What to do.
        settings: Where the shards run.
        journal_path: The journal, which is created if it is not there.
        replay: Whether to fail on a call that the journal lacks.
        collection: The start of the collection's name on a Qdrant server.
        guard: The limits at which to stop; by default, none.
        rehearsal: For a dry run, which calls no model, the tokens of each answer.
    """
    guard, count = guard or Guard.lenient(), max(1, settings.shards)
    with ExitStack() as stack:
        journal = stack.enter_context(open_journal(journal_path))
        guard.recall(journal.usage())
        scratch = stack.enter_context(connected(settings.address)) if settings.shards else None
        shard = ShardSettings(0, count, replay, settings.qdrant_url, collection, scratch, guard.grant(count), rehearsal)
        bars = stack.enter_context(progress_bars())
        calls = bars.add_task("Calls counted" if rehearsal else "Model calls", total=None)
        stack.callback(collect_seldom())

        async def drive() -> Result:
            host = _ray_host(shard) if settings.shards else LocalHost(shard)
            engine = Engine(host, journal, replay=replay, on_calls=lambda new: bars.advance(calls, new), guard=guard)
            return await engine.drive(work(engine, bars))

        return run_to_end(drive())


def _ray_host(shard: ShardSettings) -> Host:
    from sim.engine.ray_host import RayHost

    return RayHost(shard)
