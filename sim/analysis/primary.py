"""Puts one outcome first, and widens the intervals of all other differences for their number."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy import special

from sim.analysis.contrasts import LABELS, chosen_contrasts
from sim.metrics.definitions import CONTRAST, DIFFERENCE
from sim.metrics.intervals import LEAST_CLUSTERS
from sim.runtime.study import Findings
from sim.scenario.analysis import AnalysisSettings
from storage.errors import suggest
from storage.schemas.run import METRICS

IS_DIFFERENCE = pl.col("metric").str.contains(f"^({DIFFERENCE}|{CONTRAST}|effect_)|_score_lift$")


def analysed(findings: Findings, settings: AnalysisSettings) -> Findings:
    """Add the chosen contrasts to a forum's findings, and set the primary outcome apart."""
    if not (settings.contrasts or settings.primary):
        return findings
    metrics = findings.tables[METRICS].collect()
    metrics = pl.concat([metrics, chosen_contrasts(metrics, settings.contrasts)])
    defined = set(metrics.drop_nulls("value")["metric"])
    measures = (name.removeprefix(DIFFERENCE) for name in findings.headline)
    headline = [*(name for measure in measures if (name := CONTRAST + measure) in defined), *findings.headline]
    notes = list(findings.notes)
    if settings.primary and (primary := primary_metric(metrics, settings.primary)):
        count = corrected_count(metrics, primary)
        metrics = _widened(metrics, primary, count)
        headline.insert(0, primary)
        notes.insert(0, _primary_note(primary, count))
    elif settings.primary:
        hint = suggest(settings.primary, defined)
        notes.insert(0, f"analysis.primary: this run has no value of '{settings.primary}'. {hint}")
    tables = {**findings.tables, METRICS: metrics.lazy()}
    return replace(findings, tables=tables, headline=list(dict.fromkeys(headline)), notes=notes)


def primary_metric(metrics: pl.DataFrame, name: str) -> str | None:
    """Return the metric that answers for an outcome: its chosen contrast, or that with the control, or itself."""
    defined = set(metrics.drop_nulls("value")["metric"])
    return next((metric for metric in (CONTRAST + name, DIFFERENCE + name, name) if metric in defined), None)


def corrected_count(metrics: pl.DataFrame, primary: str) -> int:
    """Count the differences that are corrected together."""
    return len(metrics.filter(_is_secondary(primary)))


def _is_secondary(primary: str) -> pl.Expr:
    """A difference that is the same in every seed cannot be clear by chance. A course over time is no test."""
    told_first = (pl.col("metric") == primary) & pl.col("group_by").is_null()
    pooled = pl.col("seed").is_null() & pl.col("group_by").ne_missing("tick")
    return (IS_DIFFERENCE & pooled & ~told_first & (pl.col("high") - pl.col("low") > 1e-9)).fill_null(value=False)


def _widened(metrics: pl.DataFrame, primary: str, count: int) -> pl.DataFrame:
    """Stretch Student's intervals (Bonferroni). One that rests on the lots' units has the freedom of half of them."""
    seeds = (pl.col("seed").is_not_null() & pl.col("value").is_not_null()).sum().over(LABELS).cast(pl.Int64)
    units = pl.when(seeds >= LEAST_CLUSTERS).then(seeds).otherwise(pl.col("n").fill_null(0) // 2)
    freedom = metrics.select((units - 1).clip(1)).to_series().to_numpy()
    kinds, places = np.unique(freedom, return_inverse=True)
    stretch = (special.stdtrit(kinds, 1 - 0.025 / max(count, 1)) / special.stdtrit(kinds, 0.975))[places]
    return metrics.with_columns(
        pl.when(_is_secondary(primary))
        .then(pl.col("value") + (pl.col(end) - pl.col("value")) * pl.Series(stretch))
        .otherwise(end)
        .alias(end)
        for end in ("low", "high")
    )


def _primary_note(primary: str, count: int) -> str:
    return f"The primary outcome is {primary}." + (
        f" The intervals of the {count:,} other differences are widened (Bonferroni), so that all of them hold at "
        "once 95 times in 100."
        if count > 1
        else ""
    )
