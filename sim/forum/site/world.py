"""The forum's threads and inboxes, and the actions that change them. Times are microseconds since 1970, in UTC."""

import heapq
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from agents.instruments import Measurement
from agents.instruments.codes import Coded
from agents.settings.instruments import YES, code_and_label
from storage.tables import Row

MINUTE = 60_000_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR
PAGE = 200
"""The most comments that a thread's page holds, as on Reddit. It keeps a visit cheap however long the thread."""

EXPERIMENTER = "xplanted"

Audience: TypeAlias = frozenset[str] | None
"""The only agents who are shown an item and what answers it. None is everybody."""

_INBOX_SIZE = 5


def is_experimenter(author: str) -> bool:
    """Tell the experimenter's accounts. They stand for any number of strangers, so no ban can stop them."""
    return author.partition("_")[0] == EXPERIMENTER


def leaning_of(position: float | None) -> str | None:
    """Return `for` or `against`, if a position or a side is either."""
    return None if position is None or position == 50 else "for" if position > 50 else "against"


@dataclass(eq=False, kw_only=True, slots=True)
class _Standing:
    """What readers and moderators have made of a post or a comment. Its author's own upvote counts."""

    ups: int = 1
    downs: int = 0
    reports: int = 0
    measured: Measurement | None = None
    codes: Coded = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    disputed: bool = False
    confirmed: bool = False
    removed: bool = False
    claim: str | None = None
    """The name of the claim that it is about."""
    side: float | None = None
    """The position on that claim that it argues for, from 0 to 100."""
    read: bool = True
    """Whether its claim and side are to be read from its text, in a forum that reads stances."""
    worth: float = 1
    """How much it pulls, beside a sure comment of middling length."""
    signed: str | None = None
    """The name that readers see, where the experimenter chose one."""
    audience: Audience = None
    ups_for: int = 0
    """Its upvotes from agents who were for its claim."""
    ups_against: int = 0

    @property
    def score(self) -> int:
        return self.ups - self.downs

    @property
    def leaning(self) -> str | None:
        """`for` or `against`, if it argues either."""
        return leaning_of(self.side)

    @property
    def polarity(self) -> float | None:
        """Its score by the polarity instrument, from -1 to 1."""
        return self.measured.score if self.measured else None

    def weigh_note(self, leaning: str | None) -> None:
        """Take in a note that is `for` or `against` the item's claim, or neither."""
        if leaning and self.leaning:
            self.disputed |= leaning != self.leaning
            self.confirmed |= leaning == self.leaning

    def has_code(self, reference: str, above: float | None = None) -> bool:
        """Say whether it has a code, named as `insult` or `frame=cost`, with a score above a bound if one is given."""
        name, label = code_and_label(reference)
        if not (given := self.codes.get(name)):
            return False
        if above is None:
            return given.label == label
        return given.score > above and label in (YES, given.label)


@dataclass(eq=False, slots=True)
class Comment(_Standing):
    """A comment. Its text is None if it was deleted, and in a forum without text."""

    comment_id: str
    post_id: str
    parent: "Comment | None"
    author_id: str | None
    created_at: int
    text: str | None
    origin: str
    depth: int = field(default=1, init=False)
    position: int = field(default=0, init=False)
    """How many comments its thread had before it."""
    replies: int = field(default=0, init=False)
    sticky: bool = field(default=False, init=False)

    def chain(self, longest: int) -> list["Comment"]:
        """Return its nearest ancestors, top first, and then itself."""
        chain = [self]
        while chain[-1].parent and len(chain) < longest:
            chain.append(chain[-1].parent)
        return chain[::-1]


@dataclass(eq=False, slots=True)
class Thread(_Standing):
    """A post and its comments, in the order in which they were added."""

    post_id: str
    community: str | None
    author_id: str | None
    created_at: int
    title: str
    text: str | None
    origin: str = "corpus"
    comments: list[Comment] = field(default_factory=list)
    page: list[Comment] = field(default_factory=list)
    """The comments that a reader can come across: the best and the newest."""
    stickies: tuple[Comment, ...] = ()
    """What every reader sees first. They stand apart from `comments`, so that they make no thread look busier."""
    writers: set[str | None] = field(default_factory=set)
    acted: set[tuple[str, str, str | None]] = field(default_factory=set)

    @property
    def comment_id(self) -> None:
        """None, which is how tables tell a post from its comments."""


Item: TypeAlias = Thread | Comment


def wording(item: Item) -> str:
    """Return all the words of a post or a comment."""
    return f"{item.title}\n{item.text or ''}" if isinstance(item, Thread) else item.text or ""


def ids_of(item: Item) -> Row:
    """Return the two columns by which tables name a post or a comment."""
    return {"post_id": item.post_id, "comment_id": item.comment_id}


class News(NamedTuple):
    """The items that were added in some span of time, and those that were voted on or reported."""

    added: list[Item]
    judged: list[Item]


