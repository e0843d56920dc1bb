"""Model calls for commands that are not runs, such as `cast`: through the engine, and resumed from a journal."""

from collections.abc import Iterable, Mapping
from pathlib import Path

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
