"""IDRole samples: a comment, its chain of ancestors, and whether it is for training or for testing."""

import polars as pl

from storage.schemas.corpus import SAMPLES

TRAIN_SHARE = 0.6


def with_history(comments: pl.DataFrame) -> pl.DataFrame:
    """Add each comment's `history` and `depth`. Both are null where the chain does not reach the post."""
    links = comments.select("comment_id", "post_id", "parent_id")
    level = links.filter(pl.col("parent_id").is_null()).select(
        "comment_id", "post_id", history=pl.lit([], pl.List(pl.String))
    )
    levels = [level]
    while not level.is_empty():
        parents = level.select("post_id", parent_id="comment_id", history=pl.concat_list("history", "comment_id"))
        level = links.join(parents, on=["post_id", "parent_id"]).select("comment_id", "post_id", "history")
        levels.append(level)
    traced = comments.join(pl.concat(levels), on=["comment_id", "post_id"], how="left", maintain_order="left")
    return traced.with_columns(depth=pl.col("history").list.len() + 1)


def make_samples(comments: pl.DataFrame, posts: pl.DataFrame) -> pl.DataFrame:
    """Make the samples of comments that have their `history`. Each author's earliest 60% are for training."""
    usable = comments.drop_nulls(["author_id", "text", "history"]).join(posts, on="post_id", how="semi")
    early = pl.int_range(pl.len()).over("author_id") < pl.len().over("author_id") * TRAIN_SHARE
    return SAMPLES.conform(
        usable.sort("created_at", "depth", "comment_id").with_columns(
            sample_id="comment_id", split=pl.when(early).then(pl.lit("train")).otherwise(pl.lit("test"))
        )
    )
