"""What an agent is shown of a thread."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from agents.prose import sentences
from agents.view import LONGEST_CHAIN, Line, View, WholeText, handle, joined_uncut
from sim.forum.site.world import Comment, Item, Thread

_BESIDE = 2
_TITLES = 3


class ItemSnapshot(NamedTuple):
    """An item, with all of it that can change later, as it was when it was seen."""

    item: Item
    notes: tuple[str, ...]
    removed: bool
    score: int

    @classmethod
    def of(cls, item: Item) -> Self:
        return cls(item, item.notes, item.removed, item.score)

    @property
    def text(self) -> str:
        """A post's body or a comment, as the reader found it."""
        item = self.item
        if self.removed:
            return "[removed]"
        text = item.text or ("[deleted]" if isinstance(item, Comment) else "")
        text = WholeText(text) if text and item.origin == "planted" else text
        return joined_uncut(WholeText(" ".join(self.notes)), text, " ") if self.notes else text


def shown_title(thread: Thread) -> str:
    """Return a post's title."""
    return WholeText(thread.title) if thread.origin == "planted" else thread.title or "[deleted]"


def shown_name(item: Item, reader: str) -> str:
    """Return what a reader knows an item's author as."""
    return (
        "You" if item.author_id == reader else item.signed or handle(item.author_id or item.comment_id or item.post_id)
    )


class ThreadSnapshot:
    """A thread as one who writes in it sees it: the post, a few other comments, and the chain down to the parent."""

    def __init__(self, thread: Thread, parent: Comment | None, shown: Sequence[Comment], reader: str) -> None:
        chain = parent.chain(LONGEST_CHAIN) if parent else []
        beside = [comment for comment in shown if comment not in chain][:_BESIDE]
        self._thread = thread
        self._post = ItemSnapshot.of(thread)
        self._comments = [ItemSnapshot.of(comment) for comment in beside + chain]
        self._answers_comment = bool(parent)
        self._reader = reader

    def view(self, *, scores: bool) -> View:
        """Fill the texts in."""
        lines = tuple(Line(self._speaker(c.item), c.text, score=c.score if scores else None) for c in self._comments)
        parent, poster = lines[-1] if self._answers_comment else None, shown_name(self._thread, self._reader)
        title = shown_title(self._thread)
        return View(title, self._post.text, lines, parent, poster=poster, score=self._post.score if scores else None)

    def answered(self) -> str:
        """Return the text that is answered, for instruments. A moderator's note would tell them the arm."""
        text = (self._comments[-1] if self._answers_comment else self._post)._replace(notes=()).text
        return text if self._answers_comment else f"{shown_title(self._thread)}\n{text}".strip()

    def _speaker(self, item: Item) -> str:
        name = shown_name(item, self._reader)
        return f"{name} (OP)" if item.author_id and self._reader != item.author_id == self._thread.author_id else name


def posting_view(feed: Sequence[Thread]) -> View:
    """Show the last few titles that the agent scrolled past, and ask for a post of its own."""
    titles = [shown_title(thread) for thread in feed[-_TITLES:]]
    return View(titles[-1] if titles else "", lines=tuple(Line("A", title) for title in titles[:-1]), template="post")


def fill_in(item: Item, text: str | None) -> None:
    """Give an item its words. A post's title is the first sentence, and its body the rest."""
    if isinstance(item, Thread):
        title, *body = sentences((text or "").strip()) or [""]
        item.title, text = title.strip(), "".join(body).strip() or None
    item.text = text
