"""What a community wrote before the forum's start, arranged for fitting."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from sim.forum.people.habits import Numbers
from sim.forum.site.world import HOUR
from storage.corpus import Corpus

_DUE_IN_A_GAP = 100
_DELETED = "[deleted]"


@dataclass(frozen=True, eq=False)
class Past:
    """The posts and comments before the forum's start, in order of time, with times as microseconds."""

    posts: pl.DataFrame
    comments: pl.DataFrame
    """With `thread` (the post's row), `position`, `parent_at`, `parent_position`, `addressee` and `answers`."""

    start: int
    gaps: Sequence[tuple[int, int]]
    """The spans whose comments are missing from the data. Their posts are left out."""

    @classmethod
    def of(cls, corpus: Corpus, start: int) -> "Past":
        """Place each comment in its thread. One `answers` if it is its author's first answer to a reply to them.

        Deleted accounts cannot be told apart. One that answers a reply to a deleted account is taken to be that one.
        """
        at = pl.col("created_at").dt.epoch("us")
        posts = corpus.posts.with_columns(at)
        gaps = _gaps(corpus.comments.select(at).to_series().drop_nulls().to_numpy(), start)
        for begins, ends in gaps:
            posts = posts.filter(~pl.col("created_at").is_between(begins, ends))
        threads = posts.select("post_id", "community", poster="author_id", posted="created_at").with_row_index("thread")
        comments = corpus.comments.drop_nulls("depth").with_columns(at)
        comments = comments.join(threads, on="post_id", maintain_order="left").filter(
            pl.col("created_at") >= pl.col("posted")
        )
        comments = comments.with_columns(position=pl.int_range(pl.len()).over("thread"))

        def of_parent(column: str) -> pl.Expr:
            return pl.col("parent_id").replace_strict(comments["comment_id"], comments[column], default=None)

        to = pl.when(pl.col("depth") == 1).then("poster").otherwise(of_parent("author_id"))
        comments = comments.with_columns(
            addressee=pl.when((to != pl.col("author_id")).fill_null(True)).then(to.fill_null(_DELETED)),
            parent_at=of_parent("created_at").fill_null(pl.col("posted")),
            parent_position=of_parent("position"),
        )
        first = pl.struct("parent_id", "author_id").is_first_distinct()
        answers = ((of_parent("addressee") == pl.col("author_id").fill_null(_DELETED)) & first).fill_null(False)
        return cls(posts, comments.with_columns(answers=answers), start, gaps)

    @property
    def unprompted(self) -> pl.DataFrame:
        """The comments whose authors came of their own accord."""
        return self.comments.filter(~pl.col("answers"))

    def grown(self) -> pl.DataFrame:
        """Return the posts with their unprompted `comments`, and the share of those that had `time` to come."""
        written = self.unprompted
        waits = (written["created_at"] - written["posted"]).sort()
        ends = np.array([*(begins for begins, _ in self.gaps), self.start])
        posted = self.posts["created_at"].to_numpy()
        ages = ends[np.searchsorted(ends, posted)] - posted
        time = (np.searchsorted(waits, ages) + 1) / (len(waits) + 1)
        return self.posts.with_columns(comments=np.bincount(written["thread"], minlength=len(posted)), time=time)

    def days(self) -> float:
        """Return the days from the first post to the start, without the gaps."""
        missing = sum(ends - begins for begins, ends in self.gaps)
        return max(HOUR, self.start - int(self.posts["created_at"][0]) - missing) / (24 * HOUR)

    def memberships(self) -> dict[str, frozenset[str]]:
        """Return the communities in which each author has written."""
        written = pl.concat(frame.select("author_id", "community") for frame in (self.posts, self.comments))
        places = written.drop_nulls().unique().group_by("author_id").agg("community")
        return {author: frozenset(names) for author, names in places.iter_rows()}


def _gaps(times: Numbers, start: int) -> list[tuple[int, int]]:
    """Return the silences that no lull explains: over a day long, and in which many comments were due."""
    edges = np.append(times, start)
    waits = np.diff(edges)
    longest = max(24 * HOUR, _DUE_IN_A_GAP * float(np.mean(waits))) if len(waits) else 0
    return [(int(edges[place]), int(edges[place + 1])) for place in np.flatnonzero(waits > longest)]
