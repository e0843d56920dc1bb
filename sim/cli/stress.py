"""`threadsim stress` runs a finding again under other assumptions, words, seeds and models."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from sim.analysis.stress import comparisons, left_out, verdict
from sim.analysis.wording import axis, counted
from sim.cli.flags import Set, Trust, interruptible
from sim.report.reader import PageReader
from sim.report.views.stress import HEADER, cells
from sim.scenario.loading import parse_assignments
from sim.simulation.dry_run import print_estimate
from sim.simulation.finishing import reported
from sim.simulation.stress import CHECKS, Stress
from storage.config.files import parse_yaml
from storage.errors import InputError, suggest

_MODEL = "its name, or its keys as in '{name: other, base_url: ...}'"


def command(
    run: Annotated[Path, typer.Argument(help="The folder of a finished forum run that compares arms or lots.")],
    check: Annotated[
        list[str] | None, typer.Option(help=f"Only this check: {', '.join(CHECKS)}. May be repeated. Default: all.")
    ] = None,
    writer: Annotated[str | None, typer.Option(help=f"Another model to write for the agents: {_MODEL}.")] = None,
    stance: Annotated[str | None, typer.Option(help=f"`classifier`, or another model to read sides: {_MODEL}.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say the cost, and stop.")] = False,
    set_: Set = None,
    _trust: Trust = False,
) -> None:
    """See whether a finding survives other assumptions, wordings, seeds and models, and goes with nonsense.

    It says its cost first, and reuses every answer that it can. The same command again resumes it.

    Example: threadsim stress runs/rumour
    """
    for name in set(check or ()) - set(CHECKS):
        raise InputError(f"--check: there is no check '{name}'. {suggest(name, CHECKS)}")
    if "model" in (check or ()) and not (writer or stance):
        raise InputError("--check model: name another model with --writer or --stance.")
    console = Console(markup=False, highlight=False)
    with interruptible("The same command goes on from here."), _each_notice_once():
        stress = Stress(run, parse_assignments(set_ or ()))
        models = [given and parse_yaml(given, flag) for flag, given in (("--writer", writer), ("--stance", stance))]
        checks = stress.checks([*(check or CHECKS), "model"], *models)
        runs = [one for one in checks if one.changes]
        console.print(f"Stressing {stress.metric} takes {counted(len(runs), 'runs')} of this size.", soft_wrap=True)
        if (usage := stress.cost(checks)) is not None:
            print_estimate(
                usage, ["These are the new calls that are left. The scenario's `budget` holds for each run."]
            )
        else:
            console.print("No model is called.")
        if dry_run:
            return
        for one in checks:
            if one.changes:
                console.print(f"Check {runs.index(one) + 1} of {len(runs)}: {one.setting}", soft_wrap=True)
            stress.perform(one)
    _print_results(console, PageReader(reported(run)))


def _print_results(console: Console, reader: PageReader) -> None:
    for name, rows in comparisons(reader).items():
        definition = reader.define(rows[0]["metric"])
        table = Table(*(Column(heading, overflow="fold") for heading in HEADER), box=box.SIMPLE_HEAD)
        for row in rows:
            table.add_row(*map(Text, cells(row, definition)))
        console.print(f"\n{definition.title}, for '{name}' ({axis(definition.unit)}):", table)
    for line in (*left_out(reader), f"The table `stress` and report.html: {reader.run.path}", ""):
        console.print(line, soft_wrap=True)
    console.print("Exploratory. " * reader.exploratory + verdict(reader), soft_wrap=True)


@contextmanager
def _each_notice_once() -> Iterator[None]:
    """Every check is a run, and would repeat what the others have said."""
    log, said = logging.getLogger("threadsim"), set[str]()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in said
        said.add(record.getMessage())
        return new

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)
