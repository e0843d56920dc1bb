"""`threadsim power`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from storage.errors import InputError


def command(
    run: Annotated[Path, typer.Argument(help="The folder of a pilot: a finished forum run with 3 seeds or more.")],
    metric: Annotated[str | None, typer.Option(help="The outcome. Default: the run's first difference.")] = None,
    effect: Annotated[
        float | None,
        typer.Option(help="The smallest difference that matters, in the metric's unit. Default: the pilot's."),
    ] = None,
    power: Annotated[float, typer.Option(min=0.5, max=0.99, help="The wanted chance of a clear result.")] = 0.8,
) -> None:
    """Say from a pilot how many seeds an effect needs, and what they will cost.

    Example: threadsim power runs/pilot --metric believes_library --effect 0.02
    """
    from sim.analysis.power import plan_power
    from sim.cli.power_summary import print_power
    from storage.run import load_run

    if effect is not None and not (effect and math.isfinite(effect)):
        raise InputError("--effect: should be a number other than 0, such as the smallest difference that matters.")
    pilot = load_run(run)
    print_power(pilot, plan_power(pilot, metric, effect, power), power, own_effect=effect is None)
