"""The studies. Each is a package, named as in the scenario, with a function `prepare(workshop) -> Study`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Protocol

import polars as pl

from sim.session import Session
from sim.workshop import Workshop
from storage.tables import Table


@dataclass(frozen=True)
class Findings:
    """What a study makes of its committed rows."""

    tables: Mapping[Table, pl.LazyFrame]
    """`agents`, `metrics`, any other derived table, and any committed table that is to be replaced."""
    headline: Sequence[str]
    """The metrics to print, the most important first."""
    notes: Sequence[str] = field(default_factory=tuple)
    """What a reader of the results must know, in whole sentences."""
    limit_missed: str | None = None
    """Why the command should exit with status 4, if it should."""


class Study(Protocol):
    """An experiment whose input is checked, and which is ready to run."""

    @property
    def tables(self) -> Sequence[Table]:
        """The tables that its streams write, apart from `calls`."""

    async def run(self, session: Session) -> None:
        """Run every seed and arm."""

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Compute the results from the committed rows."""


def prepare(workshop: Workshop) -> Study:
    """Prepare the scenario's study. All bad input is refused here, before Ray starts."""
    study: Study = import_module(f"sim.studies.{workshop.scenario.study}").prepare(workshop)
    return study
