"""What an agent is shown of a thread."""

from collections.abc import Sequence

from agents.view import Line, View, alias
from sim.forum.world import Comment, Thread

_BESIDE = 2
_LONGEST_CHAIN = 12


def thread_view(thread: Thread, parent: Comment | None, shown: Sequence[Comment], reader: str) -> View:
    """Show the post, a few other comments, and then the chain that leads to the parent.

    Speakers get aliases that hold only in this view, so no account name or pseudonym shapes a prompt.
    """
    chain = parent.chain()[-_LONGEST_CHAIN:] if parent else []
    beside = [comment for comment in shown if comment not in chain][:_BESIDE]
    names: dict[str | None, str] = {thread.author_id or "": "OP", reader: "You"}
    fixed = len(names)
    lines = tuple(
        Line(names.setdefault(c.author_id or c.comment_id, alias(len(names) - fixed)), c.text or "[deleted]")
        for c in beside + chain
    )
    return View(thread.title, thread.text or "", lines, lines[-1] if parent else None)
