"""The one shape into which each platform brings its posts and comments."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from crawlers.assembly import values
from crawlers.assembly.times import parse_times
from crawlers.tally import Tally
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

IMPLIED = -1
"""The `retrieved` of a post that is known only from its comments' rows, and has the time of one of them."""


@dataclass
class Writing:
    """One row of `ITEMS`, with its time as the platform wrote it."""

    id: str
    post_id: str
    created_at: str | None
    parent_id: str | None = None
    community: str | None = None
    author_id: str | None = None
    title: str | None = None
    text: str | None = None
    score: int | None = None
    is_text: bool | None = None

    @property
    def is_post(self) -> bool:
        """Whether it opens a thread."""
        return self.id == self.post_id

    def withdrawn(self) -> "Writing":
        """Return it without its author and words, but in its place, so that the replies below stay whole."""
        title = "[deleted]" if self.is_post else None
        return Writing(self.id, self.post_id, self.created_at, self.parent_id, self.community, title=title)


def item_id(key: object, address: str) -> str:
    """Return an id that starts with the key in an item's link, is unique among servers, and names no account."""
    return f"{str(key).removesuffix('.0')}-{hashlib.sha256(address.encode()).hexdigest()[:8]}"


def framed(writings: Iterable[Writing], tally: Tally) -> pl.DataFrame:
    """Return items. One that the answers repeat counts once, in its fullest form."""
    fullest: dict[str, Writing] = {}
    for writing in writings:
        if writing.author_id or writing.id not in fullest:
            fullest[writing.id] = writing
    rows = [vars(writing) | {"is_post": writing.is_post} for writing in fullest.values()]
    raw = pl.DataFrame(rows, schema={**ITEMS, "created_at": TEXT})
    items = raw.with_columns(
        parse_times(raw["created_at"], None).alias("created_at"),
        *(values.plain_texts(raw[name].str.strip_chars()).replace("", None) for name in ("title", "text")),
    )
    return tally.keep(items, pl.col("created_at").is_not_null(), "bad_time")
