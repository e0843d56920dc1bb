"""Tells posts from comments in a batch of rows, and finds each one's ids, parent and other fields."""

import hashlib
from collections.abc import Mapping, Sequence

import polars as pl

from crawlers.assembly import values
from crawlers.platforms.reddit.columns import Columns
from storage.tables import TEXT

_NONE = pl.lit(None, TEXT)
_OF_COMMENTS_ALONE = ("comment_id", "comment_body", "comment_text", "comment", "structure")
_OF_A_POST = ("post_", "submission_", "thread_")


class RecordLayout:
    """A batch's posts and comments, and the column of each of their fields."""

    def __init__(self, rows: pl.DataFrame, columns: Columns) -> None:
        test = _is_post(_found(rows, columns, "post"), _found(rows, columns, "comment"), rows.columns)
        is_post = rows.with_columns(is_post=test)["is_post"]
        self._columns = columns
        self.posts = rows.filter(is_post)
        self.comments = rows.filter(~is_post)
        self.of_posts = _found(self.posts, columns, "post")
        self.of_comments = _found(self.comments, columns, "comment")

    def is_flat(self) -> bool:
        """Return whether nothing says what the comments answer."""
        return "parent_id" not in self.of_comments and not _has_positions(self.of_comments)

    def fields(self) -> pl.DataFrame:
        """Return the rows under the names of items. The ids are clean, and the other values are still as written."""
        parts = [_posts(self.posts, self.of_posts)] if len(self.posts) else []
        if len(self.comments):
            parts.append(_comments(self.comments, self.of_comments))
            beside = _found(self.comments, self._columns, "post")
            if "title" in beside and beside.get("created_at", "").startswith(_OF_A_POST):
                parts.append(_posts_beside(self.comments, beside, self.of_comments))
        return pl.concat(parts, how="diagonal")


def _found(rows: pl.DataFrame, columns: Columns, kind: str) -> dict[str, str]:
    """A column that has values goes before an empty one of a better name."""
    filled = {column.name for column in rows if column.null_count() < len(rows)}
    found = {**columns.find(kind, rows.columns), **columns.find(kind, filled)}
    return {**found, "clock": "time"} if found.get("created_at") == "date" and "time" in filled else found


def _cell(found: Mapping[str, str], key: str) -> pl.Expr:
    return pl.col(found[key]) if key in found else _NONE


def _is_post(post: Mapping[str, str], comment: Mapping[str, str], present: Sequence[str]) -> pl.Expr:
    """Where there are titles, a row is a post, unless it is a comment that repeats its post's title."""
    marks = [pl.col(name) for name in _OF_COMMENTS_ALONE if name in present] + [_cell(comment, "parent_id")]
    own, thread = (values.bare_id(values.stated(_cell(comment, key))) for key in ("id", "post_id"))
    row_number = own.str.contains(r"^\d{1,4}$")
    in_another = ((own != thread) & ~row_number).fill_null(False)
    unmarked = pl.all_horizontal(values.stated(mark).is_null() for mark in marks)
    said_as_comment = _cell(comment, "text").is_not_null() & (comment.get("text") != post.get("text"))
    titled = _cell(post, "title").is_not_null() | (~said_as_comment & ("title" in post or "selftext" in present))
    return titled & unmarked & ~in_another


def _post_in(url: pl.Expr) -> pl.Expr:
    return url.str.extract(r"(?:/comments/|//redd\.it/)([0-9a-z]+)")


def _common(found: Mapping[str, str]) -> dict[str, pl.Expr]:
    community = pl.coalesce(
        values.subreddit(_cell(found, "subreddit")), _cell(found, "url").str.extract(r"/r/([^/]+)/")
    )
    clock = _cell(found, "clock").str.extract(r"^(\d{1,2}:\d\d.*)")
    plain = {key: _cell(found, key) for key in ("score", "retrieved")}
    plain["created_at"] = pl.coalesce(_cell(found, "created_at") + " " + clock, _cell(found, "created_at"))
    return {"line": pl.col("line"), "community": community, "author_id": _cell(found, "author"), **plain}


def _posts(rows: pl.DataFrame, found: Mapping[str, str]) -> pl.DataFrame:
    own = values.stated(_cell(found, "id"))
    post_id = values.bare_id(pl.coalesce(_post_in(own), own) if "id" in found else _post_in(_cell(found, "url")))
    is_text = pl.coalesce(_cell(found, "is_text"), _cell(found, "domain").str.starts_with("self.").cast(TEXT))
    content = {
        "title": _cell(found, "title").fill_null(""),
        "text": values.stated(_cell(found, "text")),
        "is_text": is_text,
    }
    return rows.select(is_post=True, id=post_id, post_id=post_id, **content, **_common(found))


def _posts_beside(rows: pl.DataFrame, post: Mapping[str, str], comment: Mapping[str, str]) -> pl.DataFrame:
    """Take the posts out of a table that repeats a post's title and time beside each of its comments."""
    own = {key: name for key, name in post.items() if name != comment.get(key) or key in ("subreddit", "url")}
    own.pop("id", None)
    if "post_id" in comment:
        own["id"] = comment["post_id"]
    return _posts(rows.drop_nulls(own["title"]), own).unique("id", maintain_order=True)


def _has_positions(found: Mapping[str, str]) -> bool:
    """RedditExtractoR keeps no ids, but each comment's place in its thread: `2_3_1` answers `2_3`."""
    current = (found.get("id"), found.get("text"), found.get("url")) == ("comment_id", "comment", "url")
    return "parent_id" not in found and ("position" in found or (current and "post_id" not in found))


def _comments(rows: pl.DataFrame, found: Mapping[str, str]) -> pl.DataFrame:
    own, thread, parent = (values.stated(_cell(found, key)) for key in ("id", "post_id", "parent_id"))
    url = _cell(found, "url")
    under_post = parent.str.starts_with("t3_")
    post_id = values.bare_id(pl.coalesce(_post_in(thread), thread, _post_in(url), pl.when(under_post).then(parent)))
    if _has_positions(found):
        place = pl.col(found.get("position") or found["id"])
        own = pl.when(place.str.contains(r"^[\d_.]+$")).then(post_id + "_" + place).otherwise(place)
        parent = post_id + "_" + place.str.extract(r"^(.+)_\d+$")
    elif "id" not in found:
        own = url.str.extract(r"/comments/[^/]+/[^/]*/([0-9a-z]+)")
        if "parent_id" not in found:
            own = own.fill_null(_made_up_ids(rows, post_id, _cell(found, "created_at"), _cell(found, "text")))
    # Posts and comments are numbered apart, so `t1_` marks a comment even if its id is the post's.
    top = parent.str.starts_with("t3_") | (parent == post_id).fill_null(False)
    parent_id = pl.when(~top).then(pl.coalesce(values.bare_id(parent), parent))
    place_and_text = {"post_id": post_id, "parent_id": parent_id, "text": _cell(found, "text")}
    return rows.select(is_post=False, id=values.bare_id(own), **place_and_text, **_common(found))


def _made_up_ids(rows: pl.DataFrame, *content: pl.Expr) -> pl.Expr:
    """A flat table without ids gets them from its content, so that they do not depend on the order of its rows."""
    texts = rows.with_columns(content=pl.concat_str(content, separator="\0", ignore_nulls=True))["content"]
    return pl.lit(pl.Series(["h_" + hashlib.sha256(text.encode()).hexdigest()[:10] for text in texts]))
