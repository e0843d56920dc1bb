"""The `fitted` policy: who visits, and what they read, vote on and answer, by their community's habits."""

import math
from bisect import bisect, bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice
from operator import attrgetter
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from agents.draws import uniforms
from agents.persona.cast import agent_id
from sim.forum.people.beliefs import Beliefs
from sim.forum.people.experience import Experience
from sim.forum.people.habits import RECENT, position_bias, reply_kind, thread_features
from sim.forum.people.visit import Visit
from sim.forum.setup import ForumSetup
from sim.forum.site.feeds import SAME_FOR_ALL, Display, Positions, Ranking, Reader, comment_order, hot, interest, ranked
from sim.forum.site.ties import Ties, is_agent, lot
from sim.forum.site.world import Audience, Comment, Forum, Item, Thread, leaning_of, wording

Option = TypeVar("Option")
_Hidden: TypeAlias = frozenset[str | Audience]
"""The communities and the audiences that a reader is not in."""
_ON_TOP = 2
_USUAL_GAP = 100 / 3
"""The mean distance between two positions that are drawn evenly from the scale."""


@dataclass(frozen=True)
class Menu(Generic[Option]):
    """Options, and the running total of their weights."""

    options: Sequence[Option]
    cumulative: Sequence[float]

    def place(self, chance: float) -> int:
        """Turn a uniform draw into an option's place."""
        return bisect(self.cumulative, chance * self.cumulative[-1], hi=len(self.cumulative) - 1)


class Screens:
    """The feeds and pages that one tick's readers find. What many of them share is worked out once."""

    def __init__(self, setup: ForumSetup, forum: Forum, ties: Ties, positions: Positions, now: int) -> None:
        self._setup = setup
        self._forum = forum
        self._ties = ties
        self._positions = positions
        self._now = now
        self._live = [thread for thread in forum.threads.values() if not thread.removed]
        self._appeal = self._appeals()
        self._feeds: dict[tuple[Ranking, _Hidden], Menu[Thread]] = {}
        self._menus: dict[tuple[Thread, _Hidden], Menu[Comment | None]] = {}
        self._tops: dict[tuple[Thread, str, str | None, _Hidden], list[Comment]] = {}

    def feed(self, agent: str, feed: str) -> Menu[Thread]:
        """Return an agent's feed, weighted by each thread's appeal and its place."""
        outside, mutes = self._ties.outside(agent) | self._forum.closed_to(agent), self._ties.mutes(agent)
        if mutes or feed not in SAME_FOR_ALL:
            return self._feed(self._setup.feeds[feed], agent, outside, mutes)
        return self._shared(self._setup.feeds[feed], outside)

    def front_appeal(self) -> float:
        """Return the total weight of the whole forum's `hot` feed."""
        return self._shared(hot, frozenset()).cumulative[-1] if self._live else 0

    def page(self, thread: Thread, agent: str, feed: str) -> tuple[list[Comment], Menu[Comment | None]]:
        """Return the comments that a feed puts on top of a thread, and what draws a reply there (None is the post)."""
        personal = thread.claim and feed in ("agreeing", "opposing")
        leaning = leaning_of(self._positions(agent, thread.claim or "")) if personal else None
        closed = self._forum.closed_to(agent)
        menu = self._menu(thread, closed)
        if (key := (thread, feed, leaning, closed)) not in self._tops:
            order = comment_order(feed, leaning)
            self._tops[key] = sorted(filter(None, menu.options), key=order, reverse=True)[:_ON_TOP]
        return self._tops[key], menu

    def _menu(self, thread: Thread, closed: _Hidden) -> Menu[Comment | None]:
        if (thread, closed) not in self._menus:
            comments = [comment for comment in thread.page if not comment.removed and comment.audience not in closed]
            appeals = self._setup.habits.reply_appeals.of(thread, comments, self._now)
            self._menus[thread, closed] = Menu([None, *comments], list(accumulate(appeals)))
        return self._menus[thread, closed]

    def _shared(self, ranking: Ranking, outside: _Hidden) -> Menu[Thread]:
        if (ranking, outside) not in self._feeds:
            self._feeds[ranking, outside] = self._feed(ranking, "a0", outside, ())
        return self._feeds[ranking, outside]

    def _feed(self, ranking: Ranking, agent: str, outside: _Hidden, mutes: Collection[str]) -> Menu[Thread]:
        if ranking is interest:
            threads = self._setup.interests.ranked(agent, self._newest_first, self._fits)
        else:
            reader = Reader(agent, self._ties.follows(agent), self._now, self._setup.interests, self._positions)
            threads = iter(ranked(self._live, ranking, reader))
        allowed = (t for t in threads if t.community not in outside and t.audience not in outside)
        shown = list(islice((t for t in allowed if t.author_id not in mutes), self._setup.scenario.forum.feed_size))
        return Menu(shown, (position_bias(len(shown)) * [self._appeal[thread] for thread in shown]).cumsum().tolist())

    @cached_property
    def _newest_first(self) -> list[Thread]:
        return sorted(self._live, key=attrgetter("created_at", "post_id"), reverse=True)

    @cached_property
    def _fits(self) -> list[Sequence[float]]:
        return [self._setup.interests.fit(wording(thread)) for thread in self._newest_first]

    def _appeals(self) -> dict[Thread, float]:
        if not self._live:
            return {}
        since, created = self._now - RECENT, attrgetter("created_at")
        facts = [(t.created_at, len(t.comments), bisect_left(t.comments, since, key=created)) for t in self._live]
        posted, comments, earlier = np.array(facts).T
        own = np.array([self._setup.habits.appeals.get(thread.post_id, 0) for thread in self._live])
        appeal = self._setup.habits.opening.appeal(thread_features(self._now - posted, own, comments - earlier))
        return dict(zip(self._live, appeal.tolist(), strict=True))


