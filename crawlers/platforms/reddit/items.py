"""Turns records, under whatever names their columns have, into items: posts and comments of one shape."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import polars as pl

from crawlers.assembly import values
from crawlers.assembly.items import IMPLIED, ITEMS
from crawlers.assembly.times import DateOrder, ambiguous_date, parse_times, proven_order
from crawlers.platforms.reddit.batches import Batches
from crawlers.platforms.reddit.columns import Columns
from crawlers.platforms.reddit.json_records import Numbered
from crawlers.platforms.reddit.layouts import RecordLayout
from crawlers.tally import Tally
from storage.errors import InputError
from storage.tables import INTEGER, TEXT


class NotRedditDataError(InputError):
    """A file holds something else. In a folder, it is passed over."""


class ItemReader:
    """Reads the records of one file or sheet."""

    def __init__(self, name: str, columns: Columns, order: DateOrder | None, tally: Tally) -> None:
        self._name = name
        self._columns = columns
        self._order = order
        self._tally = tally
        self.columns_seen: set[str] = set()
        self.taken: dict[str, Mapping[str, str]] = {}
        """For `posts` and for `comments`, the column of each field."""

    def read(self, records: Iterable[Numbered], header: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        """Yield items. Batches whose dates can be read two ways wait for a later one that shows which."""
        waiting: list[pl.DataFrame] = []
        doubt: str | None = None
        batches = Batches(self._columns.reads)
        for frame in batches.of(records):
            names = list(header or batches.names)
            self.columns_seen.update(names)
            layout = RecordLayout(frame, self._columns)
            self._tally.left_out["other_kind"] += len(frame) - len(layout.posts) - len(layout.comments)
            if not (len(layout.posts) or len(layout.comments)):
                continue
            if not self.taken:
                self._check(layout, names)
            self.taken = layout.taken() | self.taken
            waiting.append(layout.fields())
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

    def _check(self, layout: RecordLayout, names: list[str]) -> None:
        """Judge a file by the kind of row that its first batch has most of."""
        if len(layout.posts) >= len(layout.comments):
            self._require(layout.of_posts, names, title={"title"}, id={"id", "url"})
            return
        self._require(layout.of_comments, names, text={"text"}, post_id={"post_id", "parent_id", "url"})
        if layout.is_flat() and "" not in self._columns.chosen.get("parent_id", ()):
            self._tally.warn(
                f"{self._name} has no parent column, so its threads are flat: each comment is taken to answer the "
                "post. Name the column with `--columns parent_id=COLUMN`, or confirm this with `--columns parent_id=`."
            )
        if "author" not in layout.of_comments:
            self._tally.warn(f"{self._name} names no authors, so it makes no samples. Try `--columns author=COLUMN`.")

    def _require(self, found: Mapping[str, str], names: list[str], **needs: set[str]) -> None:
        """Each need is a field, and the fields of which any one serves for it."""
        if lacking := [
            key for key, any_of in {**needs, "created_at": {"created_at"}}.items() if any_of.isdisjoint(found)
        ]:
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
            score_given=values.stated(pl.col("score")).is_not_null(),
        ).with_columns(values.unless_gone(pl.col("text")))
        if (items["score_given"] & items["score"].is_null()).any():
            self._tally.warn(f"{self._name} has scores that are not whole numbers. They are left empty.")
        items = _with_each_implied_post_once(items)
        for column, reason in (("id", "no_id"), ("created_at", "bad_time")):
            items = self._tally.keep(items, pl.col(column).is_not_null(), reason, self._name)
        return items.select(ITEMS.names())


def _with_each_implied_post_once(items: pl.DataFrame) -> pl.DataFrame:
    """A fault in such a post's id or time is its comment's, and is counted there."""
    implied = items["retrieved"].eq_missing(IMPLIED)
    if not implied.any():
        return items
    posts = items.filter(implied).drop_nulls(["id", "created_at"]).sort("created_at").unique("id", keep="first")
    return pl.concat([items.filter(~implied), posts])
