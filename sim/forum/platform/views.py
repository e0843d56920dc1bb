"""What an agent is shown of a thread."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agents.prose import sentences
from agents.view import LONGEST_CHAIN, Event, Line, View, aliased
from sim.forum.platform.world import Comment, Item, Thread

_BESIDE = 2
_TITLES = 3


class Seen(NamedTuple):
    """An item that a visit showed, with its `via` and `rank` as in the table `exposures`."""

    item: Item
    via: str
    rank: int


def events(seen: Sequence[Seen]) -> Iterator[Event]:
    """Yield what an agent has read: replies to it first, then the post that it opened and the comments there."""
    replies = [item for item, via, _ in seen if via == "inbox"]
    yield from (Event(shown_text(reply), personal=True) for reply in replies)
    for item, via, _ in seen:
        if via == "opened" and isinstance(item, Thread):
            yield from map(Event, (item.title, *item.notes))
        elif via == "thread" and item not in replies:
            yield Event(shown_text(item))


def shown_text(item: Item) -> str:
    """Return a post's body or a comment as readers find it. A note stands first, where no shortening cuts it."""
    if item.removed:
        return "[removed]"
    text = item.text or ("[deleted]" if isinstance(item, Comment) else "")
    return f"[Moderator's note: {' '.join(item.notes)}] {text}".strip() if item.notes else text


def thread_view(thread: Thread, parent: Comment | None, shown: Sequence[Comment], reader: str) -> View:
    """Show the post, a few other comments, and then the chain that leads to the parent."""
    chain = parent.chain(LONGEST_CHAIN) if parent else []
    beside = [comment for comment in shown if comment not in chain][:_BESIDE]
    said = ((c.author_id or c.comment_id, shown_text(c)) for c in beside + chain)
    lines = aliased(said, thread.author_id, reader)
    return View(thread.title, shown_text(thread), lines, lines[-1] if parent else None)


def posting_view(feed: Sequence[Thread]) -> View:
    """Show the last few titles that the agent scrolled past, and ask for a post of its own."""
    titles = [thread.title for thread in feed[-_TITLES:]]
    return View(titles[-1] if titles else "", lines=tuple(Line("A", title) for title in titles[:-1]), template="post")


def as_post(text: str | None) -> tuple[str, str | None]:
    """Split what an agent wrote into a title, which is its first sentence, and a body."""
    title, *body = sentences((text or "").strip()) or [""]
    return title.strip(), "".join(body).strip() or None
