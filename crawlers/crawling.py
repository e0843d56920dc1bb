"""What every crawl shares: a record of the answers, from which a stopped one goes on, and pauses."""

import hashlib
import logging
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

import filelock
import orjson

from crawlers.tally import Progress, Tally
from storage.corpus import Corpus, write_corpus
from storage.errors import InputError, RunStoppedError
from storage.files import check_format, crawls_dir

Name = TypeVar("Name")
FORMAT_VERSION = 1
RESUME = "The same command goes on from here."
_LONGEST_WAIT = 900
_A_DATE = 10**9
"""A reset beyond this is a moment, in seconds since 1970, and not a span."""

log = logging.getLogger("threadsim")


class CrawlRecord:
    """Answers by their requests."""

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database = database
        check_format(path, database.execute("PRAGMA user_version").fetchone()[0], newest=FORMAT_VERSION)
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        database.execute("CREATE TABLE IF NOT EXISTS pages (request BLOB PRIMARY KEY, page BLOB)")
        if count := database.execute("SELECT count(*) FROM pages").fetchone()[0]:
            log.info(f"Resuming: {count:,} requests are answered already.")

    def answer(self, request: object, ask: Callable[[], object]) -> Any:
        """Return the recorded answer as JSON gives it back, and ask for it first if there is none."""
        key = orjson.dumps(request, option=orjson.OPT_SORT_KEYS)
        row = self._database.execute("SELECT page FROM pages WHERE request = ?", (key,)).fetchone()
        if row is None:
            row = (orjson.dumps(ask()),)
            self._database.execute("INSERT INTO pages VALUES (?, ?)", (key, *row))
        return orjson.loads(row[0])


def crawl_into(out: Path, fetch: Callable[[CrawlRecord, Tally], Corpus | None]) -> Corpus:
    """Write the corpus that `fetch` finds. After a stop, the same call goes on from the recorded answers.

    The record holds real names, so it is deleted when the crawl ends.
    """
    tally = Tally()
    path = crawls_dir() / f"{hashlib.sha256(bytes(out.resolve())).hexdigest()[:16]}.sqlite"
    try:
        with filelock.FileLock(path.with_suffix(".lock"), timeout=0):
            path.touch(mode=0o600)
            with closing(sqlite3.connect(path, isolation_level=None)) as database:
                corpus = fetch(CrawlRecord(database, path), tally)
            if corpus:
                write_corpus(corpus, out)
            path.unlink()
    except filelock.Timeout:
        raise InputError(f"Another crawl is writing {out}. Wait for it, or name another with --out.") from None
    except sqlite3.DatabaseError as error:
        raise RunStoppedError(f"Cannot use the crawl's record {path}: {error}. Delete it to start afresh.") from None
    if corpus is None:
        raise InputError("\n".join(["The crawl found nothing to keep.", *tally.lines()]))
    return corpus


def pause(server: str, headers: Mapping[str, str], attempt: int) -> None:
    """Wait for what the headers say, or else longer with each attempt."""
    seconds = 5.0 * 2**attempt
    with suppress(ValueError):
        said = float(
            headers.get("retry-after") or headers.get("x-ratelimit-reset") or headers.get("ratelimit-reset", "")
        )
        seconds = max(0, said - time.time() if said > _A_DATE else said)
    if seconds > _LONGEST_WAIT:
        raise RunStoppedError(f"{server} asks for a pause of {seconds / 60:,.0f} minutes. {RESUME}")
    log.info(f"{server} asks for a pause of {seconds:.3g} s.")
    time.sleep(seconds)


def with_progress(progress: Progress, task: str, names: Iterable[Name]) -> Iterator[Name]:
    """Yield the names once each, with a progress bar."""
    unique = list(dict.fromkeys(names))
    for done, name in enumerate(unique):
        progress(task, done, len(unique))
        yield name
        progress(task, done + 1, len(unique))
