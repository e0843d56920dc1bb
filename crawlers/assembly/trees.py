"""Follows comments up to their posts, and makes IDRole samples of them: a comment and its chain of ancestors."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from storage.schemas.corpus import SAMPLES

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Forest:
    """For each row of a frame of comments, where its chain leads. Comments are named by their row numbers."""

    parent: Integers
    """-1 directly under the post, and where the parent is missing."""
    top: Integers
    """The highest ancestor that is present."""
    depth: Integers
    """1 for a top."""
    latest: Integers
    """The latest time along the chain, which is the comment's own unless the data's clocks disagree."""

    @classmethod
    def of(cls, comments: pl.DataFrame) -> "Forest":
        """Trace comments with unique ids. Each round doubles the reach, so a cycle costs no more than a long chain."""
        parent = _parents(comments)
        reach = np.where(parent < 0, np.arange(len(parent)), parent)
        steps = (parent >= 0).astype(np.int64)
        latest = comments["created_at"].cast(pl.Int64).to_numpy()
        for _ in range(len(parent).bit_length() + 1):
            latest = np.maximum(latest, latest[reach])
            if not steps[reach].any():
                break
            steps, reach = steps + steps[reach], reach[reach]
        return cls(parent, reach, steps + 1, latest)

    def in_cycle(self) -> NDArray[np.bool_]:
        """Return which comments have a chain that never ends."""
        return self.parent[self.top] >= 0

    def with_ancestors(self, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return which comments are chosen, or stand above one that is."""
        marked, rows = chosen.copy(), np.flatnonzero(chosen)
        while len(rows):
            rows = np.unique(self.parent[rows])
            rows = rows[(rows >= 0) & ~marked[rows]]
            marked[rows] = True
        return marked

    def histories(self, rows: Integers, ids: pl.Series) -> pl.Series:
        """Return the ids of each row's ancestors, top first. None of the rows may be in a cycle."""
        lengths = self.depth[rows] - 1
        ends = np.cumsum(lengths)
        flat = np.empty(lengths.sum(), np.int64)
        place, above = ends - 1, self.parent[rows]
        while (going := above >= 0).any():
            place, above = place[going], above[going]
            flat[place] = above
            place, above = place - 1, self.parent[above]
        return pl.Series("history", pa.LargeListArray.from_arrays(np.append(0, ends), ids.gather(flat).to_arrow()))


def _parents(comments: pl.DataFrame) -> Integers:
    """A parent in another thread counts as missing."""
    rows = comments.select(parent_id="id", thread="post_id").with_row_index("row")
    links = comments.select("parent_id", "post_id").join(rows, on="parent_id", how="left", maintain_order="left")
    same_thread = (pl.col("thread") == pl.col("post_id")).fill_null(True)
    return links.select(pl.when(same_thread).then("row").cast(pl.Int64).fill_null(-1)).to_series().to_numpy()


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
