"""`threadsim run`."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def command(
    scenario: Annotated[Path, typer.Argument(help="The scenario's YAML file.")],
    out: Annotated[Path | None, typer.Option(help="The run folder. Default: runs/ and the scenario's name.")] = None,
    set_: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key. May be repeated.")
    ] = None,
    replay: Annotated[
        bool, typer.Option("--replay", help="Use only the journal, and fail if it lacks a call.")
    ] = False,
) -> None:
    """Run a scenario. The same command again resumes it.

    Example: threadsim run scenarios/demo.yaml --set forum.ticks=12 --out runs/longer
    """
    try:
        from sim.runner import simulate
        from sim.scenario.loading import parse_assignments
        from sim.summary import print_summary

        run = simulate(scenario, out=out, overrides=parse_assignments(set_ or ()), replay=replay)
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        raise typer.Exit(130) from None
    print_summary(run)
    if run.info.get("limit_missed"):
        print(run.info["limit_missed"], file=sys.stderr)
        raise typer.Exit(4)
