"""Tells a comment from a post by all that its row says."""

from collections.abc import Mapping, Sequence

import polars as pl

from crawlers.assembly import values
from crawlers.platforms.reddit.wording import owner_of
from storage.tables import TEXT

Found = Mapping[str, str]
"""The column of each field."""

_OF_COMMENTS_ALONE = ("comment_id", "comment_body", "comment_text", "comment", "structure")
_KINDS = {
    **dict.fromkeys(("comment", "comments", "reply", "t1"), "comment"),
    **dict.fromkeys(("post", "posts", "submission", "thread", "t3"), "post"),
    **dict.fromkeys(("user", "redditor", "t2", "community", "subreddit", "t5"), "other"),
}


def cell(found: Found, key: str) -> pl.Expr:
    """Return a field's values, which are null if it has no column."""
    return pl.col(found[key]) if key in found else pl.lit(None, TEXT)


def post_in(url: pl.Expr) -> pl.Expr:
    """Return the id of the post to which an address leads."""
    return url.str.extract(r"(?:/comments/|//redd\.it/)([0-9a-z]+)")


def comment_in(url: pl.Expr) -> pl.Expr:
    """Return the id of the comment to which an address leads."""
    return url.str.extract(r"/comments/[^/]+/[^/]*/([0-9a-z]+)")


def kind_of_row(post: Found, comment: Found, present: Sequence[str]) -> pl.Expr:
    """Return `post`, `comment` or `other`. What a row says that it is goes before what its cells suggest."""
    alone = [name for name in present if name in _OF_COMMENTS_ALONE]
    alone += [name for name in [comment.get("text", "")] if owner_of(name) == "comment"]
    marked = pl.any_horizontal(False, *(values.stated(pl.col(name)).is_not_null() for name in alone))
    said = _said(post, comment)
    return (
        pl.when(said.is_not_null() & ~(marked & (said == "post")))
        .then(said)
        .when(~marked & _looks_like_a_post(post, comment, present))
        .then(pl.lit("post"))
        .otherwise(pl.lit("comment"))
    )


def _said(post: Found, comment: Found) -> pl.Expr:
    """Go by a column of types, the id's prefix, an address that ends in the row's own id, or the title `Comment`."""
    own, url = cell(comment, "id"), cell(comment, "url")
    words = (cell(comment, "kind").str.to_lowercase(), own.str.extract(r"^(t[1235])_"))
    addressed = comment_in(url) == values.bare_id(own)
    labelled = (cell(post, "title").str.to_lowercase() == "comment") & post_in(url).ne_missing(values.bare_id(own))
    named = (word.replace_strict(_KINDS, default=None, return_dtype=TEXT) for word in words)
    return pl.coalesce(*named, pl.when(addressed | labelled).then(pl.lit("comment")))


def _looks_like_a_post(post: Found, comment: Found, present: Sequence[str]) -> pl.Expr:
    """Where there are titles, a row is a post, unless it is a comment that repeats its post's title."""
    own, thread = (values.bare_id(values.stated(cell(comment, key))) for key in ("id", "post_id"))
    row_number = own.str.contains(r"^\d{1,4}$")
    in_another = ((own != thread) & ~row_number).fill_null(False)
    said_as_comment = cell(comment, "text").is_not_null() & (comment.get("text") != post.get("text"))
    titled = cell(post, "title").is_not_null() | (~said_as_comment & ("title" in post or "selftext" in present))
    return titled & values.stated(cell(comment, "parent_id")).is_null() & ~in_another
