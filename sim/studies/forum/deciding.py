"""`policy: model`: what the model is shown of a visit, and what its choice makes of it."""

from sim.forum.policy import Visit
from sim.forum.screens import Layout
from sim.forum.views import shown_text
from sim.forum.world import Comment
from sim.studies.forum.jobs import Shown

_VOTES = {"upvote": 1, "downvote": -1}


def shown(visit: Visit, layout: Layout) -> list[Shown]:
    """Return the open post, and the comments that the agent has read there."""
    assert visit.thread
    named = [("post", f"{visit.thread.title} {shown_text(visit.thread)}", visit.thread)]
    items = [*named, *((str(n), shown_text(c), c) for n, c in enumerate(_comments(visit), 1))]
    return [Shown(n, text, i.score if layout.scores_shown else None, i in visit.inbox) for n, text, i in items]


def adopt(visit: Visit, choice: tuple[str, int] | None) -> None:
    """Put the model's choice in place of the fitted one."""
    action, place = choice or ("failed", 0)
    visit.parent = visit.target = [None, *_comments(visit)][place]
    visit.writes = action if action in ("comment", "post") else None
    visit.vote = _VOTES.get(action, 0)
    visit.action = None if visit.writes or visit.vote else action


def _comments(visit: Visit) -> list[Comment]:
    replies = [reply for reply in visit.inbox if visit.thread and reply.post_id == visit.thread.post_id]
    return [comment for comment in dict.fromkeys([*visit.comments, *replies]) if comment.author_id != visit.agent_id]
