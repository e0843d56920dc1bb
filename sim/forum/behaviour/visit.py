"""A visit: what it showed an agent, and what the agent does about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from agents.instruments import Measurement
from agents.instruments.codes import Coded
from agents.view import LONGEST_CHAIN
from sim.forum.platform.actions import Act, Action, Vote
from sim.forum.platform.views import Seen, as_post
from sim.forum.platform.world import Comment, Item, Thread


class Ballot(NamedTuple):
    """A vote that has no direction yet: the visit's draws for it, and the lead that the item's score showed."""

    direction: float
    tie: float
    lead: int


@dataclass(slots=True)
class Visit:
    """One agent's look at the forum, and what it decides to do."""

    agent_id: str
    moment: int
    """A seeded time inside the tick. Visits are resolved in that order."""
    feed: Sequence[Thread]
    """The posts that it scrolled through, down to the one that it opened."""
    inbox: Sequence[Comment]
    scores_shown: bool = True
    thread: Thread | None = None
    comments: Sequence[Comment] = ()
    writes: str | None = None
    """`comment` or `post`."""
    parent: Comment | None = None
    target: Comment | None = None
    """What its vote and its action are aimed at; None for the post."""
    ballot: Ballot | None = None
    distance: float | None = None
    """How far its position, once it has read, is from the side of what it votes on."""
    vote: int = 0
    action: str | None = None
    """A value of the `actions` table's `action`."""
    claim: str | None = None
    """The claim that it writes about."""
    side: float | None = None
    """Its position on that claim, once it has read."""
    stance: tuple[str, ...] = ()
    """Its positions on the claims at hand, as the sentences that its prompts show."""

    @property
    def ancestors(self) -> list[Comment]:
        """The comments that it reads only because it answers one: the chain above that, top first."""
        if not (self.parent and self.writes == "comment"):
            return []
        chain = self.parent.chain(LONGEST_CHAIN)
        return [c for c in chain if not (c.removed or c in self.comments or c in self.inbox)]

    @property
    def seen(self) -> list[Seen]:
        """All that it showed. These are its rows of `exposures`, and the only items whose texts its turn needs."""
        opened = [self.thread] if self.thread else []
        shown: dict[str, Sequence[Item]]
        shown = {"feed": self.feed, "opened": opened, "thread": self.comments, "inbox": self.inbox}
        shown["ancestor"] = self.ancestors
        return [Seen(item, via, rank) for via, items in shown.items() for rank, item in enumerate(items, 1)]


@dataclass(frozen=True)
class Said:
    """What an agent wrote, with its polarity and its codes."""

    text: str | None = None
    measured: Measurement | None = None
    codes: Coded = field(default_factory=dict)


def react(visit: Visit, said: Said | None, tick: int) -> Iterator[Action]:
    """Yield what an agent does once it has read: its vote, any other act, and what it wrote."""
    agent, thread = visit.agent_id, visit.thread
    if item := visit.target or thread:
        if visit.vote:
            yield Vote(agent, item, visit.vote)
        if visit.action:
            yield Act(agent, item, visit.action)
    if said and (written := _written(visit, said.text, f"{agent}_t{tick}")):
        written.measured = said.measured
        written.codes = said.codes
        written.claim = visit.claim
        written.side = visit.side
        yield written


def _written(visit: Visit, text: str | None, name: str) -> Item | None:
    agent, thread = visit.agent_id, visit.thread
    if visit.writes == "post":
        return Thread(name, thread.community if thread else None, agent, visit.moment, *as_post(text), "agent")
    return thread and Comment(name, thread.post_id, visit.parent, agent, visit.moment, text, "agent")
