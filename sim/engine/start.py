"""Starts a driver and its hosts for a piece of work, with as many Ray actors as are of use."""

import sqlite3
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from joblib import cpu_count
from rich.progress import Progress

from agents.persona.cast import Cast
from agents.settings.mind import NO_MIND, MindSettings
from agents.settings.model import ModelSettings
from sim.engine.budget import Budget
from sim.engine.checks import check_models
from sim.engine.driver import Driver
from sim.engine.engine import Engine, EngineOptions
from sim.engine.host import Host, ReplicateId, Runner
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import Job, Result, ServicesSpec
from sim.engine.plugins import Plugins
from sim.engine.ray_start import cluster_at, connected
from sim.engine.records import Records
from sim.engine.settings import BudgetSettings, EngineSettings, SharedKeys
from sim.engine.tasks import OwnLoop, progress_bars
from storage.errors import InputError, RunStoppedError
from storage.journal import Journal
from storage.run_folder import JOURNAL, RunFolder

_RAY_SECONDS = 10
"""About how long Ray and its actors take to start and stop."""


@dataclass(frozen=True)
class Workload:
    """A run's replicates, and all that a host needs to run them."""

    runners: Mapping[str, Runner]
    replicates: Sequence[ReplicateId]
    specs: Sequence[ServicesSpec]
    plugins: Plugins
    seconds: float
    """A rough guess at how long they take one core, apart from the models."""

    @property
    def models(self) -> list[ModelSettings]:
        """The models that its jobs may call."""
        return [model for spec in self.specs for model in spec.models.values()]

    @property
    def most_actors(self) -> int:
        """How many actors can have work at once. Each needs a slot of every served model."""
        if not self.specs:
            return len(self.replicates)
        served = [model.concurrency for model in self.models if model.provider != "local"]
        return min([len({key.seed for key in self.replicates}), *served])

    def actors(self, settings: EngineSettings, *, replay: bool) -> int:
        """Return how many actors to start: as many as `engine.shards` asks for, or else what is fastest."""
        if settings.shards is not None:
            return min(settings.shards, self.most_actors)
        if cluster_at(settings.address):
            return self.most_actors
        if not replay and any(model.provider == "local" for model in self.models):  # It takes all cores itself.
            return 0
        count = min(int(cpu_count()), self.most_actors)
        return count if self.seconds * (1 - 1 / count) > _RAY_SECONDS else 0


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


@contextmanager
def running(
    workload: Workload, settings: EngineSettings, folder: RunFolder, guard: Budget | None = None, **options: Any
) -> Iterator[Driver]:
    """Start what a run needs, and in the end stop all that was started. The options are `EngineOptions`."""
    with _opened(settings, folder.path / JOURNAL, guard, options) as (records, loop, shared), ExitStack() as stack:
        records.folder = folder
        shared = replace(shared, folder=folder.path)
        count = workload.actors(settings, replay=shared.replay)
        if count:
            scratch = stack.enter_context(connected(settings.address, count))
            from sim.engine.ray_actors import ray_hosts

            hosts = ray_hosts(replace(shared, scratch=scratch), workload.runners, workload.plugins, workload.specs)
            launch, cores = stack.enter_context(hosts)
            count = count if settings.shards else min(count, cores)
        else:
            launch = partial(Host, shared, workload.runners)
        driver = Driver(records, loop, launch, count or 1, workload.replicates, with_models=bool(workload.specs))
        yield stack.enter_context(closing(driver))


def with_engine(
    work: Callable[[Engine, Progress], Awaitable[Result]],
    settings: EngineSettings,
    journal_path: Path,
    guard: Budget | None = None,
    **options: Any,
) -> Result:
    """Do some work that is no run, in this process and under a progress display."""
    with _opened(settings, journal_path, guard, options) as (records, loop, shared), records.bars:
        host = Host(shared, {})
        with closing(Driver(records, loop, lambda: host, 1)) as driver:
            return driver.wait_for(work(host.engine, records.bars))


@contextmanager
def _opened(
    settings: EngineSettings, journal_path: Path, guard: Budget | None, options: Mapping[str, Any]
) -> Iterator[tuple[Records, OwnLoop, EngineOptions]]:
    guard = guard or Budget.of_spending(BudgetSettings(), ())
    with open_journal(journal_path) as journal, closing(OwnLoop()) as loop:
        for used in journal.usage():
            guard.charge(used.model, used.read, used.written, used.calls)
        shared = EngineOptions(settings.qdrant_url, failures=guard.failures, embeddings=journal.embeddings(), **options)
        yield Records(journal, guard, progress_bars()), loop, shared


@dataclass(frozen=True)
class OneOffJobs:
    """A running engine, for the jobs of one command."""

    engine: Engine
    spec: ServicesSpec
    bars: Progress
    seed: int

    async def perform(self, jobs: Sequence[Job[Result]], tick: int = 0) -> list[Result]:
        """Run jobs concurrently, and return their results in order."""
        return [done.value for done in await self.engine.run(self.spec, jobs, seed=self.seed, tick=tick)]


def journal_of(out: Path) -> Path:
    """Return where the journal of a command's output file lies."""
    return out.with_name(f"{out.name}.journal")


def run_one_off(
    scenario: SharedKeys,
    journal: Path,
    work: Callable[[OneOffJobs], Awaitable[Result]],
    *,
    cast: Cast | None = None,
    mind: MindSettings = NO_MIND,
) -> Result:
    """Check the scenario's models, and do the work with them. No call that the journal holds is paid for again."""
    spec = StudyInputs(scenario).spec(cast or Cast(()), mind)
    check_models([spec])
    journal.parent.mkdir(parents=True, exist_ok=True)
    guard = Budget.of_spending(scenario.budget, spec.models.values())

    def with_jobs(engine: Engine, bars: Progress) -> Awaitable[Result]:
        return work(OneOffJobs(engine, spec, bars, scenario.seeds[0]))

    return with_engine(with_jobs, scenario.engine, journal, guard)
