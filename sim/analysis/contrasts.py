"""Differences between any two arms, or any two variants of a sweep.

Compares a forum's arms. Agents of one run influence each other, so the observations are whole seeds.

Puts one outcome first, and widens the intervals of all other differences for their number.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from scipy import special

from sim.analysis.intervals import LEAST_CLUSTERS, mean_over_seeds
from sim.analysis.metric import CONTRAST, DIFFERENCE
from sim.analysis.settings import AnalysisSettings
from sim.engine.study import Findings
from sim.forum.interventions.treatment import EXPERIMENTER
from storage.errors import suggest
from storage.schemas.forum import COMMENTS, POSTS, VOTES
from storage.schemas.run import METRICS
from storage.tables import Table

LABELS = tuple(name for name in METRICS.columns if name not in ("seed", "value", "low", "high", "n"))
"""The columns that a pooled row shares with the rows of its seeds."""


def chosen_contrasts(metrics: pl.DataFrame, pairs: Sequence[tuple[str, str]]) -> pl.DataFrame:
    """Return each pair's first less its second, pooled and by seed. `arm` or `variant` is then "first minus second"."""
    measured = metrics.filter(
        pl.col("seed").is_not_null(),
        pl.col("arm").is_not_null(),
        pl.col("group_by").ne_missing("tick"),
        ~pl.col("metric").str.starts_with(DIFFERENCE),
    )
    per_seed = pl.concat([METRICS.frame(), *(_paired(measured, *pair) for pair in dict.fromkeys(pairs))])
    groups = per_seed.group_by(LABELS, maintain_order=True).agg("value")
    pooled = METRICS.frame([vars(mean_over_seeds(values)) for values in groups["value"]])
    return pl.concat([pooled.with_columns(groups.select(LABELS)), per_seed])


def _paired(measured: pl.DataFrame, first: str, second: str) -> pl.DataFrame:
    column = "variant" if {first, second} <= set(measured["variant"]) else "arm"
    # Variants may differ in their model, and so in what measured them.
    keys = [name for name in ("seed", *LABELS) if name not in (column, "model", "method", "instrument")]
    base = measured.filter(pl.col(column) == second).select(*keys, base="value")
    paired = measured.filter(pl.col(column) == first).join(base, on=keys, nulls_equal=True, maintain_order="left")
    return METRICS.conform(
        paired.with_columns(
            pl.lit(f"{first} minus {second}").alias(column),
            metric=CONTRAST + pl.col("metric"),
            value=(pl.col("value") - pl.col("base")).round(10),
            low=None,
            high=None,
        )
    )


_LABELS = ("metric", "arm", "instrument", "group_by", "group")


def with_pooled(per_seed: pl.DataFrame) -> pl.DataFrame:
    """Put before the rows of single seeds their means, with intervals. A distance's or a share's stays in 0 to 1."""
    groups = per_seed.group_by(_LABELS, maintain_order=True).agg("value")
    means = [vars(mean_over_seeds(values)) for values in groups["value"]]
    pooled = METRICS.frame(means).with_columns(groups.select(_LABELS))
    bounded, ends = (
        pl.col("metric").str.contains("^(floor_ks|ks|aware|believes|repeated|code)_|^survey_.*="),
        pl.col("low", "high"),
    )
    return pl.concat([pooled.with_columns(pl.when(bounded).then(ends.clip(0, 1)).otherwise(ends)), per_seed])


def contrasts(per_seed: pl.DataFrame, control: str) -> pl.DataFrame:
    """Return each other arm's measures less the control's of the same seed, as `diff_` and the measure."""
    keys = ["metric", "seed", "group_by", "group"]
    base = per_seed.filter(arm=control).select(*keys, base="value")
    paired = per_seed.filter(pl.col("arm") != control).join(base, on=keys, nulls_equal=True, maintain_order="left")
    difference = (pl.col("value") - pl.col("base")).round(10)
    return METRICS.conform(paired.with_columns(metric="diff_" + pl.col("metric"), value=difference))


def first_vote_lifts(tables: Mapping[Table, pl.LazyFrame], control: str) -> pl.DataFrame:
    """Return how much higher the items with a planted first vote ended than the same items in the control.

    A lift of 0.25 is 25%. The planted vote itself is taken out of the score.
    """
    planted = tables[VOTES].filter(agent_id=EXPERIMENTER).collect().lazy()
    lifts = []
    for name, table, key in (("post", POSTS, "post_id"), ("comment", COMMENTS, "comment_id")):
        keys, kind = ["arm", "seed", key], pl.col("comment_id").is_null() == (name == "post")
        items = tables[table].join(planted.filter(kind).select(*keys, "value"), on=keys, how="left")
        scores = items.select(*keys, score=pl.col("score") - pl.col("value").fill_null(0))
        base = scores.filter(arm=control).select("seed", key, base="score")
        pairs = scores.join(planted.filter(kind, pl.col("arm") != control), on=keys, how="semi").join(
            base, on=["seed", key]
        )
        lift = pl.when(pl.sum("base") > 0).then(pl.sum("score") / pl.sum("base") - 1)
        found = pairs.group_by("arm", "seed").agg(value=lift, n=pl.len()).sort("arm", "seed")
        lifts.append(METRICS.conform(found.with_columns(metric=pl.lit(f"{name}_score_lift"))))
    return pl.concat(lifts).collect()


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
