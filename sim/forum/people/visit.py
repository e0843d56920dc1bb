"""A visit: what it showed an agent, and what the agent does about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agents.instruments import Measurement
from agents.instruments.codes import Coded
from agents.view import LONGEST_CHAIN
from sim.forum.site.views import as_post
from sim.forum.site.world import Act, Action, Comment, Item, Thread, Vote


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
    written: Item | None = None
    """The post or the comment that it writes. It takes its place at once, and its words arrive later."""

    @property
    def texts_shown(self) -> list[Item]:
        """The items whose words its turn needs. Titles that it scrolled past count only where it starts a thread."""
        return [item for via, items in self.seen.items() if via != "feed" or self.writes == "post" for item in items]

    @property
    def ancestors(self) -> list[Comment]:
        """The comments that it reads only because it answers one: the chain above that, top first."""
        if not (self.parent and self.writes == "comment"):
            return []
        chain = self.parent.chain(LONGEST_CHAIN)
        return [c for c in chain if not (c.removed or c in self.comments or c in self.inbox)]

    @property
    def seen(self) -> dict[str, Sequence[Item]]:
        """All that it showed, in order, by the way in which it did. These are its rows of `exposures`."""
        opened = (self.thread,) if self.thread else ()
        return {
            "feed": self.feed,
            "opened": opened,
            "thread": self.comments,
            "inbox": self.inbox,
            "ancestor": self.ancestors,
        }


def exposures(visits: Sequence[Visit]) -> dict[str, list[Any]]:
    """Return the columns of `exposures`. It is by far the longest table, and as rows would be the dearest."""
    shown = [(visit.agent_id, via, items) for visit in visits for via, items in visit.seen.items() if items]
    return {
        "agent_id": [agent for agent, _, items in shown for _ in items],
        "via": [via for _, via, items in shown for _ in items],
        "rank": [rank for _, _, items in shown for rank in range(1, len(items) + 1)],
        "post_id": [item.post_id for _, _, items in shown for item in items],
        "comment_id": [item.comment_id for _, _, items in shown for item in items],
    }


@dataclass(frozen=True)
class Said:
    """What an agent wrote, with its polarity and its codes."""

    text: str | None = None
    measured: Measurement | None = None
    codes: Coded = field(default_factory=dict)

    def fill(self, item: Item) -> None:
        """Give an item its words. After a failed call it has none, like one that was deleted."""
        if isinstance(item, Thread):
            item.title, item.text = as_post(self.text)
        else:
            item.text = self.text
        item.measured = self.measured
        item.codes = self.codes


def begin_writing(visits: Sequence[Visit], tick: int) -> None:
    """Give each visit that writes its post or comment, as yet without words."""
    for visit in visits:
        agent, thread = visit.agent_id, visit.thread
        if visit.writes == "post":
            community = thread.community if thread else None
            visit.written = Thread(f"{agent}_t{tick}", community, agent, visit.moment, "", None, "agent")
        elif visit.writes and thread:
            visit.written = Comment(
                f"{agent}_t{tick}", thread.post_id, visit.parent, agent, visit.moment, None, "agent"
            )


def react(visit: Visit) -> Iterator[Action]:
    """Yield what an agent does once it has read: its vote, any other act, and what it writes."""
    if item := visit.target or visit.thread:
        if visit.vote:
            yield Vote(visit.agent_id, item, visit.vote)
        if visit.action:
            yield Act(visit.agent_id, item, visit.action)
    if written := visit.written:
        written.claim = visit.claim
        written.side = visit.side
        yield written
