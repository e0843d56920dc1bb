"""Turns records, under whatever names their columns have, into items: posts and comments of one shape."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

import polars as pl

from crawlers.assembly import items as values
from crawlers.assembly.items import IMPLIED, ITEMS, DateOrder, date_order, parse_times
from crawlers.platforms.reddit.columns import Columns, cell, comment_in, kind_of_row, post_in
from crawlers.platforms.reddit.json_records import Numbered, in_frames
from crawlers.tally import Tally
from storage.errors import InputError
from storage.tables import INTEGER, TEXT


class NotRedditDataError(InputError):
    """A file holds something else. In a folder, it is passed over."""


class _Layout:
    """A batch's posts and comments, and the column of each of their fields."""

    def __init__(self, rows: pl.DataFrame, columns: Columns) -> None:
        test = kind_of_row(columns.find("post", rows), columns.find("comment", rows), rows.columns)
        kinds = rows.with_columns(kind=test)["kind"]
        self.posts = rows.filter(kinds == "post")
        self.comments = rows.filter(kinds == "comment")
        self.of_posts = columns.find("post", self.posts)
        self.of_comments = columns.find("comment", self.comments)
        self._beside = _of_posts_beside(columns.find("post", self.comments), self.of_comments, self.comments)

    def columns_used(self) -> dict[str, Mapping[str, str]]:
        """Return the columns that have values, by field, for `posts` and for `comments` if there are any."""
        posts = (self.posts, self.of_posts) if len(self.posts) else (self.comments, self._beside)
        kinds = {"posts": posts, "comments": (self.comments, self.of_comments)}
        return {
            kind: {key: name for key, name in found.items() if rows[name].count()}
            for kind, (rows, found) in kinds.items()
            if len(rows) and found
        }

    def fields(self) -> pl.DataFrame:
        """Return the rows under the names of items. The ids are clean, and the other values are still as written."""
        parts = [_posts(self.posts, self.of_posts)] if len(self.posts) else []
        if len(self.comments):
            parts.append(_comments(self.comments, self.of_comments))
        if self._beside:
            parts.append(_posts_beside(self.comments, self._beside, self.of_comments))
        return pl.concat(parts, how="diagonal")


class ItemReader:
    """Reads the records of one file or sheet."""

    def __init__(self, name: str, columns: Columns, order: DateOrder | None, tally: Tally) -> None:
        self._name = name
        self._columns = columns
        self._order = order
        self._tally = tally
        self.columns_seen: set[str] = set()
        self.columns_used: dict[str, Mapping[str, str]] = {}
        """For `posts` and for `comments`, the column of each field."""

    def read(self, records: Iterable[Numbered], header: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        """Yield items. Batches whose dates can be read two ways wait for a later one that shows which."""
        waiting: list[pl.DataFrame] = []
        ambiguous: str | None = None
        for seen, frame in in_frames(records, self._columns.reads):
            names = list(header or seen)
            self.columns_seen.update(names)
            layout = _Layout(frame, self._columns)
            self._tally.left_out["other_kind"] += len(frame) - len(layout.posts) - len(layout.comments)
            if not (len(layout.posts) or len(layout.comments)):
                continue
            if not self.columns_used:
                self._check(layout, names)
            self.columns_used = layout.columns_used() | self.columns_used
            waiting.append(layout.fields())
            order, doubtful = date_order(waiting[-1]["created_at"])
            self._order = self._order or order
            ambiguous = None if self._order else ambiguous or doubtful
            if not ambiguous:
                yield from map(self._cleaned, waiting)
                waiting = []
        if ambiguous:
            raise InputError(
                f"{self._name}: in dates such as '{ambiguous}', either the day or the month may come first. "
                "Say which with `threadsim import --dates day-first` or `--dates month-first`."
            )

    def _check(self, layout: _Layout, names: list[str]) -> None:
        """Judge a file by the kind of row that its first batch has most of."""
        if len(layout.posts) >= len(layout.comments):
            self._require(layout.of_posts, names, title={"title"}, id={"id", "url"})
            return
        self._require(layout.of_comments, names, text={"text"}, post_id={"post_id", "parent_id", "url"})
        flat = "parent_id" not in layout.of_comments and not _has_positions(layout.of_comments)
        if flat and "" not in self._columns.chosen.get("parent_id", ()):
            self._tally.warn(
                f"{self._name} has no parent column, so its threads are flat: each comment is taken to answer the "
                "post. Name the column with `--columns parent_id=COLUMN`, or confirm this with `--columns parent_id=`."
            )
        if "author" not in layout.of_comments:
            self._tally.warn(f"{self._name} names no authors, so it makes no samples. Try `--columns author=COLUMN`.")

    def _require(self, found: Mapping[str, str], names: list[str], **needs: set[str]) -> None:
        """Each need is a field, and the fields of which any one serves for it."""
        needs["created_at"] = {"created_at"}
        if lacking := [key for key, any_of in needs.items() if any_of.isdisjoint(found)]:
            raise (NotRedditDataError if len(found) < 3 else InputError)(
                f"{self._name} has no column for {' or '.join(lacking)}. Its columns are: {', '.join(names):.300}. "
                f"Name the right ones with `threadsim import --columns {','.join(f'{key}=COLUMN' for key in lacking)}`."
            )

    def _cleaned(self, raw: pl.DataFrame) -> pl.DataFrame:
        raw = raw.with_columns(pl.lit(None, TEXT).alias(name) for name in ITEMS if name not in raw.columns)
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
            score_given=values.unless_missing(pl.col("score")).is_not_null(),
        ).with_columns(values.unless_gone(pl.col("text")))
        if (items["score_given"] & items["score"].is_null()).any():
            self._tally.warn(f"{self._name} has scores that are not whole numbers. They are left empty.")
        items = _with_each_implied_post_once(items)
        for column, reason in (("id", "no_id"), ("created_at", "bad_time")):
            items = self._tally.keep(items, pl.col(column).is_not_null(), reason, self._name)
        return items.select(ITEMS.names())


