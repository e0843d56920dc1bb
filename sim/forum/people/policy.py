"""The `fitted` policy: who visits, and what they read, vote on and answer, by their community's habits."""

import math
from bisect import bisect, bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, islice
from operator import attrgetter
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from agents.draws import uniforms
from agents.persona.cast import Cast, agent_id
from sim.forum.people.activity import Activity, DailyActivity
from sim.forum.people.experience import Experience
from sim.forum.people.habits import RECENT, Habits, Numbers, position_bias, reply_kind, thread_features
from sim.forum.people.visit import Ballot, Visit
from sim.forum.settings import ForumSettings
from sim.forum.site.feeds import (
    SAME_FOR_ALL,
    Display,
    Interests,
    Positions,
    Ranking,
    Reader,
    comment_order,
    hot,
    interest,
    ranked,
)
from sim.forum.site.ties import Ties, is_agent, lot
from sim.forum.site.timeline import Clock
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


@dataclass(frozen=True)
class Page:
    """A thread's page: the comments on top, which every reader sees, and what draws a reply (None is the post)."""

    top: Sequence[Comment]
    menu: Menu[Comment | None]


@dataclass
class Screens:
    """The feeds and pages that one tick's readers find. What many of them share is worked out once."""

    _forum: Forum
    ties: Ties
    display: Callable[[str], Display]
    _rankings: Mapping[str, Ranking]
    _habits: Habits
    _interests: Interests
    _positions: Positions
    _feed_size: int
    _now: int

    def __post_init__(self) -> None:
        self._live = [thread for thread in self._forum.threads.values() if not thread.removed]
        self._appeal = self._appeals()
        self._feeds: dict[tuple[Ranking, _Hidden], Menu[Thread]] = {}
        self._menus: dict[tuple[Thread, _Hidden], Menu[Comment | None]] = {}
        self._pages: dict[tuple[Thread, str, str | None, _Hidden], Page] = {}

    def feed(self, agent: str, feed: str) -> Menu[Thread]:
        """Return an agent's feed, weighted by each thread's appeal and its place."""
        outside, mutes = self.ties.outside(agent) | self._forum.closed_to(agent), self.ties.mutes(agent)
        if mutes or feed not in SAME_FOR_ALL:
            return self._feed(self._rankings[feed], agent, outside, mutes)
        return self._shared(self._rankings[feed], outside)

    def front_appeal(self) -> float:
        """Return the total weight of the whole forum's `hot` feed."""
        return self._shared(hot, frozenset()).cumulative[-1] if self._live else 0

    def page(self, thread: Thread, agent: str, feed: str) -> Page:
        """Return a thread's page. The feed decides which comments are on top: under most, the highest scores."""
        personal = thread.claim and feed in ("agreeing", "opposing")
        leaning = leaning_of(self._positions(agent, thread.claim or "")) if personal else None
        closed = self._forum.closed_to(agent)
        if (key := (thread, feed, leaning, closed)) not in self._pages:
            menu = self._menu(thread, closed)
            top = sorted(filter(None, menu.options), key=comment_order(feed, leaning), reverse=True)[:_ON_TOP]
            self._pages[key] = Page(top, menu)
        return self._pages[key]

    def _menu(self, thread: Thread, closed: _Hidden) -> Menu[Comment | None]:
        if (thread, closed) not in self._menus:
            comments = [comment for comment in thread.page if not comment.removed and comment.audience not in closed]
            appeals = self._habits.reply_appeals.of(thread, comments, self._now)
            self._menus[thread, closed] = Menu([None, *comments], list(accumulate(appeals)))
        return self._menus[thread, closed]

    def _shared(self, ranking: Ranking, outside: _Hidden) -> Menu[Thread]:
        if (ranking, outside) not in self._feeds:
            self._feeds[ranking, outside] = self._feed(ranking, "a0", outside, ())
        return self._feeds[ranking, outside]

    def _feed(self, ranking: Ranking, agent: str, outside: _Hidden, mutes: Collection[str]) -> Menu[Thread]:
        if ranking is interest:
            threads = self._interests.ranked(agent, self._newest_first, self._fits)
        else:
            reader = Reader(agent, self.ties.follows(agent), self._now, self._interests, self._positions)
            threads = iter(ranked(self._live, ranking, reader))
        allowed = (t for t in threads if t.community not in outside and t.audience not in outside)
        shown = list(islice((t for t in allowed if t.author_id not in mutes), self._feed_size))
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


@dataclass(frozen=True, eq=False)
class Policy:
    """The numbers by which a forum's visitors behave, in every seed and arm."""

    habits: Habits
    settings: ForumSettings
    clock: Clock
    prompted: bool = False
    """Whether replies bring agents back. Where the activity is given, they wait for their next turn."""
    keenness: Numbers | None = None
    """Each agent's factor on the chance that it answers a reply, where its activity is fitted."""


