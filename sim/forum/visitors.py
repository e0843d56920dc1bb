"""One arm's visitors: those who come of their own accord, and those whom a reply brings back."""

from collections import defaultdict

from agents.casting.cast import Cast, agent_id
from sim.forum.activity import Activity, DailyActivity
from sim.forum.groups import is_agent
from sim.forum.policy import Policy, Visit
from sim.forum.screens import Screens
from sim.forum.world import Comment, Forum


class Visitors:
    """An agent takes at most one turn in a tick, so a second reply that it owes waits for the next."""

    def __init__(self, activity: Activity | DailyActivity, policy: Policy, cast: Cast, forum: Forum, seed: int) -> None:
        self._activity, self._policy, self._cast, self._forum, self._seed = activity, policy, cast, forum, seed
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
