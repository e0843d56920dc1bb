"""Turns records, under whatever names their columns have, into items: posts and comments of one shape."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

import polars as pl

from crawlers import values
from crawlers.batches import Batches
from crawlers.columns import Columns
from crawlers.json_records import Numbered
from crawlers.tally import Tally
from crawlers.times import DateOrder, ambiguous_date, parse_times, proven_order
from storage.errors import InputError
from storage.tables import FLAG, INTEGER, TEXT, TIME

ITEMS = pl.Schema(
    {
        "is_post": FLAG,
        "id": TEXT,
        "post_id": TEXT,
        "parent_id": TEXT,
        "community": TEXT,
        "author_id": TEXT,
        "created_at": TIME,
        "title": TEXT,
        "text": TEXT,
        "score": INTEGER,
        "is_text": FLAG,
        "retrieved": INTEGER,
    }
)

_NONE = pl.lit(None, TEXT)
_OF_COMMENTS_ALONE = ("comment_id", "comment_body", "comment_text", "comment", "structure")
_OF_A_POST = ("post_", "submission_", "thread_")


class NotRedditDataError(InputError):
    """A file holds something else. In a folder, it is passed over."""


class ItemReader:
    """Reads the records of one file or sheet."""

    def __init__(self, name: str, columns: Columns, order: DateOrder | None, tally: Tally) -> None:
        self._name, self._columns, self._order, self._tally = name, columns, order, tally
        self.columns_seen: set[str] = set()

    def read(self, records: Iterable[Numbered], header: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        """Yield items. Batches whose dates can be read two ways wait for a later one that shows which."""
        waiting: list[pl.DataFrame] = []
        doubt: str | None = None
        batches = Batches(self._columns.known)
        for number, frame in enumerate(batches.of(records)):
            names = list(header or batches.names)
            self.columns_seen.update(names)
            waiting.append(self._fields(frame, names, check=number == 0))
            self._order = self._order or proven_order(waiting[-1]["created_at"])
            doubt = None if self._order else doubt or ambiguous_date(waiting[-1]["created_at"])
            if not doubt:
                yield from map(self._cleaned, waiting)
                waiting = []
        if doubt:
            raise InputError(
                f"{self._name}: in dates such as '{doubt}', either the day or the month may come first. "
                "Say which with `threadsim import --dates day-first` or `--dates month-first`."
            )

    def _fields(self, frame: pl.DataFrame, names: list[str], *, check: bool) -> pl.DataFrame:
        filled = {column.name for column in frame if column.null_count() < len(frame)}
        post, comment = (
            {**self._columns.find(kind, frame.columns), **self._columns.find(kind, filled)}
            for kind in ("post", "comment")
        )
        is_post = frame.select(_is_post(post, comment, frame.columns) & pl.col("line").is_not_null()).to_series()
        posts, comments = frame.filter(is_post), frame.filter(~is_post)
        if check:
            self._check(comment if len(comments) > len(posts) else post, names, comments=len(comments) > len(posts))
        parts = [_posts(posts, post)] if len(posts) else []
        if len(comments):
            parts.append(_comments(comments, comment))
            if "title" in post and post.get("created_at", "").startswith(_OF_A_POST):
                parts.append(_posts_beside(comments, post, comment))
        return pl.concat(parts, how="diagonal")

    def _check(self, found: Mapping[str, str], names: list[str], *, comments: bool) -> None:
        place = {"post_id", "parent_id", "url"} if comments else {"id", "url"}
        needs = {"text": {"text"} if comments else {"title"}, "created_at": {"created_at"}}
        needs["post_id" if comments else "id"] = place
        if lacking := [key for key, options in needs.items() if options.isdisjoint(found)]:
            raise (NotRedditDataError if len(found) < 3 else InputError)(
                f"{self._name} has no column for {' or '.join(lacking)}. Its columns are: {', '.join(names):.300}. "
                f"Name the right ones with `threadsim import --columns {','.join(f'{key}=COLUMN' for key in lacking)}`."
            )
        if not comments:
            return
        if (
            "parent_id" not in found
            and not _has_positions(found)
            and "" not in self._columns.chosen.get("parent_id", ())
        ):
            self._tally.warn(
                f"{self._name} has no parent column, so its threads are flat: each comment is taken to answer the "
                "post. Name the column with `--columns parent_id=COLUMN`, or confirm this with `--columns parent_id=`."
            )
        if "author" not in found:
            self._tally.warn(f"{self._name} names no authors, so it makes no samples. Try --columns author=COLUMN")

    def _cleaned(self, raw: pl.DataFrame) -> pl.DataFrame:
        raw = raw.with_columns(_NONE.alias(name) for name in ITEMS if name not in raw.columns)
        if raw["created_at"].str.contains(r"^\d[.,]\d{2,5}E\+\d+$").sum() > 0.9 * len(raw):
            self._tally.warn(f"{self._name}: a spreadsheet has rounded its times, as in {raw['created_at'][0]}.")
        items = raw.with_columns(
            parse_times(raw["created_at"], self._order).alias("created_at"),
            values.scores(raw["score"]),
            values.plain_texts(raw["title"]),
            values.plain_texts(raw["text"]),
            raw["community"].str.normalize("NFKC"),
            values.account(pl.lit(values.plain_texts(raw["author_id"]))).alias("author_id"),
            values.flag(pl.col("is_text")),
            pl.col("retrieved").cast(INTEGER, strict=False),
            score_given=values.stated(pl.col("score")).is_not_null(),
        ).with_columns(values.unless_gone(pl.col("text")))
        if (items["score_given"] & items["score"].is_null()).any():
            self._tally.warn(f"{self._name} has scores that are not whole numbers. They are left empty.")
        for column, reason in (("id", "no_id"), ("created_at", "bad_time")):
            items = self._tally.keep(items, pl.col(column).is_not_null(), reason, self._name)
        return items.select(ITEMS.names())


def _cell(found: Mapping[str, str], key: str) -> pl.Expr:
    return pl.col(found[key]) if key in found else _NONE


def _is_post(post: Mapping[str, str], comment: Mapping[str, str], present: Sequence[str]) -> pl.Expr:
    """Where there are titles, a row is a post, unless it is a comment that repeats its post's title."""
    marks = [pl.col(name) for name in _OF_COMMENTS_ALONE if name in present] + [_cell(comment, "parent_id")]
    own, thread = (values.bare_id(values.stated(_cell(comment, key))) for key in ("id", "post_id"))
    row_number = own.str.contains(r"^\d{1,4}$") | pl.lit(comment.get("id") == "name")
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
    plain = {key: _cell(found, key) for key in ("created_at", "score", "retrieved")}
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
