"""`threadsim profile`."""

from pathlib import Path
from typing import Annotated

import typer

from sim.cli.flags import Set, Trust


def command(
    scenario: Annotated[Path, typer.Argument(help="A scenario whose agents come from a corpus.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")] = Path("profiles.csv"),
    set_: Set = None,
    _trust: Trust = False,
) -> None:
    """Have a model sum up each real author's interests, expertise and stated opinions, for `population.profiles`.

    It makes one call for each author. The same command again resumes.

    Example: threadsim profile forum.yaml --out profiles.csv
    """
    from sim.workflows.calls import scenario_of
    from sim.workflows.profiles import write_profiles

    write_profiles(scenario_of(scenario, [*(set_ or ()), "population.profiles=null"]), out)
