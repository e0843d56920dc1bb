"""Keeps count of what an import or a crawl leaves out, so that nothing is dropped in silence."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from storage.corpus import Corpus
from storage.errors import InputError

Progress = Callable[[str, int, int], None]
"""Is told a task's name, how much of it is done, and how much there is."""

_REASONS = {
    "broken_line": "broken lines",
    "other_kind": "rows about an account or a community",
    "no_id": "rows without a usable id",
    "no_post_id": "comments that name no post",
    "bad_time": "rows without a readable time",
    "duplicate": "duplicates",
    "id_clash": "comments whose id also stands in another thread",
    "other_subreddit": "of other subreddits",
    "other_date": "outside the dates",
    "other_author": "of other authors",
    "more_stub": "`more` stubs, whose comments were not fetched",
    "user_private": "private or suspended accounts",
    "user_missing": "deleted or unknown accounts",
    "user_low_karma": "accounts with too little karma",
    "user_silent": "accounts that show no comments",
    "subreddit_private": "private or quarantined subreddits",
    "subreddit_missing": "banned or unknown subreddits",
    "thread_private": "private threads",
    "thread_missing": "unknown threads",
    "ancestor_missing": "ancestors that Reddit no longer has",
    "community_refused": "communities or feeds that are unknown or closed",
    "user_refused": "accounts that are unknown, deleted or closed",
    "thread_refused": "requests for threads that are unknown or deleted",
    "ancestor_refused": "requests for ancestors that are deleted",
    "post_withheld": "references to posts that are deleted or blocked",
    "reply_withheld": "replies that are counted but were not sent: deleted, blocked, gated or not asked for",
    "list_cut": "threads or lists that were longer than the server sends",
    "post_missing": "whose post is missing",
    "parent_missing": "with an ancestor missing",
    "cycle": "in or below a cycle of replies",
    "too_deep": "too deep in their thread",
    "deleted": "deleted or removed",
    "removal_notice": "with Reddit's notice in place of their text",
    "no_author": "without an author",
    "context": "kept only as context",
    "not_text_post": "under a link, an image or a video",
    "forgotten": "forgotten",
}

log = logging.getLogger("threadsim")


def no_progress(task: str, done: int, total: int) -> None:
    """Show nothing."""


class NothingFoundError(InputError):
    """All was read, and no post or comment is left."""


class Tally:
    """What was read, and what was left out by reason, with the first place of each fault. A `quiet` one logs none."""

    def __init__(self, *, quiet: bool = False) -> None:
        self.sources: list[str] = []
        self.left_out: Counter[str] = Counter()
        self.first_at: dict[str, str] = {}
        self._warned: set[str] = set()
        self.quiet = quiet

    def fault(self, reason: str, source: str, line: int, count: int = 1) -> None:
        """Count rows that cannot be used, of which the first is at `line`."""
        self.left_out[reason] += count
        self.first_at.setdefault(reason, f"{Path(source).name}, line {line}")

    def keep(self, items: pl.DataFrame, wanted: pl.Expr, reason: str, source: str | None = None) -> pl.DataFrame:
        """Return the wanted rows, and count the others. With `source`, they are faults of that file."""
        mask = items.select(wanted.fill_null(False)).to_series()
        if mask.all():
            return items
        if source:
            self.fault(reason, source, items["line"].filter(~mask)[0], int((~mask).sum()))
        else:
            self.left_out[reason] += int((~mask).sum())
        return items.filter(mask)

    def warn(self, message: str) -> None:
        """Log a warning, once."""
        if message not in self._warned and not self.quiet:
            self._warned.add(message)
            log.warning(message)

    def nothing_found(self) -> NothingFoundError:
        """Return the error, to be raised, that says what was read and why none of it is kept."""
        read = f"Read {', '.join(self.sources) or 'no usable file':.200}, and found nothing to keep."
        return NothingFoundError("\n".join([read, *_lines("Left out:", +self.left_out, self.first_at)]))


def account(corpus: Corpus) -> str:
    """Return what a corpus holds and what was left out of it, for people to read."""
    authors = corpus.samples["author_id"].n_unique()
    train, test = (len(corpus.split(name).samples) for name in ("train", "test"))
    samples = f"{len(corpus.samples):,} samples of {authors:,} authors: {train:,} train, {test:,} test."
    return "\n".join([size_of(corpus), samples, *omissions(corpus)])


def size_of(corpus: Corpus) -> str:
    """Return how many posts and comments a corpus has, in a sentence."""
    return f"{len(corpus.posts):,} posts and {len(corpus.comments):,} comments."


def omissions(corpus: Corpus) -> list[str]:
    """Return lines that count what a corpus leaves out, and its comments that make no sample."""
    first_at = corpus.manifest.get("first_at", {})
    return [
        *_lines("Left out:", corpus.manifest.get("left_out"), first_at),
        *_lines("Comments that are kept but make no sample:", corpus.manifest.get("no_sample"), first_at),
    ]


def _lines(heading: str, counts: dict[str, int] | None, first_at: dict[str, str]) -> Iterator[str]:
    if counts:
        yield heading
        for reason, count in counts.items():
            where = f" (first: {first_at[reason]})" if reason in first_at else ""
            yield f"{count:>11,} {_REASONS.get(reason, reason)}{where}"
