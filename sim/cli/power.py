"""`threadsim power` says from a pilot how many seeds an effect needs."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import polars as pl
import typer
from rich.table import Column

from sim.analysis.metric import number
from sim.analysis.power import MOST_SEEDS, PowerPlan, extending, plan_power
from sim.cli.flags import print_table
from sim.scenario.metrics import define
from storage.errors import InputError
from storage.run import Run, load_run

_MOST_LISTED = 200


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
    if effect is not None and not (effect and math.isfinite(effect)):
        raise InputError("--effect: should be a number other than 0, such as the smallest difference that matters.")
    pilot = load_run(run)
    plan = plan_power(pilot, metric, effect, power, partial(define, study="forum"))
    print(f"Seeds for a power of {power:.0%} on {plan.metric} ({define(plan.metric, 'forum').unit.words}):")
    rows = []
    for need in plan.needs:
        seeds = f"{need.seeds:,}" if need.seeds else f"over {MOST_SEEDS:,}"
        rows.append([need.comparison, *map(number, (need.observed, need.spread, need.effect)), seeds])
    numbers = [Column(name, justify="right") for name in ("pilot", "SD over seeds", "effect", "seeds")]
    print_table(["comparison", *numbers], rows)
    for line in (*_caveats(plan, own_effect=effect is None), *_next_step(pilot, plan)):
        print(line)


def _caveats(plan: PowerPlan, *, own_effect: bool) -> Iterator[str]:
    if own_effect:
        yield "The effect is the pilot's own, which may be too large by chance. Name one that matters with --effect."
    if plan.comparisons > 1:
        yield f"This is not the primary outcome, so its interval is corrected for {plan.comparisons} differences."
    if not all(need.spread for need in plan.needs):
        yield "A difference is the same in every seed. See whether the treatment can reach this outcome at all."


def _next_step(pilot: Run, plan: PowerPlan) -> Iterator[str]:
    had, needed = len(pilot.info["scenario"]["seeds"]), max(need.seeds or 0 for need in plan.needs)
    if 0 < needed <= had:
        yield f"The pilot's {had} seeds are enough{'' if all(n.seeds for n in plan.needs) else ' where any are'}."
    elif needed:
        yield f"{needed:,} seeds are {needed - had:,} more than the pilot's. {_cost(pilot, (needed - had) / had)}"
        yield from [f"  {extending(pilot, needed)}"] if needed <= _MOST_LISTED else []


def _cost(pilot: Run, times: float) -> str:
    used = pl.len(), pl.sum("prompt_tokens"), pl.sum("completion_tokens")
    calls, read, written = (
        round(n * times) for n in pilot.scan("calls").unique("call_id").select(used).collect().row(0)
    )
    took = f"They take about {times:,.1f} times the pilot's time"
    if not calls:
        return f"{took}, and call no model."
    cost = pilot.info.get("cost")
    money = f"They cost about {cost * times:,.2f}." if cost else "For their cost in money, give the model a `price`."
    return f"{took}, and {calls:,} calls that read {read:,} tokens and write {written:,}. {money}"
