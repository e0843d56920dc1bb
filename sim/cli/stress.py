"""`threadsim stress` runs a finding again under other assumptions, words, seeds and models."""

import logging
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Column

from sim.analysis.stress import comparisons, left_out, verdict
from sim.analysis.wording import axis, counted
from sim.cli import SAID
from sim.cli.flags import Set, Trust, interruptible, print_table
from sim.cli.run import print_usage
from sim.report.reader import PageReader
from sim.report.views.stress import HEADER, cells
from sim.scenario.loading import parse_assignments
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
    # Every check is a run, and would repeat what the others have said.
    logging.getLogger("threadsim").addFilter(lambda record: record.getMessage() not in SAID)
    with interruptible("The same command goes on from here."):
        stress = Stress(run, parse_assignments(set_ or ()))
        models = [given and parse_yaml(given, flag) for flag, given in (("--writer", writer), ("--stance", stance))]
        checks = stress.checks([*(check or CHECKS), "model"], *models)
        runs = [one for one in checks if one.changes]
        print(f"Stressing {stress.metric} takes {counted(len(runs), 'runs')} of this size.", flush=True)
        if (usage := stress.cost(checks)) is not None:
            print_usage(usage)
            print("These are the new calls that are left. The scenario's `budget` holds for each run.")
        else:
            print("No model is called.")
        if dry_run:
            return
        for one in checks:
            if one.changes:
                print(f"Check {runs.index(one) + 1} of {len(runs)}: {one.setting}", flush=True)
            stress.perform(one)
    _print_results(PageReader(reported(run)))


def _print_results(reader: PageReader) -> None:
    for name, rows in comparisons(reader).items():
        definition = reader.define(rows[0]["metric"])
        print(f"\n{definition.title}, for '{name}' ({axis(definition.unit)}):")
        print_table((Column(heading, overflow="fold") for heading in HEADER), (cells(row, definition) for row in rows))
    print(*left_out(reader), f"The table `stress` and report.html: {reader.run.path}", "", sep="\n")
    print("Exploratory. " * reader.exploratory + verdict(reader))
