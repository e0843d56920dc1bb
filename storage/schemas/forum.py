"""The tables of a forum run."""

from storage.schemas import corpus
from storage.schemas.run import TICK, TURN
from storage.tables import INTEGER, NUMBER, TEXT, Column, Table

_SIMULATED = {
    "author_id": Column(TEXT, "An agent's id; `u` and a number for other real authors; `x…` for attackers."),
    "score": Column(INTEGER, "1, plus the votes that it got in this arm."),
    "origin": Column(TEXT, "`corpus`, `agent`, `noise` or `placebo`."),
    "polarity": Column(TEXT, "`positive`, `neutral` or `negative`."),
    "polarity_score": Column(NUMBER, "From -1 to 1."),
}
_ITEM = {
    "post_id": Column(TEXT, "The thread."),
    "comment_id": Column(TEXT, "The comment; null for the post itself."),
}

POSTS = Table("posts", "One row per post, in each seed and arm.", {**TICK, **corpus.POSTS.columns, **_SIMULATED})

COMMENTS = Table(
    "comments",
    "One row per comment, in each seed and arm. Ids are unique within a variant, seed and arm.",
    {**TICK, **corpus.COMMENTS.columns, "comment_id": Column(TEXT, "The comment."), **_SIMULATED},
)

VOTES = Table("votes", "One row per vote.", {**TURN, **_ITEM, "value": Column(INTEGER, "1 or -1.")})

EXPOSURES = Table(
    "exposures",
    "One row per item that an agent was shown.",
    {
        **TURN,
        **_ITEM,
        "via": Column(TEXT, "`feed`, `thread` (a comment in the thread that it opened) or `inbox`."),
        "rank": Column(INTEGER, "The item's place there, from 1."),
    },
)

FORUM_TABLES = (POSTS, COMMENTS, VOTES, EXPOSURES)
