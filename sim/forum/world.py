"""The forum's threads and inboxes. Times are microseconds since 1970, in UTC."""

from collections import deque
from dataclasses import dataclass, field

MINUTE = 60_000_000
HOUR = 60 * MINUTE
_INBOX_SIZE = 5


@dataclass(eq=False)
class Comment:
    """A comment. Only its score changes."""

    comment_id: str
    post_id: str
    parent: "Comment | None"
    author_id: str | None
    created_at: int
    text: str | None
    origin: str
    score: int = 1

    def chain(self) -> list["Comment"]:
        """Return its ancestors, top first, and then itself."""
        chain = [self]
        while chain[-1].parent:
            chain.append(chain[-1].parent)
        return chain[::-1]


@dataclass(eq=False)
class Thread:
    """A post and its comments, in the order in which they were added."""

    post_id: str
    community: str | None
    author_id: str | None
    created_at: int
    title: str
    text: str | None
    score: int = 1
    comments: list[Comment] = field(default_factory=list)
    voters: set[tuple[str, str | None]] = field(default_factory=set)


class Forum:
    """The live threads. A thread that closes takes all that belongs to it along, so memory stays bounded."""

    def __init__(self) -> None:
        self.threads: dict[str, Thread] = {}
        self._inboxes: dict[str, deque[Comment]] = {}

    def open(self, thread: Thread) -> None:
        """Add a thread."""
        self.threads[thread.post_id] = thread

    def add(self, comment: Comment) -> None:
        """Add a comment, and tell the author of what it answers."""
        thread = self.threads[comment.post_id]
        thread.comments.append(comment)
        addressee = (comment.parent or thread).author_id
        if addressee and addressee != comment.author_id and comment.text and comment.origin != "corpus":
            self._inboxes.setdefault(addressee, deque(maxlen=_INBOX_SIZE)).append(comment)

    def vote(self, agent_id: str, thread: Thread, comment: Comment | None, value: int) -> bool:
        """Count a vote, unless it is the agent's second on that item or is on its own. Say if it counted."""
        item, key = comment or thread, (agent_id, comment.comment_id if comment else None)
        if key in thread.voters or item.author_id == agent_id:
            return False
        thread.voters.add(key)
        item.score += value
        return True

    def take_inbox(self, agent_id: str) -> list[Comment]:
        """Return an agent's unread replies in live threads, newest first. They then count as read."""
        return [reply for reply in reversed(self._inboxes.pop(agent_id, ())) if reply.post_id in self.threads]

    def close_older_than(self, moment: int) -> None:
        """Close the threads that were posted before a moment."""
        for thread in [thread for thread in self.threads.values() if thread.created_at < moment]:
            del self.threads[thread.post_id]
            for comment in thread.comments:
                addressee = (comment.parent or thread).author_id or ""
                if not any(reply.post_id in self.threads for reply in self._inboxes.get(addressee, ())):
                    self._inboxes.pop(addressee, None)