class _Chances(NamedTuple):
    """A visit always takes the same draws, so that arms differ only where their forums do."""

    moment: float
    opened: float
    writes: float
    posts: float
    parent: float
    read: float
    read_too: float
    on_post: float
    target: float
    direction: float
    tie: float


class Visitors:
    """Who comes to one arm's forum. An agent takes at most one turn in a tick, so a second reply that it owes waits."""

    def __init__(
        self, setup: ForumSetup, seed: int, forum: Forum, ties: Ties, beliefs: Beliefs, experience: Experience
    ) -> None:
        self._setup = setup
        self._settings = setup.scenario.forum
        self._activity = setup.activity_in(seed)
        self._seed = seed
        self._forum = forum
        self._ties = ties
        self._beliefs = beliefs
        self._experience = experience
        self._owed: defaultdict[int, list[tuple[str, Comment]]] = defaultdict(list)

    def visits(self, tick: int, display: Callable[[str], Display]) -> list[Visit]:
        """Return a tick's visits, in the order in which they are resolved."""
        screens = Screens(self._setup, self._forum, self._ties, self._beliefs.position, self._setup.clock.time(tick))
        active = self._activity.active(self._seed, tick, screens.front_appeal)
        coming: dict[str, Comment | None] = dict.fromkeys(map(agent_id, active))
        for agent, reply in self._owed.pop(tick, ()):
            if coming.get(agent):
                self._owed[tick + 1].append((agent, reply))
            elif self._forum.shows(reply) and reply.author_id not in self._ties.mutes(agent):
                coming[agent] = reply
        visits = (
            self._visit(agent, tick, screens, display(agent), reply)
            for agent, reply in coming.items()
            if agent not in self._forum.banned and agent not in self._experience.left
        )
        return sorted((visit for visit in visits if visit.thread or visit.writes), key=lambda visit: visit.moment)

    def notify(self, comment: Comment, next_tick: int) -> None:
        """Note when the addressee of a new comment will be back to answer it, if ever."""
        agent = self._forum.addressee(comment) or ""
        if self._activity.prompted and is_agent(self._setup.crowd.cast, agent) and self._answers(agent, comment):
            delays = self._setup.habits.answer_delays
            delay = delays[int(lot(self._seed, comment.comment_id, "delay") * len(delays))]
            self._owed[max(next_tick, self._setup.clock.tick(comment.created_at + delay))].append((agent, comment))

    def _answers(self, agent: str, reply: Comment) -> bool:
        """Say whether a reply is one that its addressee will answer."""
        habits = self._setup.habits
        chance = habits.answer_chances.get(reply_kind(reply.depth, reply.position), habits.answer_share)
        keenness = 1 if self._activity.keenness is None else float(self._activity.keenness[int(agent[1:])])
        urge = keenness * self._provocation(agent, reply) * self._experience.wish(agent)
        return lot(self._seed, reply.comment_id, "answered") < chance * urge

    def _provocation(self, agent: str, item: Item) -> float:
        """Return the factor by which an item's side makes an agent likelier to answer it."""
        distance = self._beliefs.distance(agent, item)
        return 1 if distance is None else math.pow(self._settings.disagreement, (distance - _USUAL_GAP) / 100)

    def _provoking(self, menu: Menu[Comment | None], agent: str, thread: Thread) -> Menu[Comment | None]:
        """Return a page's menu as a writer with a position finds it."""
        factors = np.array([self._provocation(agent, option or thread) for option in menu.options])
        return Menu(menu.options, (np.diff(menu.cumulative, prepend=0) * factors).cumsum().tolist())

    def _visit(self, agent: str, tick: int, screens: Screens, display: Display, called_by: Comment | None) -> Visit:
        """Decide a visit. `called_by` is the reply that brought the agent back, if one did."""
        mutes = self._ties.mutes(agent)
        chances = _Chances._make(uniforms(len(_Chances._fields), self._seed, agent, tick, "visit"))
        inbox = [reply for reply in self._forum.take_inbox(agent) if reply.author_id not in mutes]
        if called_by and called_by not in inbox:
            inbox.insert(0, called_by)
        moment = self._setup.clock.time(tick) + 1 + int(chances.moment * (self._setup.clock.step - 1))
        visit = Visit(agent, moment, (), inbox, scores_shown=display.scores_shown)
        reply = called_by if self._activity.prompted else next((r for r in inbox if self._answers(agent, r)), None)
        if called_by or chances.writes < self._activity.write_chance(agent) * self._experience.wish(agent):
            visit.writes = "post" if not reply and chances.posts < self._settings.post_rate else "comment"
        if reply:
            visit.thread = self._forum.threads[reply.post_id]
        elif (feed := screens.feed(agent, display.feed)).options:
            visit.feed = feed.options[: feed.place(chances.opened) + 1]
            visit.thread = visit.feed[-1]
        else:
            visit.writes = "post" if visit.writes and self._settings.post_rate else None
            return visit
        self._read(visit, visit.thread, screens, display.feed, chances)
        visit.parent = reply or visit.parent
        return visit

    def _read(self, visit: Visit, thread: Thread, screens: Screens, feed: str, chances: _Chances) -> None:
        """Read the comments on top, and up to three that catch the eye. The first of those is the one to answer.

        The vote is aimed at the post or at one of these, and never at a sticky comment.
        """
        agent, mutes = visit.agent_id, self._ties.mutes(visit.agent_id)
        top, menu = screens.page(thread, agent, feed)
        if visit.writes == "comment" and thread.claim:
            menu = self._provoking(menu, agent, thread)
        caught = [menu.options[menu.place(c)] for c in (chances.parent, chances.read, chances.read_too)]
        visit.comments = read = [c for c in dict.fromkeys([*top, *caught]) if c and c.author_id not in mutes]
        if caught[0] and caught[0] in read and caught[0].author_id != agent:
            visit.parent = caught[0]
        on_post = chances.on_post < self._setup.habits.post_vote_share
        if on_post or read:
            visit.target = None if on_post else read[int(chances.target * len(read))]
            visit.ballot = chances.direction, chances.tie
        if thread.stickies:
            closed = self._forum.closed_to(agent)
            visit.comments = [*(s for s in thread.stickies if not s.removed and s.audience not in closed), *read]
