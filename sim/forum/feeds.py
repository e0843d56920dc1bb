"""How threads and comments are ranked."""

import heapq
import math
from collections.abc import Callable, Iterable

from sim.forum.world import HOUR, Comment, Thread

_SHOWN_EACH = 3


def hot(thread: Thread) -> float:
    """Reddit's rule: ten times the score is worth as much as being 12.5 hours newer."""
    return math.copysign(math.log10(max(abs(thread.score), 1)), thread.score) + thread.created_at / (12.5 * HOUR)


FEEDS: dict[str, Callable[[Thread], float]] = {
    "hot": hot,
    "new": lambda thread: thread.created_at,
    "top": lambda thread: thread.score,
}


def feed(threads: Iterable[Thread], ranking: str, size: int) -> list[Thread]:
    """Return the first threads of a feed. Of two equals, the newer comes first."""
    rank = FEEDS[ranking]
    return heapq.nlargest(size, threads, key=lambda thread: (rank(thread), thread.created_at, thread.post_id))


def shown_comments(thread: Thread) -> list[Comment]:
    """Return what a reader of a thread sees: its best comments, then its newest."""
    readable = [comment for comment in thread.comments if comment.text]
    best = heapq.nlargest(_SHOWN_EACH, readable, key=lambda comment: comment.score)
    return best + [comment for comment in readable[: -_SHOWN_EACH - 1 : -1] if comment not in best]
