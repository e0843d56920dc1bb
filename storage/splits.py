"""Divides each author's samples into a part for training and a part for testing."""

from typing import Literal

import polars as pl

Split = Literal["time", "depth"]
TRAIN_SHARE = 0.6


def split_samples(samples: pl.DataFrame, posts: pl.DataFrame, by: Split, *, text_posts_only: bool) -> pl.DataFrame:
    """Mark each author's earliest, or shallowest, 60% as `train` and the rest as `test`.

    The samples must be in order of time, with each after its ancestors. Either way an ancestor then ranks before its
    replies, so that no train sample's history holds a test comment of the same author.
    """
    if text_posts_only:
        written = posts.filter(pl.col("is_text").fill_null(pl.col("text").is_not_null()))
        samples = samples.join(written, on="post_id", how="semi", maintain_order="left")
    position = pl.int_range(pl.len(), dtype=pl.Int64)
    order = position if by == "time" else pl.col("depth") * pl.len() + position
    early = pl.col("_order").rank("ordinal").over("author_id") - 1 < pl.len().over("author_id") * TRAIN_SHARE
    marked = pl.when(early).then(pl.lit("train")).otherwise(pl.lit("test"))
    return samples.with_columns(_order=order).with_columns(split=marked).drop("_order")
