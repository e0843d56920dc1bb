"""The `fitted` policy: who visits, and what they read, vote on and answer, by their community's habits."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from agents.draws import uniforms
from agents.persona.cast import Cast, agent_id
from sim.forum.behaviour.activity import Activity, DailyActivity
from sim.forum.behaviour.habits import Habits, Numbers, reply_kind
from sim.forum.behaviour.screens import Page, Screens
from sim.forum.behaviour.visit import Ballot, Visit
from sim.forum.platform.groups import is_agent, lot
from sim.forum.platform.timeline import Clock
from sim.forum.platform.world import Comment, Forum, Thread
from sim.scenario.forum import ForumSettings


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
        mutes = screens.ties.mutes(agent)
        chances = _Chances._make(uniforms(len(_Chances._fields), seed, agent, tick, "visit"))
        inbox = [reply for reply in screens.forum.take_inbox(agent) if reply.author_id not in mutes]
        if called_by and called_by not in inbox:
            inbox.insert(0, called_by)
        moment = self.clock.time(tick) + 1 + int(chances.moment * (self.clock.step - 1))
        display = screens.display(agent)
        visit = Visit(agent, moment, (), inbox, scores_shown=display.scores_shown)
        reply = called_by if self.prompted else next((r for r in inbox if self.answers(agent, r, seed)), None)
        if called_by or chances.writes < self.write_share:
            visit.writes = "post" if not reply and chances.posts < self.settings.post_rate else "comment"
        if reply:
            visit.thread = screens.forum.threads[reply.post_id]
        elif (feed := screens.feed(agent, display)).options:
            visit.feed = feed.options[: feed.place(chances.opened) + 1]
            visit.thread = visit.feed[-1]
        else:
            visit.writes = "post" if visit.writes and self.settings.post_rate else None
            return visit
        self._read(visit, screens.page(visit.thread, agent, display.feed), chances, reply, mutes)
        self._aim_vote(visit, visit.thread, chances)
        if visit.thread.stickies:
            visit.comments = [*(sticky for sticky in visit.thread.stickies if not sticky.removed), *visit.comments]
        return visit

    def _read(self, visit: Visit, page: Page, chances: _Chances, reply: Comment | None, mutes: Collection[str]) -> None:
        """Read the comments on top, and up to three that catch the eye. The first of those is the one to answer."""
        caught = [page.menu.options[page.menu.place(c)] for c in (chances.parent, chances.read, chances.read_too)]
        visit.comments = [c for c in dict.fromkeys([*page.top, *caught]) if c and c.author_id not in mutes]
        if reply or (caught[0] in visit.comments and caught[0] and caught[0].author_id != visit.agent_id):
            visit.parent = reply or caught[0]

    def _aim_vote(self, visit: Visit, thread: Thread, chances: _Chances) -> None:
        if chances.on_post >= self.habits.post_vote_share:
            if not visit.comments:
                return
            visit.target = visit.comments[int(chances.target * len(visit.comments))]
        lead = (visit.target or thread).score - 1 if visit.scores_shown else 0
        visit.ballot = Ballot(chances.direction, chances.tie, lead)


class Visitors:
    """An agent takes at most one turn in a tick, so a second reply that it owes waits for the next."""

    def __init__(self, activity: Activity | DailyActivity, policy: Policy, cast: Cast, forum: Forum, seed: int) -> None:
        self._activity = activity
        self._policy = policy
        self._cast = cast
        self._forum = forum
        self._seed = seed
        self._owed: defaultdict[int, list[tuple[str, Comment]]] = defaultdict(list)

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
            self._policy.visit(agent, self._seed, tick, screens, reply)
            for agent, reply in coming.items()
            if agent not in self._forum.banned
        )
        return sorted((visit for visit in visits if visit.thread or visit.writes), key=lambda visit: visit.moment)

    def notify(self, comment: Comment, next_tick: int) -> None:
        """Note when the addressee of a new comment will be back to answer it, if ever."""
        policy, agent = self._policy, self._forum.addressee(comment)
        if policy.prompted and agent and is_agent(self._cast, agent) and policy.answers(agent, comment, self._seed):
            self._owed[max(next_tick, policy.answer_tick(comment, self._seed))].append((agent, comment))
