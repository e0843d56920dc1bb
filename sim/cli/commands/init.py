"""`threadsim init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def command(
    folder: Annotated[Path, typer.Argument(help="Where to put the files.")] = Path(),
    example: Annotated[
        str,
        typer.Option(
            help="The shipped scenario to start from: audit to test a model, misinformation for a forum experiment, "
            "replication to set agents beside people, or another's name."
        ),
    ] = "demo",
) -> None:
    """Write a starter scenario and its synthetic data.

    Example: threadsim init my-study --example audit
    """
    from sim.workflows.starter import write_starter

    scenario = write_starter(folder, example)
    print(f"Wrote {scenario}. Run it with:\n\n    threadsim run {shlex.quote(str(scenario))}")
