"""`threadsim power` says from a pilot how many seeds an effect needs."""

import math
import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from typing import Annotated

import polars as pl
import typer
from rich.table import Column

from sim.analysis.contrasts import LABELS, RUN, is_comparison, primary_metric
from sim.analysis.intervals import LEAST_CLUSTERS
from sim.analysis.metric import labels_of, number
from sim.analysis.power import MOST_SEEDS, seeds_for
from sim.analysis.reader import finished_run
from sim.cli.flags import print_table
from sim.scenario.loading import MOST_REPEATS
from sim.scenario.metrics import define
from storage.errors import InputError, suggest
from storage.run import Run
from storage.schemas.run import METRICS

_LEAST_SEEDS, _MOST_LISTED = 3, 200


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
    pilot = finished_run(run, of_a_forum=True)
    rows = _differences(pilot, metric)
    metric = str(rows["metric"][0])
    groups = rows.drop_nulls(["seed", "value"]).group_by(LABELS, maintain_order=True).agg("value")
    if (fewest := min(map(len, groups["value"]))) < _LEAST_SEEDS:
        raise InputError(
            f"{run} has {metric} for {fewest} of the {_LEAST_SEEDS} seeds that a pilot needs. Add some:\n  "
            + _extending(pilot, max(LEAST_CLUSTERS, 2 * len(pilot.info["scenario"]["seeds"])))
        )
    comparisons = round(0.05 / (1 - max(rows["level"].drop_nulls(), default=0.95)))
    arms = pilot["metrics"].filter(metric="comments").drop_nulls(RUN).n_unique(["variant", "arm"])
    most = min(MOST_SEEDS, MOST_REPEATS // arms)
    labels, table, needs = dict.fromkeys([*labels_of(groups), "arm"]), [], []
    for row in groups.iter_rows(named=True):
        mean, spread = fmean(row["value"]), stdev(row["value"])
        seeds = seeds_for(row["value"], effect or mean, power, comparisons)
        needs.append(seeds if seeds and seeds <= most else 0)
        name = ", ".join(str(row[label]) for label in labels if row[label] is not None)
        table.append([name, *map(number, (mean, spread, effect or mean)), needs[-1] or f"over {most:,}"])
    print(f"Seeds for a power of {power:.0%} on {metric} ({define(metric, 'forum').unit.words}):")
    numbers = [Column(name, justify="right") for name in ("pilot", "SD over seeds", "effect", "seeds")]
    print_table(["comparison", *numbers], table)
    if effect is None:
        print("The effect is the pilot's own, which may be too large by chance. Name one that matters with --effect.")
    if comparisons > 1:
        print(f"This is not the primary outcome, so its interval is corrected for {comparisons} differences.")
    if not all(map(stdev, groups["value"])):
        print("A difference is the same in every seed. See whether the treatment can reach this outcome at all.")
    _print_next_step(pilot, needs, most)


def _differences(pilot: Run, metric: str | None) -> pl.DataFrame:
    """Return the rows of a metric's differences; by default, those of the run's first."""
    metrics = METRICS.conform(pilot["metrics"]).filter(pl.col("group_by").fill_null("lots") == "lots")
    compared = metrics.filter(is_comparison(metrics, partial(define, study="forum"))).drop_nulls(["seed", "value"])
    if not (names := compared["metric"].unique(maintain_order=True).to_list()):
        raise InputError(f"{pilot.path} compares nothing. A pilot needs two arms, `lots`, or analysis.contrasts.")
    if metric is None:
        return metrics.filter(metric=next((name for name in pilot.info["headline"] if name in names), names[0]))
    if not (chosen := primary_metric(compared, metric)):
        raise InputError(f"--metric: {pilot.path} has no difference in '{metric}'. {suggest(metric, names)}")
    return metrics.filter(metric=chosen)


def _print_next_step(pilot: Run, needs: Sequence[int], most: int) -> None:
    """`needs` has each comparison's seeds, and 0 where they are more than `most`."""
    had, needed = len(pilot.info["scenario"]["seeds"]), max(needs)
    if not all(needs):
        print(f"An effect that needs over {most:,} seeds is out of reach. Try more agents, or a stronger treatment.")
    if 0 < needed <= had:
        print(f"The pilot's {had} seeds are enough{'' if all(needs) else ' where any are'}.")
    elif needed:
        print(f"{needed:,} seeds are {needed - had:,} more than the pilot's. {_cost(pilot, (needed - had) / had)}")
        if needed <= _MOST_LISTED:
            print(f"  {_extending(pilot, needed)}")


def _extending(run: Run, count: int) -> str:
    """Return the command that gives a run so many seeds in all, and pays only for the new ones."""
    seeds, path = run.info["scenario"]["seeds"], run.path.resolve() if run.path.name in ("", "..") else run.path
    listed = ",".join(map(str, [*seeds, *range(max(seeds) + 1, max(seeds) + 1 + count - len(seeds))]))
    flags = ["--from", str(path), "--out", f"{path}-{count}", "--set", f"seeds=[{listed}]"]
    return shlex.join(["threadsim", "run", str(path), *flags])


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