@dataclass
class Visitors:
    """Who comes to one arm's forum. An agent takes at most one turn in a tick, so a second reply that it owes waits."""

    _activity: Activity | DailyActivity
    _policy: Policy
    _cast: Cast
    _forum: Forum
    _seed: int
    _positions: Positions
    _experience: Experience
    _owed: defaultdict[int, list[tuple[str, Comment]]] = field(default_factory=lambda: defaultdict(list))

    def visits(self, tick: int, screens: Screens) -> list[Visit]:
        """Return a tick's visits, in the order in which they are resolved."""
        active = self._activity.active(self._seed, tick, screens.front_appeal)
        coming: dict[str, Comment | None] = dict.fromkeys(map(agent_id, active))
        for agent, reply in self._owed.pop(tick, ()):
            if coming.get(agent):
                self._owed[tick + 1].append((agent, reply))
            elif self._forum.shows(reply) and reply.author_id not in screens.ties.mutes(agent):
                coming[agent] = reply
        visits = (
            self._visit(agent, tick, screens, reply)
            for agent, reply in coming.items()
            if agent not in self._forum.banned and agent not in self._experience.left
        )
        return sorted((visit for visit in visits if visit.thread or visit.writes), key=lambda visit: visit.moment)

    def notify(self, comment: Comment, next_tick: int) -> None:
        """Note when the addressee of a new comment will be back to answer it, if ever."""
        agent, policy = self._forum.addressee(comment), self._policy
        if policy.prompted and agent and is_agent(self._cast, agent) and self._answers(agent, comment):
            delays = policy.habits.answer_delays
            delay = delays[int(lot(self._seed, comment.comment_id, "delay") * len(delays))]
            self._owed[max(next_tick, policy.clock.tick(comment.created_at + delay))].append((agent, comment))

    def _answers(self, agent: str, reply: Comment) -> bool:
        """Say whether a reply is one that its addressee will answer."""
        chance = self._policy.habits.answer_chances.get(
            reply_kind(reply.depth, reply.position), self._policy.habits.answer_share
        )
        keenness = 1 if self._policy.keenness is None else float(self._policy.keenness[int(agent[1:])])
        urge = keenness * self._provocation(agent, reply) * self._experience.wish(agent)
        return lot(self._seed, reply.comment_id, "answered") < chance * urge

    def _provocation(self, agent: str, item: Item) -> float:
        """Return the factor by which an item's side makes an agent likelier to answer it."""
        if not item.claim or item.side is None or (position := self._positions(agent, item.claim)) is None:
            return 1
        return math.pow(self._policy.settings.disagreement, (abs(position - item.side) - _USUAL_GAP) / 100)

    def _provoking(self, menu: Menu[Comment | None], agent: str, thread: Thread) -> Menu[Comment | None]:
        """Return a page's menu as a writer with a position finds it."""
        factors = np.array([self._provocation(agent, option or thread) for option in menu.options])
        return Menu(menu.options, (np.diff(menu.cumulative, prepend=0) * factors).cumsum().tolist())

    def _visit(self, agent: str, tick: int, screens: Screens, called_by: Comment | None) -> Visit:
        """Decide a visit. `called_by` is the reply that brought the agent back, if one did."""
        mutes = screens.ties.mutes(agent)
        chances = _Chances._make(uniforms(len(_Chances._fields), self._seed, agent, tick, "visit"))
        inbox = [reply for reply in self._forum.take_inbox(agent) if reply.author_id not in mutes]
        if called_by and called_by not in inbox:
            inbox.insert(0, called_by)
        moment = self._policy.clock.time(tick) + 1 + int(chances.moment * (self._policy.clock.step - 1))
        display = screens.display(agent)
        visit = Visit(agent, moment, (), inbox, scores_shown=display.scores_shown)
        reply = called_by if self._policy.prompted else next((r for r in inbox if self._answers(agent, r)), None)
        if called_by or chances.writes < self._activity.write_chance(agent) * self._experience.wish(agent):
            visit.writes = "post" if not reply and chances.posts < self._policy.settings.post_rate else "comment"
        if reply:
            visit.thread = self._forum.threads[reply.post_id]
        elif (feed := screens.feed(agent, display.feed)).options:
            visit.feed = feed.options[: feed.place(chances.opened) + 1]
            visit.thread = visit.feed[-1]
        else:
            visit.writes = "post" if visit.writes and self._policy.settings.post_rate else None
            return visit
        self._read(visit, screens.page(visit.thread, agent, display.feed), chances, reply, mutes)
        self._aim_vote(visit, visit.thread, chances)
        if visit.thread.stickies:
            closed = self._forum.closed_to(agent)
            stickies = (s for s in visit.thread.stickies if not s.removed and s.audience not in closed)
            visit.comments = [*stickies, *visit.comments]
        return visit

    def _read(self, visit: Visit, page: Page, chances: _Chances, reply: Comment | None, mutes: Collection[str]) -> None:
        """Read the comments on top, and up to three that catch the eye. The first of those is the one to answer."""
        menu = page.menu
        if visit.writes == "comment" and visit.thread and visit.thread.claim:
            menu = self._provoking(menu, visit.agent_id, visit.thread)
        caught = [menu.options[menu.place(c)] for c in (chances.parent, chances.read, chances.read_too)]
        visit.comments = [c for c in dict.fromkeys([*page.top, *caught]) if c and c.author_id not in mutes]
        if reply or (caught[0] in visit.comments and caught[0] and caught[0].author_id != visit.agent_id):
            visit.parent = reply or caught[0]

    def _aim_vote(self, visit: Visit, thread: Thread, chances: _Chances) -> None:
        if chances.on_post >= self._policy.habits.post_vote_share:
            if not visit.comments:
                return
            visit.target = visit.comments[int(chances.target * len(visit.comments))]
        lead = (visit.target or thread).score - 1 if visit.scores_shown else 0
        visit.ballot = Ballot(chances.direction, chances.tie, lead)