class Forum:
    """The live threads. A thread that closes takes all that belongs to it along, so memory stays bounded."""

    def __init__(self) -> None:
        self.threads: dict[str, Thread] = {}
        self.banned: set[str | None] = set()
        self._audiences: set[Audience] = set()
        self._inboxes: dict[str, deque[Comment]] = {}
        self.news = News([], [])
        """What had happened between the last two calls of `gather_news`."""
        self._latest = News([], [])

    def open(self, thread: Thread) -> None:
        self.threads[thread.post_id] = thread
        self._audiences.add(thread.audience)
        thread.writers.add(thread.author_id)
        self._latest.added.append(thread)

    def add(self, comment: Comment) -> None:
        """Add a comment, and tell the author of what it answers."""
        thread = self.threads[comment.post_id]
        comment.position = len(thread.comments)
        comment.claim = comment.claim or thread.claim
        if (above := (comment.parent or thread).audience) is not None:
            comment.audience = above if comment.audience is None else above & comment.audience
        self._audiences.add(comment.audience)
        if comment.sticky:
            thread.stickies += (comment,)
            return
        if comment.parent:
            comment.depth = comment.parent.depth + 1
            comment.parent.replies += 1
        thread.comments.append(comment)
        thread.writers.add(comment.author_id)
        self._latest.added.append(comment)
        if comment.text or comment.origin != "corpus":
            thread.page.append(comment)
        if len(thread.page) > PAGE:
            older, newer = thread.page[: PAGE // 4], thread.page[PAGE // 4 :]
            thread.page = heapq.nlargest(PAGE // 10, older, key=lambda kept: kept.score) + newer
        if addressee := self.addressee(comment):
            self._inboxes.setdefault(addressee, deque(maxlen=_INBOX_SIZE)).append(comment)

    def addressee(self, comment: Comment) -> str | None:
        """Return who is told of a comment, if anybody is."""
        addressee = (comment.parent or self.threads[comment.post_id]).author_id
        told = comment.origin != "corpus" and not comment.sticky and addressee != comment.author_id
        return addressee if told and (comment.audience is None or addressee in comment.audience) else None

    def closed_to(self, agent_id: str) -> frozenset[Audience]:
        """Return the audiences that an agent is not in."""
        return frozenset(agents for agents in self._audiences if agents is not None and agent_id not in agents)

    def vote(self, agent_id: str, item: Item, value: int, leaning: str | None = None) -> bool:
        """Count a vote, unless it is the agent's second on that item or is on its own. Say if it counted.

        `leaning` is the voter's own, on the item's claim.
        """
        if counted := self._first_time("vote", agent_id, item):
            item.ups += value > 0
            item.downs += value < 0
            item.ups_for += value > 0 and leaning == "for"
            item.ups_against += value > 0 and leaning == "against"
        return counted

    def report(self, agent_id: str, item: Item) -> bool:
        """Count a report, on the same terms as a vote."""
        counted = self._first_time("report", agent_id, item)
        item.reports += counted
        return counted

    def allows(self, act: str, agent_id: str, item: Item) -> bool:
        """Say whether a `vote` or a `report` would count."""
        return item.author_id != agent_id and (act, agent_id, item.comment_id) not in self.threads[item.post_id].acted

    def shows(self, item: Item) -> bool:
        """Say whether an item can still be read."""
        return not item.removed and item.post_id in self.threads and not self.threads[item.post_id].removed

    def items(self) -> Iterator[Item]:
        """Yield every post and comment of the open threads."""
        for thread in self.threads.values():
            yield thread
            yield from thread.comments

    def take_inbox(self, agent_id: str) -> list[Comment]:
        """Return an agent's unread replies in live threads, newest first. They then count as read."""
        return [reply for reply in reversed(self._inboxes.pop(agent_id, ())) if self.shows(reply)]

    def gather_news(self) -> None:
        self.news, self._latest = self._latest, News([], [])

    def close_older_than(self, moment: int) -> None:
        for thread in [thread for thread in self.threads.values() if thread.created_at < moment]:
            del self.threads[thread.post_id]
            for comment in thread.comments:
                addressee = (comment.parent or thread).author_id or ""
                if not any(reply.post_id in self.threads for reply in self._inboxes.get(addressee, ())):
                    self._inboxes.pop(addressee, None)

    def _first_time(self, act: str, agent_id: str, item: Item) -> bool:
        if not self.allows(act, agent_id, item):
            return False
        self.threads[item.post_id].acted.add((act, agent_id, item.comment_id))
        self._latest.judged.append(item)
        return True


class Vote(NamedTuple):
    """An upvote (1) or a downvote (-1). The experimenter's has no account, so that it counts on planted items too."""

    agent_id: str
    item: Item
    value: int


class Act(NamedTuple):
    """Anything else that is aimed at an item or its author. `action` is a value of that column of `actions`."""

    agent_id: str
    item: Item
    action: str


class TakeDown(NamedTuple):
    """A moderator takes an item down."""

    item: Item


class Annotate(NamedTuple):
    """A moderator puts a note on an item."""

    item: Item
    text: str
    signer: str
    side: float | None
    """Its declared side on the item's claim. One without any that is not read disputes its item."""
    read: bool

    @property
    def shown(self) -> str:
        return f"[{self.signer}'s note: {self.text}]"


class Banish(NamedTuple):
    """A moderator takes away an account's further turns."""

    author_id: str


class Tell(NamedTuple):
    """An agent learns of something outside the forum, which may be a warning of a claim's side."""

    agent_id: str
    text: str
    warns_of: tuple[str, str] | None = None


Action: TypeAlias = Item | Vote | Act | TakeDown | Annotate | Banish | Tell
"""What anybody can propose; only the arm carries it out. A new post or comment stands for writing it."""
