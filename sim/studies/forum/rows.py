"""The forum's things as rows of its tables."""

from collections.abc import Iterator

from agents.models.asking import Failure
from agents.models.polarity import Reading
from sim.forum.policy import Visit
from sim.forum.world import Comment, Thread
from storage.tables import Row


def post_row(thread: Thread, reading: Reading | Failure | None) -> Row:
    """Return a row of `posts`."""
    names = ("post_id", "community", "author_id", "created_at", "title", "text", "score")
    return {name: getattr(thread, name) for name in names} | {"origin": "corpus"} | _polarity(reading)


def comment_row(comment: Comment, reading: Reading | Failure | None) -> Row:
    """Return a row of `comments`."""
    names = ("comment_id", "post_id", "author_id", "created_at", "text", "score", "origin")
    place = {"parent_id": comment.parent and comment.parent.comment_id, "depth": len(comment.chain())}
    return {name: getattr(comment, name) for name in names} | place | _polarity(reading)


def vote_row(visit: Visit) -> Row:
    """Return a row of `votes`."""
    comment_id = visit.voted_on and visit.voted_on.comment_id
    return {"agent_id": visit.agent_id, "post_id": visit.thread.post_id, "comment_id": comment_id, "value": visit.vote}


def exposure_rows(visit: Visit) -> Iterator[Row]:
    """Yield the rows of `exposures`."""
    agent_id = visit.agent_id
    for rank, thread in enumerate(visit.feed, 1):
        yield {"agent_id": agent_id, "post_id": thread.post_id, "via": "feed", "rank": rank}
    for via, comments in (("thread", visit.comments), ("inbox", visit.inbox)):
        for rank, c in enumerate(comments, 1):
            yield {"agent_id": agent_id, "post_id": c.post_id, "comment_id": c.comment_id, "via": via, "rank": rank}


def _polarity(reading: Reading | Failure | None) -> Row:
    return {"polarity": reading.label, "polarity_score": reading.score} if isinstance(reading, Reading) else {}
