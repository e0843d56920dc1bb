"""The `fitted` policy: what an agent reads, votes on and answers, at rates taken from the corpus."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

import polars as pl

from agents.state import clip
from sim.forum.world import Comment, Thread

_UPVOTE_SHARE = 0.85  # Assumed: a corpus has scores, but no voters.
_ANSWER_INBOX = 0.5


@dataclass(frozen=True)
class Visit:
    """One agent's look at the forum, and what it decides to do."""

    agent_id: str
    feed: Sequence[Thread]
    inbox: Sequence[Comment]
    thread: Thread
    comments: Sequence[Comment]
    voted_on: Comment | None
    """None for a vote on the post."""
    vote: int
    writes: bool
    parent: Comment | None


@dataclass(frozen=True)
class Policy:
    """The rates of a community."""

    comment_rate: float
    root_share: float
    """The share of comments that stand directly under the post."""

    @classmethod
    def fit(cls, comments: pl.DataFrame, comment_rate: float | None) -> "Policy":
        """Fit to real comments. A turn casts one vote, so their scores tell how many turns there were."""
        votes, root_share = comments.select(
            votes=(pl.col("score") - 1).abs().mean(), root=pl.col("parent_id").is_null().mean()
        ).row(0)
        return cls(clip(1 / (1 + (votes or 0)), 0.05, 1) if comment_rate is None else comment_rate, root_share)

    def visit(
        self,
        agent_id: str,
        rng: Random,
        feed: Sequence[Thread],
        inbox: Sequence[Comment],
        read: Callable[[str], tuple[Thread, Sequence[Comment]]],
    ) -> Visit:
        """Decide a visit. It always takes the same draws, so that arms differ only where their forums do."""
        to_inbox, opened, voted, direction, writes, root, answered = (rng.random() for _ in range(7))
        reply = inbox[0] if inbox and to_inbox < _ANSWER_INBOX else None
        thread, comments = read(reply.post_id if reply else feed[_by_rank(opened, len(feed))].post_id)
        voted_on = [None, *comments][_by_rank(voted, len(comments) + 1)]
        others = [comment for comment in comments if comment.author_id != agent_id]
        parent = reply or (others[int(answered * len(others))] if others and root >= self.root_share else None)
        vote = 1 if direction < _UPVOTE_SHARE else -1
        return Visit(agent_id, feed, inbox, thread, comments, voted_on, vote, writes < self.comment_rate, parent)


def _by_rank(chance: float, count: int) -> int:
    """Turn a uniform draw into a place in a list, with attention falling about as 1 / rank."""
    return int((count + 1) ** chance) - 1
