"""Measures of a forum's arms."""

import polars as pl

from sim.metrics.intervals import mean_over_seeds
from storage.schemas.run import METRICS
from storage.tables import Row


def with_scores(posts: pl.LazyFrame, comments: pl.LazyFrame, votes: pl.LazyFrame) -> tuple[pl.LazyFrame, pl.LazyFrame]:
    """Return posts and comments with the scores that they had at the end."""

    def scored(items: pl.LazyFrame, cast: pl.LazyFrame, key: str) -> pl.LazyFrame:
        sums = cast.group_by("seed", "arm", key).agg(votes=pl.sum("value"))
        joined = items.join(sums, on=["seed", "arm", key], how="left", maintain_order="left")
        return joined.with_columns(score=1 + pl.col("votes").fill_null(0)).drop("votes")

    return scored(posts, votes.filter(pl.col("comment_id").is_null()), "post_id"), scored(comments, votes, "comment_id")


def arm_metrics(comments: pl.LazyFrame, instrument: str) -> pl.DataFrame:
    """Return how much the agents of each arm wrote and in what tone: for each seed, and over seeds."""
    own = pl.col("origin") == "agent"
    per_seed = comments.group_by("arm", "seed", maintain_order=True).agg(
        comments=own.sum(), mean_polarity=pl.col("polarity_score").filter(own).mean().round(12)
    )
    rows: list[Row] = []
    for metric, labelled_by in (("comments", None), ("mean_polarity", instrument)):
        for (arm,), seeds in per_seed.collect().group_by("arm", maintain_order=True):
            labels = {"metric": metric, "arm": arm, "instrument": labelled_by}
            rows.append(labels | vars(mean_over_seeds(seeds[metric])))
            rows += [labels | {"seed": s["seed"], "value": s[metric], "n": s["comments"]} for s in seeds.to_dicts()]
    return METRICS.frame(rows)
