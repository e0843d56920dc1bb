"""Asks a JSON API that needs no sign-in, at a polite pace. It sends GET requests alone, and follows no redirect.

Keeps each answer of a crawl, so that a crawl that stops can go on without asking again.

Waits as long as a server asks for.
"""

import asyncio
import hashlib
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import aiohttp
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


_LONGEST_WAIT = 900
_A_DATE = 10**9
"""A reset beyond this is a moment, in seconds since 1970, and not a span."""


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


Answer = dict[str, Any]
"""A JSON object. That of a refusal has an `error`."""

_TRIES = 6
_AGENT = "Threadsim (a read-only crawler for research)"


class PublicApi:
    """Answers from the record if it can, and else from the server."""

    def __init__(self, server: str, rate: float, record: CrawlRecord, runner: asyncio.Runner) -> None:
        self._server = server
        self._gap = 1 / rate
        self._record = record
        self._runner = runner
        self._next = 0.0
        self._session = runner.run(_session())

    def get(self, path: str, **parameters: str | int) -> Answer:
        """Return the answer to a request.

        Raises:
            InputError: The server is not of the kind that was named.
            RunStoppedError: It cannot be reached, or keeps refusing.
        """
        url = self._server + path
        answer: Answer = self._record.answer([url, parameters], lambda: self._patiently(url, parameters))
        return answer

    def close(self) -> None:
        """End the connections."""
        self._runner.run(self._session.close())

    def _patiently(self, url: str, parameters: Mapping[str, str | int]) -> Answer:
        for attempt in range(_TRIES):
            time.sleep(max(0, self._next - time.monotonic()))
            self._next = time.monotonic() + self._gap
            status, headers, answer = self._runner.run(self._fetch(url, parameters))
            # Lemmy has also said so with the status 400.
            if status == 429 or status >= 500 or (answer or {}).get("error") == "rate_limit_error":
                pause(self._server, headers, attempt)
            elif answer is not None and (status == 200 or (status in (400, 404) and "error" in answer)):
                return answer
            elif status in (401, 403):
                raise RunStoppedError(f"{self._server} does not let this client read without signing in ({status}).")
            else:
                raise InputError(f"{url} answers {status}, and not as the platform's API would. Check --server.")
        raise RunStoppedError(f"{self._server} still answers {status}. Try later, or with a lower --rate. {RESUME}")

    async def _fetch(
        self, url: str, parameters: Mapping[str, str | int]
    ) -> tuple[int, Mapping[str, str], Answer | None]:
        try:
            async with self._session.get(url, params=parameters, allow_redirects=False) as response:
                body, answer = await response.read(), None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise RunStoppedError(f"Got no answer from {self._server} ({type(error).__name__}). {RESUME}") from None
        with suppress(orjson.JSONDecodeError):
            answer = orjson.loads(body)
        return response.status, response.headers, answer if isinstance(answer, dict) else None


async def _session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(headers={"User-Agent": _AGENT}, timeout=aiohttp.ClientTimeout(90), trust_env=True)


@contextmanager
def public_api(server: str, rate: float, record: CrawlRecord) -> Iterator[PublicApi]:
    """Yield the API of a server, which is asked at most `rate` times a second."""
    with asyncio.Runner() as runner:
        api = PublicApi(server, rate, record, runner)
        try:
            yield api
        finally:
            api.close()
