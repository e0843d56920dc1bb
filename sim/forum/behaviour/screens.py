"""The forum as one tick's readers find it. What many of them share is worked out once."""

from bisect import bisect, bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from sim.forum.behaviour.habits import RECENT, Habits, position_bias, thread_features
from sim.forum.platform.feeds import (
    SAME_FOR_ALL,
    Positions,
    Ranking,
    Reader,
    comment_order,
    hot,
    interest,
    ranked,
)
from sim.forum.platform.interests import Interests
from sim.forum.platform.ties import Ties
from sim.forum.platform.world import Comment, Forum, Thread, leaning_of, wording

Option = TypeVar("Option")
_ON_TOP = 2


@dataclass(frozen=True)
class Menu(Generic[Option]):
    """Options, and the running total of their weights."""

    options: Sequence[Option]
    cumulative: Sequence[float]

    def place(self, chance: float) -> int:
        """Turn a uniform draw into an option's place."""
        return bisect(self.cumulative, chance * self.cumulative[-1], hi=len(self.cumulative) - 1)


@dataclass(frozen=True)
class Page:
    """A thread's page: the comments on top, which every reader sees, and what draws a reply (None is the post)."""

    top: Sequence[Comment]
    menu: Menu[Comment | None]


class FeedDisplay(NamedTuple):
    """How the site shows things to a reader in a tick."""

    feed: str
    ranking: Ranking
    scores_shown: bool


class Screens:
    """One tick's feeds and pages."""

    def __init__(
        self,
        forum: Forum,
        ties: Ties,
        habits: Habits,
        interests: Interests,
        display: Callable[[str], FeedDisplay],
        positions: Positions,
        feed_size: int,
        now: int,
    ) -> None:
        self.forum = forum
        self.ties = ties
        self.display = display
        self._positions = positions
        self._habits = habits
        self._interests = interests
        self._feed_size = feed_size
        self._now = now
        self._live = [thread for thread in forum.threads.values() if not thread.removed]
        self._appeal = self._appeals()
        self._feeds: dict[tuple[Ranking, frozenset[str]], Menu[Thread]] = {}
        self._menus: dict[Thread, Menu[Comment | None]] = {}
        self._pages: dict[tuple[Thread, str, str | None], Page] = {}

    def feed(self, agent: str, display: FeedDisplay) -> Menu[Thread]:
        """Return an agent's feed, weighted by each thread's appeal and its place."""
        outside, mutes = self.ties.outside(agent), self.ties.mutes(agent)
        if mutes or display.feed not in SAME_FOR_ALL:
            return self._feed(display.ranking, agent, outside, mutes)
        return self._shared(display.ranking, outside)

    def front_appeal(self) -> float:
        """Return the total weight of the whole forum's `hot` feed."""
        return self._shared(hot, frozenset()).cumulative[-1] if self._live else 0

    def page(self, thread: Thread, agent: str, feed: str) -> Page:
        """Return a thread's page. The feed decides which comments are on top: under most, the highest scores."""
        personal = thread.claim and feed in ("agreeing", "opposing")
        leaning = leaning_of(self._positions(agent, thread.claim or "")) if personal else None
        if (key := (thread, feed, leaning)) not in self._pages:
            menu = self._menu(thread)
            top = sorted(filter(None, menu.options), key=comment_order(feed, leaning), reverse=True)[:_ON_TOP]
            self._pages[key] = Page(top, menu)
        return self._pages[key]

    def _menu(self, thread: Thread) -> Menu[Comment | None]:
        if thread not in self._menus:
            comments = [comment for comment in thread.page if not comment.removed]
            appeals = self._habits.reply_appeals.of(thread, comments, self._now)
            self._menus[thread] = Menu([None, *comments], list(accumulate(appeals)))
        return self._menus[thread]

    def _shared(self, ranking: Ranking, outside: frozenset[str]) -> Menu[Thread]:
        if (ranking, outside) not in self._feeds:
            self._feeds[ranking, outside] = self._feed(ranking, "a0", outside, ())
        return self._feeds[ranking, outside]

    def _feed(self, ranking: Ranking, agent: str, outside: Collection[str], mutes: Collection[str]) -> Menu[Thread]:
        if ranking is interest:
            threads = self._interests.ranked(agent, self._newest_first, self._fits)
        else:
            reader = Reader(agent, self.ties.follows(agent), self._now, self._interests, self._positions)
            threads = iter(ranked(self._live, ranking, reader))
        shown = list(
            islice((t for t in threads if t.community not in outside and t.author_id not in mutes), self._feed_size)
        )
        return Menu(shown, (position_bias(len(shown)) * [self._appeal[thread] for thread in shown]).cumsum().tolist())

    @cached_property
    def _newest_first(self) -> list[Thread]:
        return sorted(self._live, key=attrgetter("created_at", "post_id"), reverse=True)

    @cached_property
    def _fits(self) -> list[Sequence[float]]:
        return [self._interests.fit(wording(thread)) for thread in self._newest_first]

    def _appeals(self) -> dict[Thread, float]:
        if not self._live:
            return {}
        since, created = self._now - RECENT, attrgetter("created_at")
        facts = [(t.created_at, len(t.comments), bisect_left(t.comments, since, key=created)) for t in self._live]
        posted, comments, earlier = np.array(facts).T
        own = np.array([self._habits.appeals.get(thread.post_id, 0) for thread in self._live])
        appeal = self._habits.opening.appeal(thread_features(self._now - posted, own, comments - earlier))
        return dict(zip(self._live, appeal.tolist(), strict=True))
