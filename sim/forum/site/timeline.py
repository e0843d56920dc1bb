"""The clock, and what comes from outside the agents: the threads that a forum opens with, and later posts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl

from agents.instruments.codes import any_of
from agents.settings.claims import Claims
from sim.forum.settings import MOST_TICKS, ForumSettings, Topic
from sim.forum.site.world import HOUR, MINUTE, Comment, Item, Thread
from storage.corpus import Corpus
from storage.errors import InputError
from storage.tables import Row

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_LAST_YEAR = 9000
_START_WITHOUT_CORPUS = datetime(2025, 1, 1, 12, tzinfo=UTC)
_TOPICS = (
    "What is one thing that you changed your mind about this year?",
    "Is working from home better than going to an office?",
    "My neighbour plays loud music every night. What should I do?",
    "Should town centres be closed to cars?",
    "Something small went right for me today. What went right for you?",
)


@dataclass(frozen=True)
class Clock:
    """A run's time, in microseconds."""

    start: int
    step: int
    ticks: int
    life: int
    """How long a thread stays open."""

    @classmethod
    def of(cls, settings: ForumSettings, corpus: Corpus | None) -> "Clock":
        """Return the clock that the settings ask for."""
        first, last = corpus.span() if corpus else (_START_WITHOUT_CORPUS, _START_WITHOUT_CORPUS)
        start, step = settings.start or first + (last - first) / 2, round(settings.tick_minutes * MINUTE)
        if settings.ticks == "all" and not (corpus and start <= last):
            raise InputError("forum.ticks: `all` needs a corpus with posts after forum.start. Give a number.")
        ticks = (last - start) // _MICROSECOND // step + 1 if settings.ticks == "all" else settings.ticks
        if ticks > MOST_TICKS:
            raise InputError(f"forum.ticks: `all` would be more than {MOST_TICKS:,}. Raise forum.tick_minutes.")
        if start.year + ticks * step / (365 * 24 * HOUR) > _LAST_YEAR:
            raise InputError(f"forum.ticks: the forum would run past the year {_LAST_YEAR}. Lower it, or tick_minutes.")
        return cls((start - _EPOCH) // _MICROSECOND, step, ticks, round(settings.live_hours * HOUR))

    def time(self, tick: int) -> int:
        """Return when a tick begins."""
        return self.start + tick * self.step

    def tick(self, moment: int) -> int:
        """Return the tick in which a moment falls; -1 for any before the start."""
        return max(-1, (moment - self.start) // self.step)


def date(moment: int) -> datetime:
    """Return a moment as a date and time."""
    return _EPOCH + moment * _MICROSECOND


class Timeline:
    """The posts along the clock. Scores start at 1, since the corpus's were collected later.

    `agents` gives the agent of each real author who has one. Other authors are numbered as they appear.
    """

    def __init__(
        self, corpus: Corpus | None, clock: Clock, settings: ForumSettings, agents: Mapping[str, str], claims: Claims
    ) -> None:
        self._clock = clock
        self._names = dict(agents)
        self._comments: list[Row] = []
        self._posts: dict[int, list[Row]] = {}
        topics: list[tuple[str | None, Topic]] = [(None, topic) for topic in settings.topics]
        topics += [(name, topic) for name, community in settings.communities.items() for topic in community.topics]
        posts = list(self._topics(topics or [(None, Topic(title=title)) for title in _TOPICS if not corpus]))
        for post in (*(self._real(corpus, needed=not posts) if corpus else ()), *posts):
            post["claim"] = post.get("claim") or _claim_of(post, claims)
            self._posts.setdefault(clock.tick(post["created_at"]), []).append(post)

    def all_threads(self) -> list[Thread]:
        """Return every thread that comes from outside the agents."""
        return [thread for tick in self._posts for thread in self.threads(tick)]

    def threads(self, tick: int) -> list[Thread]:
        """Return the threads posted during a tick, or for tick -1 those that the forum opens with."""
        return [Thread(**post) for post in self._posts.get(tick, ())]

    def opening(self) -> list[Item]:
        """Return the threads that the forum opens with, and then the comments that they had, parents first."""
        seen: dict[str, Comment] = {}
        for row in self._comments:
            if row["parent_id"] is None or row["parent_id"] in seen:
                place = row["comment_id"], row["post_id"], seen.get(row["parent_id"])
                seen[row["comment_id"]] = Comment(*place, row["author_id"], row["created_at"], row["text"], "corpus")
        return [*self.threads(-1), *seen.values()]

    def _real(self, corpus: Corpus, *, needed: bool) -> list[Row]:
        clock, at = self._clock, pl.col("created_at").dt.epoch("us")
        posts = corpus.posts.filter(at.is_between(clock.start - clock.life, clock.time(clock.ticks), closed="left"))
        if needed and posts.is_empty():
            opens, ends, (first, last) = date(clock.start - clock.life), date(clock.time(clock.ticks)), corpus.span()
            raise InputError(
                f"forum.start: no post falls between {opens:%F %R} and {ends:%F %R}, so the forum would be empty. "
                f"The corpus's posts run from {first:%F %R} to {last:%F %R}. Move it, or raise forum.live_hours."
            )
        earlier = pl.col("created_at") < date(clock.start)
        comments = corpus.comments.filter(earlier).drop_nulls("depth")
        comments = comments.join(posts.filter(earlier), on="post_id", how="semi")
        self._comments = self._rows(comments.sort("created_at", "depth", "comment_id"))
        title = pl.col("title").fill_null("")
        return self._rows(posts.select("post_id", "community", "author_id", "created_at", title, "text"))

    def _topics(self, topics: list[tuple[str | None, Topic]]) -> Iterator[Row]:
        """Post a topic just before its `at`, or else before the start and in the last tick of each of its threads."""
        clock = self._clock
        laps = range(0, clock.ticks, max(1, clock.life // clock.step))
        for number, (community, topic) in enumerate(topics, 1):
            for lap, tick in enumerate(laps if topic.at is None else [topic.at]):
                place = {"post_id": f"topic{number}" + (f"_{lap + 1}" if lap else ""), "community": community}
                said = {"author_id": None, "origin": "topic", **topic.model_dump(exclude={"at"})}
                yield place | said | {"created_at": clock.time(tick) - number}

    def _rows(self, frame: pl.DataFrame) -> list[Row]:
        rows = frame.with_columns(pl.col("created_at").dt.epoch("us")).to_dicts()
        for row in rows:
            row["author_id"] = row["author_id"] and self._names.setdefault(row["author_id"], f"u{len(self._names)}")
        return rows


def _claim_of(post: Row, claims: Claims) -> str | None:
    """Return the claim whose words a post holds most often; of equals, the first in the scenario."""
    text = f"{post['title']}\n{post['text'] or ''}"
    counts = {name: len(any_of(claim.words).findall(text)) for name, claim in claims.items() if claim.words}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None
