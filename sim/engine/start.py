"""Starts an engine for a piece of work."""

import sqlite3
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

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
from storage.errors import InputError, RunStoppedError
from storage.journal import Journal


@contextmanager
def open_journal(path: Path, known_as: Path | None = None) -> Iterator[Journal]:
    """Open a journal, which is created if it is not there. A fault of the disk stops the work.

    For a copy, `known_as` is the file that messages name.
    """
    try:
        with closing(Journal(path)) as journal:
            yield journal
    except sqlite3.OperationalError as error:
        raise RunStoppedError(
            f"Cannot write {path}: {error}. If the disk is full, free some space. Then run the same command again."
        ) from None
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"The journal {known_as or path} is damaged ({error}). Restore it from a backup. Without one, its "
            "answers are lost: the run's tables can still be read, and a new folder with --out starts afresh."
        ) from None


@dataclass(frozen=True)
class EngineSite:
    """All that an engine needs is running: its journal, its Ray, and its progress display, which is not shown yet."""

    journal: Journal
    shard: ShardSettings
    on_ray: bool
    guard: Guard
    bars: Progress

    async def drive(self, work: Callable[[Engine, Progress], Awaitable[Result]]) -> Result:
        """Start an engine, and do the work with it."""
        calls = self.bars.add_task("Calls counted" if self.shard.rehearsal else "Model calls", total=None)
        host = _ray_host(self.shard) if self.on_ray else LocalHost(self.shard)
        on_calls = partial(self.bars.advance, calls)
        engine = Engine(host, self.journal, replay=self.shard.replay, on_calls=on_calls, guard=self.guard)
        return await engine.drive(work(engine, self.bars))


@contextmanager
def engine_site(
    settings: EngineSettings, journal_path: Path, *, guard: Guard | None = None, **options: Any
) -> Iterator[EngineSite]:
    """Start what an engine needs, and in the end stop all that was started.

    Args:
        settings: Where the shards run.
        journal_path: The journal, which is created if it is not there.
        guard: The limits at which to stop; by default, none.
        options: Fields of the `ShardSettings`, such as `replay`.
    """
    guard, count = guard or Guard.lenient(), max(1, settings.shards)
    with ExitStack() as stack:
        journal = stack.enter_context(open_journal(journal_path))
        guard.recall(journal.usage())
        scratch = stack.enter_context(connected(settings.address)) if settings.shards else None
        shard = ShardSettings(0, count, settings.qdrant_url, scratch, guard.grant(count), **options)
        stack.callback(collect_seldom())
        yield EngineSite(journal, shard, bool(settings.shards), guard, progress_bars())


def with_engine(
    work: Callable[[Engine, Progress], Awaitable[Result]], settings: EngineSettings, journal_path: Path, **options: Any
) -> Result:
    """Do some work with an engine, under a progress display. The options are those of `engine_site`."""
    with engine_site(settings, journal_path, **options) as site, site.bars:
        return run_to_end(site.drive(work))


def _ray_host(shard: ShardSettings) -> Host:
    from sim.engine.ray_host import RayHost

    return RayHost(shard)
