"""Compares a forum's arms. Agents of one run influence each other, so the observations are whole seeds."""

from collections.abc import Mapping

import polars as pl

from sim.forum.platform.plantings import EXPERIMENTER
from sim.metrics.intervals import mean_over_seeds
from storage.schemas.forum import COMMENTS, POSTS, VOTES
from storage.schemas.run import METRICS
from storage.tables import Table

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
