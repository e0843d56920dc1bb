"""How many seeds an effect needs, judged from how much a pilot's seeds differ."""

import shlex
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special, stats

from sim.analysis.contrasts import LABELS, Define, is_comparison, primary_metric
from sim.analysis.intervals import LEAST_CLUSTERS
from sim.analysis.metric import labels_of
from storage.errors import InputError, suggest
from storage.run import Run
from storage.schemas.run import METRICS

LEAST_SEEDS, MOST_SEEDS = 3, 10_000
_QUANTILES = (np.arange(200) + 0.5) / 200


@dataclass(frozen=True)
class SeedsNeeded:
    """What one comparison needs."""

    comparison: str
    observed: float
    spread: float
    """The standard deviation over the pilot's seeds."""
    effect: float
    seeds: int | None
    """None if more than `MOST_SEEDS`."""


@dataclass(frozen=True)
class PowerPlan:
    """The needs of one metric's comparisons."""

    metric: str
    comparisons: int
    """For how many differences its intervals are corrected."""
    needs: Sequence[SeedsNeeded]


def seeds_for(pilot: Sequence[float], effect: float, power: float, comparisons: int = 1) -> int | None:
    """Return the fewest seeds whose interval leaves out 0, on the effect's side, with some probability.

    A few seeds often differ less than many will. So the power is averaged over all the standard deviations that
    could have given the pilot's, and not computed at that one alone.
    """
    if not effect:
        return None
    if (spread := float(np.std(pilot, ddof=1))) <= abs(effect) * 1e-6:
        return LEAST_CLUSTERS
    sizes = abs(effect) / spread * np.sqrt(special.chdtri(len(pilot) - 1, _QUANTILES) / (len(pilot) - 1))

    def enough(seeds: int) -> bool:
        bound = special.stdtrit(seeds - 1, 1 - 0.025 / comparisons)
        return bool(stats.nct.sf(bound, seeds - 1, np.minimum(sizes * np.sqrt(seeds), 30 + 3 * bound)).mean() >= power)

    seeds = LEAST_CLUSTERS + bisect_left(range(LEAST_CLUSTERS, MOST_SEEDS + 1), True, key=enough)
    return seeds if seeds <= MOST_SEEDS else None


def plan_power(run: Run, metric: str | None, effect: float | None, power: float, define: Define) -> PowerPlan:
    """Plan for a metric, by default the run's first difference, and for an effect, by default the pilot's own."""
    if not run.finished:
        raise InputError(f"{run.path} is not finished. Run its command again first.")
    if (study := run.info["scenario"]["study"]) != "forum":
        raise InputError(f"{run.path} is a run of the study `{study}`. Only a forum's intervals rest on seeds.")
    metrics = METRICS.conform(run["metrics"]).filter(pl.col("group_by").fill_null("lots") == "lots")
    differences = metrics.filter(is_comparison(metrics, define)).drop_nulls(["seed", "value"])
    chosen = _chosen(run, differences, metric)
    groups = differences.filter(metric=chosen).group_by(LABELS, maintain_order=True).agg("value")
    if (fewest := min(map(len, groups["value"]))) < LEAST_SEEDS:
        raise InputError(
            f"{run.path} has {chosen} for {fewest} of the {LEAST_SEEDS} seeds that a pilot needs. Add some:\n  "
            + extending(run, max(LEAST_CLUSTERS, 2 * len(run.info["scenario"]["seeds"])))
        )
    levels = metrics.filter(metric=chosen)["level"]
    comparisons = round(0.05 / (1 - max(levels.drop_nulls(), default=0.95)))
    labels, needs = list(dict.fromkeys([*labels_of(groups), "arm"])), []
    for row in groups.iter_rows(named=True):
        name, values = ", ".join(str(row[label]) for label in labels if row[label] is not None), row["value"]
        wanted = effect or float(np.mean(values))
        seeds = seeds_for(values, wanted, power, comparisons)
        needs.append(SeedsNeeded(name, float(np.mean(values)), float(np.std(values, ddof=1)), wanted, seeds))
    return PowerPlan(chosen, comparisons, needs)


def _chosen(run: Run, differences: pl.DataFrame, metric: str | None) -> str:
    names = differences["metric"].unique(maintain_order=True).to_list()
    if not names:
        raise InputError(f"{run.path} compares nothing. A pilot needs two arms, `lots`, or analysis.contrasts.")
    if metric is None:
        return str(next((name for name in run.info["headline"] if name in names), names[0]))
    if found := primary_metric(differences, metric):
        return found
    raise InputError(f"--metric: {run.path} has no difference in '{metric}'. {suggest(metric, names)}")


def extending(run: Run, count: int) -> str:
    """Return the command that gives a run so many seeds in all, and pays only for the new ones."""
    seeds, path = run.info["scenario"]["seeds"], run.path.resolve() if run.path.name in ("", "..") else run.path
    listed = ",".join(map(str, [*seeds, *range(max(seeds) + 1, max(seeds) + 1 + count - len(seeds))]))
    flags = ["--from", str(path), "--out", f"{path}-{count}", "--set", f"seeds=[{listed}]"]
    return shlex.join(["threadsim", "run", str(path), *flags])
