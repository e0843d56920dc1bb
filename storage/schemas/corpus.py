"""The three tables of a corpus folder."""

from storage.tables import FLAG, INTEGER, TEXT, TEXTS, TIME, Column, Table

_AUTHOR = Column(TEXT, "The author's pseudonym; null if the account was deleted.")
_POST = Column(TEXT, "The post's id; for Reddit, without `t3_`.")
_CREATED = Column(TIME, "When it was written, in UTC.")
_SCORE = Column(INTEGER, "Upvotes less downvotes, when the data was collected.")
_DEPTH = Column(INTEGER, "1 directly under the post; null where an ancestor is missing.")

POSTS = Table(
    "posts",
    "One row per post.",
    {
        "post_id": _POST,
        "community": Column(TEXT, "The subreddit without `r/`, a Lemmy community as `name@server`, or `bsky.app`."),
        "author_id": _AUTHOR,
        "created_at": _CREATED,
        "title": Column(TEXT, "The title."),
        "text": Column(TEXT, "The body; null if there is none, or it was deleted or removed."),
        "score": _SCORE,
        "is_text": Column(FLAG, "True for a text post, false for a link, an image or a video; null if not known."),
    },
)

COMMENTS = Table(
    "comments",
    "One row per comment. Deleted and removed comments keep their place in the tree.",
    {
        "comment_id": Column(TEXT, "The comment's id; for Reddit, without `t1_`."),
        "post_id": _POST,
        "parent_id": Column(TEXT, "The comment that it answers; null directly under the post."),
        "author_id": _AUTHOR,
        "created_at": _CREATED,
        "text": Column(TEXT, "The comment; null if deleted or removed."),
        "score": _SCORE,
        "depth": _DEPTH,
    },
)

SAMPLES = Table(
    "samples",
    "IDRole samples: one row per comment whose author, text, post and ancestors are all known.",
    {
        "sample_id": Column(TEXT, "The true comment's id."),
        "author_id": _AUTHOR,
        "post_id": _POST,
        "history": Column(TEXTS, "The ids of its ancestors, top first."),
        "depth": _DEPTH,
        "split": Column(TEXT, "`train` or `test`, split within each author."),
    },
)
