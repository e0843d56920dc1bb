"""Compares a forum's arms and variants. Agents of one run influence each other, so the observations are whole seeds."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, TypeAlias

import polars as pl
from pydantic import BeforeValidator
from scipy import special

from sim.analysis.intervals import mean_over_seeds
from sim.analysis.metric import CONTRAST, DIFFERENCE, OVER_LOTS, OVER_SEEDS, Metric, record_of
from sim.engine.study import Findings
from storage.config.base import Label, Settings, Text, Texts
from storage.errors import suggest
from storage.inputs.sheets import column_name
from storage.schemas.run import METRICS

Define: TypeAlias = Callable[[str], Metric]

RUN = ("arm", "seed")
_MARKS = ("level", "exploratory")
LABELS = tuple(name for name in METRICS.columns if name not in ("seed", "value", "low", "high", "n", *_MARKS))
"""The columns that a pooled row shares with the rows of its seeds."""
ROUNDED = pl.col("value").cast(pl.Float64).fill_nan(None).round(10) + 0.0
"""A value as it is stored, since the order of a sum may differ between equal runs."""
MOST_WINDOWS = 48
_STUDENT = (OVER_SEEDS, OVER_LOTS)

FREEDOM = replace(METRICS, name="freedom")
"""For each pooled row whose `n` does not count seeds, its degrees of freedom as `value`. It is never written."""


def _pair(given: Any) -> Any:
    if not isinstance(given, list | tuple) or len(given) != 2 or given[0] == given[1]:
        raise ValueError("should be a pair of two different names. Write the list as [[label, rumour]]")
    return given


Pair: TypeAlias = Annotated[tuple[Label, Label], BeforeValidator(_pair)]


class AnalysisSettings(Settings):
    """What is made of a forum's tables. It may be changed on a finished run."""

    contrasts: tuple[Pair, ...] = ()
    """Pairs of arms, or of a sweep's variants. Each gives the first less the second, in the same seed."""
    by: Texts = ()
    """Agents' labels, such as `party`, or values, such as `party=Green`. Results are also given for each value."""
    primary: Text | None = None
    """The metric that the study is about. It is told first, and other differences are corrected for their number."""


