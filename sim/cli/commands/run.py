"""`threadsim run`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from sim.cli.flags import Port, Set, Trust, interruptible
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
        bool, typer.Option("--replay", help="Use only the journal. Fail unless every table is compared and agrees.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Estimate calls, tokens and cost, without calling a model.")
    ] = False,
    answer_tokens: Annotated[
        int | None, typer.Option(min=1, help=f"The length of an answer in a dry run. Default: {_ANSWER_TOKENS}.")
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
    if watch and dry_run:
        raise InputError("A dry run has nothing to watch. Leave out --watch or --dry-run.")
    if port and not watch:
        raise InputError("--port is for the live page. Add --watch.")
    with interruptible("" if dry_run else "The same command goes on from here."):
        from sim.scenario.loading import parse_assignments

        overrides = parse_assignments(set_ or ())
        if dry_run:
            from sim.scenario.keys import calling_no_model
            from sim.simulation.dry_run import estimate, print_estimate

            with calling_no_model():
                print_estimate(estimate(scenario, overrides, answer_tokens or _ANSWER_TOKENS, reuse or []))
            return
        with _watched(scenario, out, overrides, port) if watch else nullcontext():
            status = _run(scenario, out, overrides, replay, reuse or [])
    raise typer.Exit(status)


def _run(scenario: Path, out: Path | None, overrides: dict[str, Any], replay: bool, reuse: list[Path]) -> int:
    from sim.cli.summaries import print_summary
    from sim.simulation.simulate import simulate

    run = simulate(scenario, out=out, overrides=overrides, replay=replay, reuse=reuse)
    print_summary(run)
    return 4 if run.info.get("limit_missed") else 0


@contextmanager
def _watched(scenario: Path, out: Path | None, overrides: dict[str, Any], port: int) -> Iterator[None]:
    """Serve the live page during the run. At a terminal it stays up afterwards; a script is not kept waiting."""
    from sim.live.server import invitation, listening, serving_beside
    from sim.simulation.order import RunOrder

    folder, listener = RunOrder.of(scenario, out, overrides).path, listening(port)
    print(invitation(listener), flush=True)
    with serving_beside(folder, listener) as server:
        yield
        if sys.stdin.isatty() and sys.stdout.isatty():
            print("\nThe live page stays up until Ctrl-C.")
            with suppress(KeyboardInterrupt):
                server.join()
