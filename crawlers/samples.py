"""IDRole samples: a comment and its chain of ancestors."""

import polars as pl

from crawlers.trees import Forest
from storage.schemas.corpus import SAMPLES

MAX_DEPTH = 1_000
"""Deeper comments make no sample, since the histories of one chain grow with the square of its length."""


def make_samples(comments: pl.DataFrame, posts: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame, dict[str, int]]:
    """Return each comment's depth, the samples, and how many comments make none, by reason.

    The samples are in order of time, with each after its ancestors. Comments need the column `wanted`.
    """
    forest = Forest.of(comments)
    traced = comments.with_row_index("row").with_columns(
        depth=forest.depth,
        latest=forest.latest,
        cycle=forest.in_cycle(),
        parent_missing=comments["parent_id"].is_not_null().to_numpy()[forest.top],
    )
    faults = {
        "post_missing": ~pl.col("post_id").is_in(posts["id"].implode()),
        "cycle": pl.col("cycle"),
        "parent_missing": pl.col("parent_missing"),
        "too_deep": pl.col("depth") > MAX_DEPTH,
        "deleted": pl.col("text").is_null(),
        "removal_notice": pl.col("text").str.starts_with("[ Removed by Reddit"),
        "no_author": pl.col("author_id").is_null(),
        "context": ~pl.col("wanted"),
    }
    first = pl.coalesce(pl.when(fault).then(pl.lit(reason, pl.Enum(list(faults)))) for reason, fault in faults.items())
    reasons = traced.select(first).to_series()
    usable = traced.select("row", "latest", "depth", "author_id", "post_id", sample_id="id").filter(reasons.is_null())
    usable = usable.sort("latest", "depth", "row")
    samples = usable.with_columns(forest.histories(usable["row"].to_numpy(), comments["id"]))
    depth = traced.select(pl.when(~pl.col("parent_missing")).then("depth")).to_series()
    return depth, SAMPLES.conform(samples), dict(sorted(reasons.drop_nulls().value_counts().iter_rows()))
