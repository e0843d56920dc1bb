"""Which part of the data an import keeps."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from crawlers.tally import Tally
from storage.errors import InputError

_SUBREDDIT = re.compile(rb'"subreddit": ?"([\w-]+)"')


def names_in(given: Iterable[str]) -> tuple[str, ...]:
    """Return the names in some flags' values, in lower case and once each. `r/a,b` and addresses are read too."""
    parts = (part for value in given for part in re.split(r"[,+\s]+", value.lower()) if part)
    return tuple(dict.fromkeys(re.sub(r"^(?:.*?/)??(?:r|u|user)/([^/]+).*", r"\1", part) for part in parts))


@dataclass(frozen=True)
class Filters:
    """An empty filter keeps all. Names are in lower case."""

    subreddits: tuple[str, ...] = ()
    authors: tuple[str, ...] = ()
    """Their posts and comments are kept, with the posts and comments that those answer."""
    since: datetime | None = None
    before: datetime | None = None

    def __post_init__(self) -> None:
        if self.since and self.before and self.since >= self.before:
            raise InputError("--since must be earlier than --before, whose own day is not included.")

    def line_test(self) -> Callable[[bytes], bool] | None:
        """Return a quick test that a line of JSON is surely of another subreddit."""
        wanted = {name.encode() for name in self.subreddits}

        def unwanted(line: bytes) -> bool:
            named = _SUBREDDIT.findall(line)
            return len(named) == 1 and named[0].lower() not in wanted

        return unwanted if wanted else None

    def apply(self, items: pl.DataFrame, tally: Tally) -> pl.DataFrame:
        """Filter a batch by subreddit and date. A comment that names no subreddit waits for its post."""
        if self.subreddits:
            wanted = pl.col("community").str.to_lowercase().is_in(self.subreddits)
            items = tally.keep(items, wanted.fill_null(~pl.col("is_post")), "other_subreddit")
        if self.since:
            items = tally.keep(items, pl.col("created_at") >= self.since, "other_date")
        if self.before:
            items = tally.keep(items, pl.col("created_at") < self.before, "other_date")
        return items

    def by_authors(self) -> pl.Expr:
        """Return whether an item was written by one of the authors."""
        return pl.col("author_id").str.to_lowercase().is_in(self.authors).fill_null(False)

    def described(self) -> dict[str, object]:
        """Return the filters for the manifest, which holds no account's name."""
        times = {"since": self.since and self.since.isoformat(), "before": self.before and self.before.isoformat()}
        filters = {"subreddits": list(self.subreddits), "authors": len(self.authors), **times}
        return {name: value for name, value in filters.items() if value}