def _common(found: Mapping[str, str]) -> dict[str, pl.Expr]:
    community = pl.coalesce(values.subreddit(cell(found, "subreddit")), cell(found, "url").str.extract(r"/r/([^/]+)/"))
    clock = cell(found, "clock").str.extract(r"^(\d{1,2}:\d\d.*)")
    plain = {key: cell(found, key) for key in ("score", "retrieved")}
    plain["created_at"] = pl.coalesce(cell(found, "created_at") + " " + clock, cell(found, "created_at"))
    return {"line": pl.col("line"), "community": community, "author_id": cell(found, "author"), **plain}


def _posts(rows: pl.DataFrame, found: Mapping[str, str]) -> pl.DataFrame:
    own = values.unless_missing(cell(found, "id"))
    post_id = values.bare_id(pl.coalesce(post_in(own), own, post_in(cell(found, "url"))))
    is_text = pl.coalesce(cell(found, "is_text"), cell(found, "domain").str.starts_with("self.").cast(TEXT))
    content = {
        "title": cell(found, "title").fill_null(""),
        "text": values.unless_missing(cell(found, "text")),
        "is_text": is_text,
    }
    return rows.select(is_post=True, id=post_id, post_id=post_id, **content, **_common(found))


def _of_posts_beside(post: Mapping[str, str], comment: Mapping[str, str], rows: pl.DataFrame) -> dict[str, str]:
    """Return the post's columns in a table that repeats a post's title beside each of its comments."""
    if "title" not in post or not (rows[post["title"]].str.to_lowercase() != "comment").any():
        return {}
    own = {key: name for key, name in post.items() if name != comment.get(key) or key in ("subreddit", "url")}
    own.pop("id", None)
    return own | ({"id": comment["post_id"]} if "post_id" in comment else {})


def _posts_beside(rows: pl.DataFrame, post: Mapping[str, str], comment: Mapping[str, str]) -> pl.DataFrame:
    rows = rows.filter(values.unless_missing(pl.col(post["title"])).is_not_null())
    if "created_at" in post and rows[post["created_at"]].count():
        return _posts(rows, post).unique("id", maintain_order=True)
    times = {key: name for key, name in comment.items() if key in ("created_at", "clock")}
    return _posts(rows, {**post, **times}).with_columns(retrieved=pl.lit(str(IMPLIED)))


def _has_positions(found: Mapping[str, str]) -> bool:
    """RedditExtractoR keeps no ids, but each comment's place in its thread: `2_3_1` answers `2_3`."""
    current = (found.get("id"), found.get("text"), found.get("url")) == ("comment_id", "comment", "url")
    return "parent_id" not in found and ("position" in found or (current and "post_id" not in found))


def _comments(rows: pl.DataFrame, found: Mapping[str, str]) -> pl.DataFrame:
    own, thread, parent = (values.unless_missing(cell(found, key)) for key in ("id", "post_id", "parent_id"))
    url = cell(found, "url")
    numbered = parent.map_batches(values.in_base_36, TEXT) if "parent_id" in found else parent
    parent = pl.when(own.str.contains(r"^(t1_)?[0-9a-z]{5,8}$")).then(numbered).otherwise(parent)
    under_post = parent.str.starts_with("t3_")
    post_id = values.bare_id(pl.coalesce(post_in(thread), thread, post_in(url), pl.when(under_post).then(parent)))
    if _has_positions(found):
        place = pl.col(found.get("position") or found["id"])
        own = pl.when(place.str.contains(r"^[\d_.]+$")).then(post_id + "_" + place).otherwise(place)
        parent = post_id + "_" + place.str.extract(r"^(.+)_\d+$")
    elif "id" not in found:
        own = comment_in(url)
        if "parent_id" not in found:
            own = own.fill_null(_made_up_ids(rows, post_id, cell(found, "created_at"), cell(found, "text")))
    # Posts and comments are numbered apart, so `t1_` marks a comment even if its id is the post's.
    top = parent.str.starts_with("t3_") | (parent == post_id).fill_null(False)
    parent_id = pl.when(~top).then(pl.coalesce(values.bare_id(parent), parent))
    place_and_text = {"post_id": post_id, "parent_id": parent_id, "text": cell(found, "text")}
    return rows.select(is_post=False, id=values.bare_id(own), **place_and_text, **_common(found))


def _made_up_ids(rows: pl.DataFrame, *content: pl.Expr) -> pl.Expr:
    """A flat table without ids gets them from its content, so that they do not depend on the order of its rows."""
    texts = rows.with_columns(content=pl.concat_str(content, separator="\0", ignore_nulls=True))["content"]
    return pl.lit(pl.Series(["h_" + hashlib.sha256(text.encode()).hexdigest()[:10] for text in texts]))


def _with_each_implied_post_once(items: pl.DataFrame) -> pl.DataFrame:
    """A fault in such a post's id or time is its comment's, and is counted there."""
    implied = items["retrieved"].eq_missing(IMPLIED)
    if not implied.any():
        return items
    posts = items.filter(implied).drop_nulls(["id", "created_at"]).sort("created_at").unique("id", keep="first")
    return pl.concat([items.filter(~implied), posts])
