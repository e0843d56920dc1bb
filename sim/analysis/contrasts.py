"""Differences between any two arms, or any two variants of a sweep."""

from collections.abc import Sequence

import polars as pl

from sim.metrics.definitions import CONTRAST, DIFFERENCE
from sim.metrics.intervals import mean_over_seeds
from storage.schemas.run import METRICS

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
