"""`threadsim run`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from sim.cli.flags import Set, interruptible
from storage.errors import InputError

_ANSWER_TOKENS = 60


def command(
    scenario: Annotated[Path, typer.Argument(help="The scenario's YAML file, or a run folder to go on with.")],
    out: Annotated[Path | None, typer.Option(help="The run folder. Default: runs/ and the scenario's name.")] = None,
    set_: Set = None,
    reuse: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="RUN", help="Take every answer that fits from an earlier run. May be repeated."),
    ] = None,
    replay: Annotated[
        bool, typer.Option("--replay", help="Use only the journal. Fail if it lacks a call, or a table differs.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Estimate calls, tokens and cost, without calling a model.")
    ] = False,
    answer_tokens: Annotated[
        int | None, typer.Option(min=1, help=f"The length of an answer in a dry run. Default: {_ANSWER_TOKENS}.")
    ] = None,
) -> None:
    """Run a scenario. The same command again resumes it.

    Example: threadsim run scenarios/demo.yaml --set forum.ticks=12 --from runs/demo --out runs/longer
    """
    if dry_run and replay:
        raise InputError("--dry-run and --replay do not go together. Leave one out.")
    if answer_tokens and not dry_run:
        raise InputError("--answer-tokens is for --dry-run. To limit real answers, set model.max_tokens.")
    with interruptible("" if dry_run else "The same command goes on from here."):
        from sim.scenario.loading import parse_assignments

        overrides = parse_assignments(set_ or ())
        if dry_run:
            from sim.simulation.dry_run import estimate, print_estimate

            print_estimate(estimate(scenario, overrides, answer_tokens or _ANSWER_TOKENS, reuse or []))
        else:
            _run(scenario, out, overrides, replay, reuse or [])


def _run(scenario: Path, out: Path | None, overrides: dict[str, Any], replay: bool, reuse: list[Path]) -> None:
    from sim.cli.summaries import print_summary
    from sim.simulation.simulate import simulate

    run = simulate(scenario, out=out, overrides=overrides, replay=replay, reuse=reuse)
    print_summary(run)
    if run.info.get("limit_missed"):
        print(run.info["limit_missed"], file=sys.stderr)
        raise typer.Exit(4)
