"""A visit: what it showed an agent, and what the agent does about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from agents.view import LONGEST_CHAIN
from sim.forum.site.world import Act, Action, Comment, Item, Thread, Vote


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
    ballot: tuple[float, float] | None = None
    """The draws for a vote that has no direction yet, and for a follow or a mute after it."""
    vote: int = 0
    action: str | None = None
    """A value of the `actions` table's `action`."""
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

    @property
    def claim_at_hand(self) -> str | None:
        """The claim of what it answers, or of the thread that made it post."""
        answered = self.parent if self.writes == "comment" and self.parent else self.thread
        return answered.claim if answered else None

    def read_by_claim(self) -> dict[str, list[Item]]:
        """Return what it has read of others' words on each claim. A title that it scrolled past is not read."""
        read: dict[str, list[Item]] = {}
        for item in dict.fromkeys(item for via, items in self.seen.items() if via != "feed" for item in items):
            if item.claim and item.author_id != self.agent_id and not item.removed:
                read.setdefault(item.claim, []).append(item)
        return read

    def begin_writing(self, tick: int, claim: str | None) -> None:
        """Make its post or comment, as yet without words."""
        agent, thread, name = self.agent_id, self.thread, f"{self.agent_id}_t{tick}"
        if self.writes == "post":
            community = thread.community if thread else None
            self.written = Thread(name, community, agent, self.moment, "", None, "agent", claim=claim)
        elif thread:
            self.written = Comment(name, thread.post_id, self.parent, agent, self.moment, None, "agent", claim=claim)

    def actions(self) -> Iterator[Action]:
        """Yield its vote, any other act, and what it writes."""
        if item := self.target or self.thread:
            if self.vote:
                yield Vote(self.agent_id, item, self.vote)
            if self.action:
                yield Act(self.agent_id, item, self.action)
        if self.written:
            yield self.written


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