def window_of_tick(ticks: int, windows: int = MOST_WINDOWS) -> pl.Expr:
    """Cut a run into windows, and name the one that a row's `tick` lies in by its last tick."""
    width = math.ceil(ticks / windows)
    return ((pl.col("tick") // width + 1) * width).clip(upper_bound=ticks) - 1


def with_pooled(per_seed: pl.DataFrame, records: Sequence[Metric] = ()) -> pl.DataFrame:
    """Put before the rows of single seeds their means, with intervals. `records` say which of those are bounded."""
    groups = per_seed.group_by(LABELS, maintain_order=True).agg("value")
    means = [vars(mean_over_seeds(values)) for values in groups["value"]]
    pooled = METRICS.frame(means).with_columns(groups.select(LABELS))
    bounded = _where(pooled, lambda name: record_of(name, records, "forum").bounded)
    ends = pl.col("low", "high")
    return pl.concat([pooled.with_columns(pl.when(bounded).then(ends.clip(0, 1)).otherwise(ends)), per_seed])


def differences(per_seed: pl.DataFrame, control: str) -> pl.DataFrame:
    """Return each other arm's measures less the control's of the same seed."""
    return _less(per_seed.filter(pl.col("arm") != control), per_seed.filter(arm=control), "arm", DIFFERENCE)


def analysed(findings: Findings, settings: AnalysisSettings, define: Define) -> Findings:
    """Add the chosen contrasts to a forum's findings, put the primary outcome first, and widen the other intervals."""
    tables = dict(findings.tables)
    freedom = tables.pop(FREEDOM)
    if not (settings.contrasts or settings.primary):
        return replace(findings, tables=tables)
    metrics = tables[METRICS].collect()
    metrics = pl.concat([metrics, _chosen_contrasts(metrics, settings.contrasts, define)])
    defined = set(metrics.drop_nulls("value")["metric"])
    contrasts = [CONTRAST + (record.of or record).name for record in map(define, findings.headline)]
    headline = [*(name for name in contrasts if name in defined), *findings.headline]
    notes = list(findings.notes)
    if settings.primary and (primary := primary_metric(metrics, settings.primary)):
        metrics = _widened(metrics, _family_sizes(metrics, primary, define), freedom.collect())
        headline.insert(0, primary)
        if count := metrics["level"].count():
            widened = f"The intervals of {count:,} differences besides the first result are widened for their number"
            notes.insert(0, f"{widened} (Bonferroni). Each is given with its level.")
    elif settings.primary:
        hint = suggest(settings.primary, defined)
        notes.insert(0, f"analysis.primary: this run has no value of '{settings.primary}'. {hint}")
    tables[METRICS] = metrics.lazy()
    return replace(findings, tables=tables, headline=list(dict.fromkeys(headline)), notes=notes)


def primary_metric(metrics: pl.DataFrame, name: str) -> str | None:
    """Return the metric that answers for an outcome: its chosen contrast, or that with the control, or itself."""
    defined = set(metrics.drop_nulls("value")["metric"])
    return next((metric for metric in (CONTRAST + name, DIFFERENCE + name, name) if metric in defined), None)


def is_comparison(metrics: pl.DataFrame, define: Define) -> pl.Expr:
    """Mark the rows of differences and effects that have Student's intervals."""
    return _where(metrics, lambda name: define(name).kind != "level" and define(name).interval in _STUDENT)


def _family_sizes(metrics: pl.DataFrame, primary: str, define: Define) -> pl.Series:
    """Return for each row how many intervals it is corrected with: 1 if it keeps its plain one.

    Differences in what the scenario asks about are one family, and those that every run has are another. One that is
    the same in every seed cannot be clear by chance, and a course over time is no test.
    """
    told_first = (pl.col("metric") == primary) & pl.col("group_by").is_null()
    pooled = pl.col("seed").is_null() & pl.col("group_by").ne_missing("tick")
    varies = pl.col("high") - pl.col("low") > 1e-9
    secondary = (is_comparison(metrics, define) & pooled & varies & ~told_first).fill_null(value=False)
    measure = define(primary).of or define(primary)
    asked = _where(metrics, lambda name: define(name).named or measure in (define(name), define(name).of))
    return metrics.select(pl.when(secondary).then(secondary.sum().over(asked)).otherwise(1)).to_series()


def with_unplanned(findings: Findings, plan: Mapping[str, Any], now: AnalysisSettings) -> Findings:
    """Call exploratory a primary outcome, a contrast or a breakdown that the frozen plan did not have."""
    planned = AnalysisSettings.model_validate(plan["analysis"])
    changed = [f"analysis.{key}" for key, value in planned if value != getattr(now, key)]
    changed += ["an arm"] if plan.get("amended") else []
    if not changed:
        return findings
    note = f"Exploratory: {' and '.join(changed)} changed after the plan was frozen."
    if planned.primary != now.primary:
        note += (
            f" The plan's primary outcome is {planned.primary}." if planned.primary else " It had no primary outcome."
        )
    outcome = [prefix + now.primary for prefix in ("", DIFFERENCE, CONTRAST)] if now.primary else []
    pairs = [f"{first} minus {second}" for first, second in set(now.contrasts) - set(planned.contrasts)]
    labels = [name for label in set(now.by) - set(planned.by) for name in (label, column_name(label))]
    unplanned = pl.any_horizontal(
        pl.col("metric").is_in(outcome if now.primary != planned.primary else []),
        pl.col("arm", "variant").is_in(pairs),
        pl.col("group_by").is_in(labels),
    )
    marked = findings.tables[METRICS].with_columns(exploratory=pl.when(unplanned).then(statement=True))
    return replace(findings, tables={**findings.tables, METRICS: marked}, notes=[note, *findings.notes])


def _where(metrics: pl.DataFrame, holds: Callable[[str], bool]) -> pl.Expr:
    return pl.col("metric").is_in([name for name in metrics["metric"].unique() if holds(name)])


def _less(rows: pl.DataFrame, base: pl.DataFrame, column: str, prefix: str) -> pl.DataFrame:
    """Subtract from each row that of `base` which differs from it in one column."""
    # Variants may differ in their model, and so in what measured them.
    keys = [name for name in ("seed", *LABELS) if name not in (column, "model", "method", "instrument")]
    paired = rows.join(base.select(*keys, base="value"), on=keys, nulls_equal=True, maintain_order="left")
    gap = (pl.col("value") - pl.col("base")).round(10)
    return METRICS.conform(paired.with_columns(metric=prefix + pl.col("metric"), value=gap).drop("low", "high"))


def _chosen_contrasts(metrics: pl.DataFrame, pairs: Sequence[tuple[str, str]], define: Define) -> pl.DataFrame:
    """Return each pair's first less its second. `arm` or `variant` is then "first minus second"."""
    measured = metrics.drop_nulls(RUN).filter(
        pl.col("group_by").ne_missing("tick"), _where(metrics, lambda name: define(name).kind != "difference")
    )
    per_seed = [METRICS.frame()]
    for first, second in dict.fromkeys(pairs):
        column = "variant" if {first, second} <= set(measured["variant"]) else "arm"
        rows, base = (measured.filter(pl.col(column) == name) for name in (first, second))
        named = rows.with_columns(pl.lit(f"{first} minus {second}").alias(column))
        per_seed.append(_less(named, base, column, CONTRAST))
    return with_pooled(pl.concat(per_seed))


def _widened(metrics: pl.DataFrame, sizes: pl.Series, freedom: pl.DataFrame) -> pl.DataFrame:
    """Stretch Student's intervals for their number (Bonferroni)."""
    stated = metrics.join(
        freedom.select(*LABELS, freedom="value"), on=LABELS, how="left", nulls_equal=True, maintain_order="left"
    )
    rows = sizes > 1
    degrees = stated["freedom"].fill_null(stated["n"] - 1).fill_null(1).clip(1).to_numpy()
    stretch = special.stdtrit(degrees, 1 - 0.025 / sizes.to_numpy()) / special.stdtrit(degrees, 0.975)
    value = pl.col("value")
    ends = (
        pl.when(rows).then(value + (pl.col(end) - value) * pl.Series(stretch)).otherwise(end).alias(end)
        for end in ("low", "high")
    )
    return metrics.with_columns(*ends, level=pl.when(rows).then(1 - 0.05 / sizes))
