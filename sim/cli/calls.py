"""Model calls for commands that are not runs, such as `cast`: through the engine, and resumed from a journal."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.progress import Progress

from agents.persona.cast import Cast
from agents.settings.mind import NO_MIND, MindSettings
from sim.engine.budget import Budget
from sim.engine.checks import check_models
from sim.engine.engine import Engine
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import Job, Result, ServicesSpec
from sim.engine.start import with_engine
from sim.scenario.loading import load_scenario, parse_assignments
from sim.scenario.schema import Scenario
from storage.errors import InputError


def scenario_of(file: Path | None, assignments: Iterable[str] | None, **population: object) -> Scenario:
    """Return the scenario that `--scenario`, `--set` and flags for `population` describe. Without a file, no Ray."""
    flags = {f"population.{key}": value for key, value in population.items() if value is not None}
    return load_scenario(file or {"engine": {"shards": 0}}, parse_assignments(assignments or ()) | flags)


def refuse_to_overwrite(out: Path) -> None:
    """Protect a file that its user may have edited."""
    if out.exists():
        raise InputError(f"{out} exists, and may hold your edits. Delete it, or name another file with --out.")


def tally(counts: Mapping[str, int]) -> str:
    """Return counts of outcomes in words."""
    return ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(counts.items()))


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
    scenario: Scenario,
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
    return with_engine(
        lambda engine, bars: work(OneOffJobs(engine, spec, bars, scenario.seeds[0])),
        scenario.engine,
        journal,
        guard=guard,
    )
