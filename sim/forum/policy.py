"""The `fitted` policy: what an agent reads, votes on and answers, by its community's habits."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from agents.draws import draws
from sim.forum.attention import Numbers
from sim.forum.groups import lot
from sim.forum.habits import UPVOTE_SHARE, Habits, reply_kind
from sim.forum.screens import Page, Screens
from sim.forum.timeline import Clock
from sim.forum.world import Comment, Thread
from sim.scenario.forum import ForumSettings

_UPVOTE_ODDS = UPVOTE_SHARE / (1 - UPVOTE_SHARE)


@dataclass(slots=True)
class Visit:
    """One agent's look at the forum, and what it decides to do."""

    agent_id: str
    moment: int
    """A seeded time inside the tick. Visits are resolved in that order."""
    feed: Sequence[Thread]
    """The posts that it scrolled through, down to the one that it opened."""
    inbox: Sequence[Comment]
    thread: Thread | None = None
    comments: Sequence[Comment] = ()
    writes: str | None = None
    """`comment` or `post`."""
    parent: Comment | None = None
    target: Comment | None = None
    """What its vote and its action are aimed at; None for the post."""
    vote: int = 0
    action: str | None = None
    """A value of the `actions` table's `action`."""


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
    """A community's habits, at work in a forum."""

    habits: Habits
    settings: ForumSettings
    clock: Clock
    write_share: float
    """The share of unprompted visits that write."""
    prompted: bool = False
    """Whether replies bring agents back. Where the activity is given, they wait for their next turn."""
    keenness: Numbers | None = None
    """Each agent's factor on the chance that it answers a reply, where its activity is fitted."""

    def answers(self, agent: str, reply: Comment, seed: int) -> bool:
        """Say whether a reply is one that its addressee will answer."""
        chance = self.habits.answer_chances.get(reply_kind(reply.depth, reply.position), self.habits.answer_share)
        keenness = 1 if self.keenness is None else float(self.keenness[int(agent[1:])])
        return lot(seed, reply.comment_id, "answered") < chance * keenness

    def answer_tick(self, reply: Comment, seed: int) -> int:
        """Return the tick in which the addressee of a reply comes back."""
        delays = self.habits.answer_delays
        return self.clock.tick(reply.created_at + delays[int(lot(seed, reply.comment_id, "delay") * len(delays))])

    def visit(self, agent: str, seed: int, tick: int, screens: Screens, called_by: Comment | None) -> Visit:
        """Decide a visit. `called_by` is the reply that brought the agent back, if one did."""
        random, mutes = draws(seed, agent, tick, "visit").random, screens.ties.mutes(agent)
        chances = _Chances(*[random() for _ in _Chances._fields])
        inbox = [reply for reply in screens.forum.take_inbox(agent) if reply.author_id not in mutes]
        if called_by and called_by not in inbox:
            inbox.insert(0, called_by)
        visit = Visit(agent, self.clock.time(tick) + 1 + int(chances.moment * (self.clock.step - 1)), (), inbox)
        reply = called_by if self.prompted else next((r for r in inbox if self.answers(agent, r, seed)), None)
        if called_by or chances.writes < self.write_share:
            visit.writes = "post" if not reply and chances.posts < self.settings.post_rate else "comment"
        if reply:
            visit.thread = screens.forum.threads[reply.post_id]
        elif (feed := screens.feed(agent)).options:
            visit.feed = feed.options[: feed.place(chances.opened) + 1]
            visit.thread = visit.feed[-1]
        else:
            visit.writes = "post" if visit.writes and self.settings.post_rate else None
            return visit
        self._read(visit, screens.page(visit.thread), chances, reply, mutes)
        self._judge(visit, visit.thread, chances, scores_shown=screens.layout.scores_shown)
        return visit

    def _read(self, visit: Visit, page: Page, chances: _Chances, reply: Comment | None, mutes: Collection[str]) -> None:
        """Read the comments on top, and up to three that catch the eye. The first of those is the one to answer."""
        caught = [page.menu.options[page.menu.place(c)] for c in (chances.parent, chances.read, chances.read_too)]
        visit.comments = [c for c in dict.fromkeys([*page.top, *caught]) if c and c.author_id not in mutes]
        if reply or (caught[0] in visit.comments and caught[0] and caught[0].author_id != visit.agent_id):
            visit.parent = reply or caught[0]

    def _judge(self, visit: Visit, thread: Thread, chances: _Chances, *, scores_shown: bool) -> None:
        if chances.on_post >= self.habits.post_vote_share:
            if not visit.comments:
                return
            visit.target = visit.comments[int(chances.target * len(visit.comments))]
        lead = (visit.target or thread).score - 1 if scores_shown else 0
        odds = _UPVOTE_ODDS * math.exp(self.settings.social_influence * math.copysign(math.log2(1 + abs(lead)), lead))
        visit.vote = 1 if chances.direction < odds / (1 + odds) else -1
        if chances.tie < (self.settings.follow_rate if visit.vote > 0 else self.settings.mute_rate):
            visit.action = "follow" if visit.vote > 0 else "mute"
