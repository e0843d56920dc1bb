"""`threadsim run` runs a scenario, and prints its main results."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Annotated, Any

import polars as pl
import typer
from rich.table import Column

from sim.analysis.metric import labels_of, number
from sim.analysis.wording import interval_heading, interval_remark
from sim.audit.prose import differences, verdicts
from sim.cli import SAID
from sim.cli.flags import Port, Set, Trust, interruptible, print_table, tally
from sim.engine.keys import calling_no_model
from sim.report.prose import finding
from sim.report.reader import PageReader
from sim.scenario.loading import as_yaml, parse_assignments
from sim.scenario.metrics import define
from sim.simulation.dry_run import estimate, totals
from sim.simulation.execution import simulate
from sim.simulation.plan import folder_of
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
    if dry_run and (replay or watch):
        raise InputError(f"--dry-run and {'--replay' if replay else '--watch'} do not go together. Leave one out.")
    if answer_tokens and not dry_run:
        raise InputError("--answer-tokens is for --dry-run. To limit real answers, set model.max_tokens.")
    if plan and not dry_run:
        raise InputError("--plan is for --dry-run. A run keeps its plan's hash in run.json.")
    if port and not watch:
        raise InputError("--port is for the live page. Add --watch.")
    with interruptible("" if dry_run else "The same command goes on from here."):
        overrides = parse_assignments(set_ or ())
        if dry_run:
            _rehearse(scenario, overrides, answer_tokens or _ANSWER_TOKENS, reuse or [], plan)
            return
        with _watched(folder_of(scenario, out), port) if watch else nullcontext():
            run = simulate(scenario, out=out, overrides=overrides, replay=replay, reuse=reuse or [])
            print_summary(run)
    raise typer.Exit(4 if run.info.get("limit_missed") else 0)


def _rehearse(scenario: Path, overrides: dict[str, Any], tokens: int, reuse: list[Path], plan: Path | None) -> None:
    if plan and plan.exists():
        raise InputError(f"{plan} exists, and may be a registered plan. Delete it, or name another file with --plan.")
    with calling_no_model():
        found = estimate(scenario, overrides, tokens, reuse)
    print_usage(found.usage)
    print("Dry run: no model was called.", *found.notes, sep="\n")
    if plan:
        plan.write_text(as_yaml(found.plan), encoding="utf-8")
        print(f"The plan is in {plan}. The run will have the same hash: {found.plan['hash']}")


@contextmanager
def _watched(folder: Path, port: int) -> Iterator[None]:
    """Serve the live page during the run. At a terminal it stays up afterwards; a script is not kept waiting."""
    from sim.report.live import announced, serving_beside

    with serving_beside(folder, announced(folder, port)) as server:
        yield
        if sys.stdin.isatty() and sys.stdout.isatty():
            print("\nThe live page stays up until Ctrl-C.")
            with suppress(KeyboardInterrupt):
                server.join()


def print_summary(run: Run) -> None:
    """Print the pooled results, the cost, the run's notes, where its files are, and the report's finding."""
    reader = PageReader(run)
    print_results(reader.whole.filter(pl.col("metric").is_in(run.info["headline"])), "The report")
    notes = [note for note in run.info["notes"] if note not in SAID]
    print(_cost(run), *notes, f"Tables, codebook and report.html: {run.path}", sep="\n")
    if rows := verdicts(reader):
        lines = [[f"{r['verdict'].upper()} {r['condition']}".strip() + ":", *r["reasons"], r["tried"]] for r in rows]
        print("", *map(" ".join, lines), *differences(reader), sep="\n")
    found = finding(reader)
    print(f"\n{found.sentence} {found.basis}", flush=True)


def print_results(metrics: pl.DataFrame, home: str) -> None:
    """Print the first rows of some metrics. `home` names where the rest are."""
    shown = metrics.head(_MOST_ROWS)
    labels, heading = labels_of(shown), interval_heading(shown.iter_rows(named=True))
    rows = []
    for row in shown.iter_rows(named=True):
        value = number(row["value"], define(row["metric"]).unit)
        interval = "" if row["low"] is None else f"{number(row['low'])} to {number(row['high'])}"
        interval += interval_remark(row, heading)
        rows.append([row["metric"], *(row[name] for name in labels), value, interval, row["n"]])
    numbers = [Column(name, justify="right", no_wrap=True) for name in ("value", heading, "n")]
    print_table([Column("metric", no_wrap=True), *(Column(name, overflow="fold") for name in labels), *numbers], rows)
    if len(metrics) > _MOST_ROWS:
        print(f"{home} has {len(metrics) - _MOST_ROWS} more rows.")


def print_usage(usage: pl.DataFrame) -> None:
    """Print an estimate's calls, tokens and cost, with their total."""
    rows = []
    for model, purpose, *counts, cost in [*usage.rows(), ("total", "", *usage.select(totals()).row(0))]:
        money = "" if cost is None else f"{cost:,.{4 if 0 < cost < 1 else 2}f}"
        rows.append([model, purpose, *(f"{count:,}" for count in counts), money])
    numbers = [Column(name, justify="right") for name in ("calls", "tokens read", "tokens written", "cost")]
    print_table(["model", "purpose", *numbers], rows)


def _cost(run: Run) -> str:
    paid = run.scan("calls").unique("call_id")
    outcomes = dict(paid.group_by("outcome").len().collect().iter_rows())
    read, written = paid.select(pl.sum("prompt_tokens", "completion_tokens")).collect().row(0)
    if not outcomes:
        return "No model calls."
    cost = f"Model calls: {tally(outcomes)}. Tokens: {read:,} read, {written:,} written."
    if reused := run.info.get("reused"):
        return f"{cost} Of these calls, {reused:,} were reused and {sum(outcomes.values()) - reused:,} are new."
    return cost
