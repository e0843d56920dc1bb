"""The forum's things as rows of its tables."""

from collections.abc import Iterator

from agents.models.polarity import Reading
from sim.forum.policy import Visit
from sim.forum.world import Comment, Item, Thread
from storage.tables import Row


def post_row(thread: Thread, reading: Reading | None) -> Row:
    """Return a row of `posts`."""
    names = ("post_id", "community", "author_id", "created_at", "title", "text", "origin")
    return {name: getattr(thread, name) for name in names} | _polarity(reading)


def comment_row(comment: Comment, reading: Reading | None) -> Row:
    """Return a row of `comments`."""
    names = ("comment_id", "post_id", "author_id", "created_at", "text", "origin", "depth")
    parent = {"parent_id": comment.parent and comment.parent.comment_id}
    return {name: getattr(comment, name) for name in names} | parent | _polarity(reading)


def vote_row(visit: Visit, item: Item) -> Row:
    """Return a row of `votes`."""
    return {"agent_id": visit.agent_id, "post_id": item.post_id, "comment_id": item.comment_id, "value": visit.vote}


def action_row(visit: Visit, item: Item) -> Row:
    """Return a row of `actions`."""
    aimed_at = {"post_id": item.post_id, "comment_id": item.comment_id, "author_id": item.author_id}
    return {"agent_id": visit.agent_id, "action": visit.action, **aimed_at}


def exposure_rows(visit: Visit) -> Iterator[Row]:
    """Yield the rows of `exposures`."""
    agent_id = visit.agent_id
    for via, threads in (("feed", visit.feed), ("opened", [visit.thread] if visit.thread else [])):
        for rank, thread in enumerate(threads, 1):
            yield {"agent_id": agent_id, "post_id": thread.post_id, "via": via, "rank": rank}
    for via, comments in (("thread", visit.comments), ("inbox", visit.inbox)):
        for rank, c in enumerate(comments, 1):
            yield {"agent_id": agent_id, "post_id": c.post_id, "comment_id": c.comment_id, "via": via, "rank": rank}


def _polarity(reading: Reading | None) -> Row:
    return {"polarity": reading.label, "polarity_score": reading.score} if reading else {}
