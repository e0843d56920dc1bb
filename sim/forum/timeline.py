"""What a corpus gives the forum: the threads that it opens with, and the posts that arrive later."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

import polars as pl

from sim.forum.world import HOUR, MINUTE, Comment, Thread
from sim.scenario.forum import ForumSettings
from storage.corpus import Corpus
from storage.errors import InputError
from storage.tables import Row


class Timeline:
    """The clock, and the real posts along it. Scores start at 1, since the corpus's were collected later.

    Args:
        corpus: The whole corpus.
        start: When the forum opens.
        settings: The forum's settings.
        agents: The agent of each cast author. Other authors are numbered as they appear.
    """

    def __init__(self, corpus: Corpus, start: datetime, settings: ForumSettings, agents: Mapping[str, str]) -> None:
        self.start, self.step = round(start.timestamp() * 1e6), round(settings.tick_minutes * MINUTE)
        self.life = round(settings.live_hours * HOUR)
        opens, ends = (
            start - timedelta(hours=settings.live_hours),
            start + timedelta(microseconds=self.step * settings.ticks),
        )
        posts = corpus.posts.filter(pl.col("created_at").is_between(opens, ends, closed="left"))
        if posts.is_empty():
            first, last = corpus.span()
            raise InputError(
                f"forum.start: no post falls between {opens:%F %R} and {ends:%F %R}, so the forum would be empty. "
                f"The corpus's posts run from {first:%F %R} to {last:%F %R}. Move it, or raise forum.live_hours."
            )
        comments = corpus.comments.filter(pl.col("created_at") < start).drop_nulls("depth")
        comments = comments.join(posts.filter(pl.col("created_at") < start), on="post_id", how="semi")
        self._names = dict(agents)
        self._comments = self._rows(comments.sort("created_at", "depth", "comment_id"))
        self._posts: dict[int, list[Row]] = {}
        for post in self._rows(posts):
            self._posts.setdefault(max(-1, (post["created_at"] - self.start) // self.step), []).append(post)

    def time(self, tick: int) -> int:
        """Return when a tick begins."""
        return self.start + tick * self.step

    def first_seen(self, ticks: int) -> dict[str, int]:
        """Return the first tick in which each thread can be seen, for those that ever are."""
        return {str(p["post_id"]): tick + 1 for tick, posts in self._posts.items() for p in posts if tick + 1 < ticks}

    def threads(self, tick: int) -> list[Thread]:
        """Return the threads posted during a tick, or for tick -1 those that the forum opens with."""
        return [
            Thread(p["post_id"], p["community"], p["author_id"], p["created_at"], p["title"] or "", p["text"])
            for p in self._posts.get(tick, ())
        ]

    def opening_comments(self) -> Iterator[Comment]:
        """Yield the comments that the opening threads had at the start, parents first."""
        seen: dict[str, Comment] = {}
        for row in self._comments:
            if row["parent_id"] is None or row["parent_id"] in seen:
                parent = seen.get(row["parent_id"])
                comment = Comment(
                    row["comment_id"],
                    row["post_id"],
                    parent,
                    row["author_id"],
                    row["created_at"],
                    row["text"],
                    "corpus",
                )
                yield seen.setdefault(comment.comment_id, comment)

    def _rows(self, frame: pl.DataFrame) -> list[Row]:
        rows = frame.with_columns(pl.col("created_at").dt.epoch("us")).to_dicts()
        for row in rows:
            row["author_id"] = row["author_id"] and self._names.setdefault(row["author_id"], f"u{len(self._names)}")
        return rows
