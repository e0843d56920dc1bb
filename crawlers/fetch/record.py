"""Keeps each answer of a crawl, so that a crawl that stops can go on without asking again."""

import hashlib
import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import filelock
import orjson

from storage.errors import InputError, RunStoppedError
from storage.files import check_format, crawls_dir

FORMAT_VERSION = 1
RESUME = "The same command goes on from here."

log = logging.getLogger("threadsim")


class CrawlRecord:
    """Answers by their requests."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def answer(self, request: object, ask: Callable[[], object]) -> Any:
        """Return the recorded answer as JSON gives it back, and ask for it first if there is none."""
        key = orjson.dumps(request, option=orjson.OPT_SORT_KEYS)
        row = self._database.execute("SELECT page FROM pages WHERE request = ?", (key,)).fetchone()
        if row is None:
            row = (orjson.dumps(ask()),)
            self._database.execute("INSERT INTO pages VALUES (?, ?)", (key, *row))
        return orjson.loads(row[0])


@contextmanager
def recording(out: Path) -> Iterator[CrawlRecord]:
    """Yield the record of a crawl into `out`. It holds real names, so it is deleted when the crawl ends."""
    path = crawls_dir() / f"{hashlib.sha256(bytes(out.resolve())).hexdigest()[:16]}.sqlite"
    try:
        with filelock.FileLock(path.with_suffix(".lock"), timeout=0):
            path.touch(mode=0o600)
            with closing(_opened(path)) as database:
                yield CrawlRecord(database)
            path.unlink()
    except filelock.Timeout:
        raise InputError(f"Another crawl is writing {out}. Wait for it, or name another with --out.") from None
    except sqlite3.DatabaseError as error:
        raise RunStoppedError(f"Cannot use the crawl's record {path}: {error}. Delete it to start afresh.") from None


def _opened(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, isolation_level=None)
    check_format(path, database.execute("PRAGMA user_version").fetchone()[0], newest=FORMAT_VERSION)
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    database.execute("CREATE TABLE IF NOT EXISTS pages (request BLOB PRIMARY KEY, page BLOB)")
    if count := database.execute("SELECT count(*) FROM pages").fetchone()[0]:
        log.info(f"Resuming: {count:,} requests are answered already.")
    return database
