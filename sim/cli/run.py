"""`threadsim run` runs a scenario, and prints its main results."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Annotated, Any

import polars as pl
import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from sim.analysis.metric import labels_of, number
from sim.analysis.wording import interval_heading, interval_remark
from sim.audit.prose import verdict_lines
from sim.cli import SAID
from sim.cli.flags import Port, Set, Trust, interruptible
from sim.engine.keys import calling_no_model
from sim.report.prose import finding
from sim.report.reader import PageReader
from sim.scenario.loading import parse_assignments
from sim.scenario.metrics import define
from sim.scenario.portable import as_yaml
from sim.simulation.execution import simulate
from sim.simulation.request import RunRequest
from storage.errors import InputError
from storage.run import Run

_ANSWER_TOKENS = 60
_MOST_ROWS = 40


def command(
    scenario: Annotated[Path, typer.Argument(help="The scenario's YAML file, or a run folder to go on with.")],
    out: Annotated[Path | None, typer.Option(help="The run folder. Default: runs/ and the scenario's name.")] = None,
    set_: Set = None,
    reuse: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="RUN", help="Take every answer that fits from an earlier run. May be repeated."),
    ] = None,
    replay: Annotated[
        bool, typer.Option("--replay", help="Use only the journal. Fail unless every table is compared and agrees.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Estimate calls, tokens and cost, without calling a model.")
    ] = False,
    answer_tokens: Annotated[
        int | None, typer.Option(min=1, help=f"The length of an answer in a dry run. Default: {_ANSWER_TOKENS}.")
    ] = None,
    plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="In a dry run, write the plan and its hash, to preregister.")
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Serve a live page of the run on this machine.")] = False,
    port: Port = 0,
    _trust: Trust = False,
) -> None:
    """Run a scenario. The same command again resumes it.

    Example: threadsim run scenarios/demo.yaml --set forum.ticks=12 --from runs/demo --out runs/longer
    """
    if dry_run and replay:
        raise InputError("--dry-run and --replay do not go together. Leave one out.")
    if answer_tokens and not dry_run:
        raise InputError("--answer-tokens is for --dry-run. To limit real answers, set model.max_tokens.")
    if plan and not dry_run:
        raise InputError("--plan is for --dry-run. A run keeps its plan's hash in run.json.")
    if watch and dry_run:
        raise InputError("A dry run has nothing to watch. Leave out --watch or --dry-run.")
    if port and not watch:
        raise InputError("--port is for the live page. Add --watch.")
    with interruptible("" if dry_run else "The same command goes on from here."):
        overrides = parse_assignments(set_ or ())
        if dry_run:
            _rehearse(scenario, overrides, answer_tokens or _ANSWER_TOKENS, reuse or [], plan)
            return
        with _watched(scenario, out, overrides, port) if watch else nullcontext():
            run = simulate(scenario, out=out, overrides=overrides, replay=replay, reuse=reuse or [])
            print_summary(run)
    raise typer.Exit(4 if run.info.get("limit_missed") else 0)


def _rehearse(scenario: Path, overrides: dict[str, Any], tokens: int, reuse: list[Path], plan: Path | None) -> None:
    from sim.simulation.dry_run import estimate, print_estimate

    if plan and plan.exists():
        raise InputError(f"{plan} exists, and may be a registered plan. Delete it, or name another file with --plan.")
    with calling_no_model():
        found = estimate(scenario, overrides, tokens, reuse)
    print_estimate(found.usage, ["Dry run: no model was called.", *found.notes])
    if plan:
        plan.write_text(as_yaml(found.plan), encoding="utf-8")
        print(f"The plan is in {plan}. The run will have the same hash: {found.plan['hash']}")


@contextmanager
def _watched(scenario: Path, out: Path | None, overrides: dict[str, Any], port: int) -> Iterator[None]:
    """Serve the live page during the run. At a terminal it stays up afterwards; a script is not kept waiting."""
    from sim.report.live import invitation, listening, serving_beside

    folder = RunRequest.of(scenario, out, overrides).path
    listener = listening(folder, port)
    print(invitation(listener), flush=True)
    with serving_beside(folder, listener) as server:
        yield
        if sys.stdin.isatty() and sys.stdout.isatty():
            print("\nThe live page stays up until Ctrl-C.")
            with suppress(KeyboardInterrupt):
                server.join()


def print_summary(run: Run) -> None:
    """Print the pooled results, the cost, the run's notes, where its files are, and the report's finding."""
    console = Console(markup=False, highlight=False)
    reader = PageReader(run)
    headline = reader.whole.filter(pl.col("metric").is_in(run.info["headline"]))
    console.print(_results(headline.head(_MOST_ROWS)))
    if len(headline) > _MOST_ROWS:
        console.print(f"The report has {len(headline) - _MOST_ROWS} more rows.")
    notes = [note for note in run.info["notes"] if note not in SAID]
    for line in (_cost(run), *notes, f"Tables, codebook and report.html: {run.path}"):
        console.print(line, soft_wrap=True)
    if verdicts := verdict_lines(reader):
        console.print("", *verdicts, sep="\n", soft_wrap=True)
    found = finding(reader)
    console.print(f"\n{found.sentence} {found.basis}", soft_wrap=True)


def print_coding(metrics: pl.DataFrame, notes: Sequence[str], folder: Path) -> None:
    """Print what `threadsim code` has found."""
    console = Console(markup=False, highlight=False)
    if len(metrics):
        console.print(_results(metrics.head(_MOST_ROWS).with_columns(instrument=None)))
    more = [f"The table code_metrics has {len(metrics) - _MOST_ROWS} more rows."] if len(metrics) > _MOST_ROWS else []
    for line in (*more, *notes, f"Tables and codebook: {folder}"):
        console.print(line, soft_wrap=True)


def _results(metrics: pl.DataFrame) -> Table:
    labels = labels_of(metrics)
    table = Table(
        Column("metric", no_wrap=True), *(Column(name, overflow="fold") for name in labels), box=box.SIMPLE_HEAD
    )
    heading = interval_heading(metrics.iter_rows(named=True))
    for name in ("value", heading, "n"):
        table.add_column(name, justify="right", no_wrap=True)
    for row in metrics.iter_rows(named=True):
        interval = "" if row["low"] is None else f"{number(row['low'])} to {number(row['high'])}"
        cells = [
            row["metric"],
            *(row[name] for name in labels),
            number(row["value"], define(row["metric"]).unit),
            interval + interval_remark(row, heading),
            row["n"],
        ]
        table.add_row(*(Text("" if cell is None else str(cell)) for cell in cells))
    return table


def _cost(run: Run) -> str:
    paid = run.scan("calls").unique("call_id")
    outcomes = dict(paid.group_by("outcome").len().sort("outcome").collect().iter_rows())
    read, written = paid.select(pl.sum("prompt_tokens", "completion_tokens")).collect().row(0)
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items())
    cost = f"Model calls: {counts}. Tokens: {read:,} read, {written:,} written." if outcomes else "No model calls."
    if reused := run.info.get("reused"):
        return f"{cost} Of these calls, {reused:,} were reused and {sum(outcomes.values()) - reused:,} are new."
    return cost
