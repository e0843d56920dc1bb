"""Walks through a platform's API: a record of the answers, from which a stopped crawl goes on, pauses and retries."""

import hashlib
import logging
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TypeVar
from urllib.parse import urlsplit

import filelock
import httpx2
import orjson

from crawlers.assembly.assembly import Filters, Recipe, assemble
from crawlers.assembly.items import Writing, framed
from crawlers.tally import NothingFoundError, Progress, Tally, no_progress
from storage.corpus import Corpus, check_destination, write_corpus
from storage.errors import InputError, RunStoppedError
from storage.files import check_format, crawls_dir

Name = TypeVar("Name")
Answer = dict[str, Any]
"""A JSON object. That of a refusal has an `error`."""
Query = dict[str, str | int]
FORMAT_VERSION = 1
RESUME = "The same command goes on from here."
_AGENT = {"User-Agent": "Threadsim (a read-only crawler for research)"}
_LONGEST_WAIT = 900
_A_DATE = 10**9
"""A reset beyond this is a moment, in seconds since 1970, and not a span."""
_TRIES = 6
_PASSING = ("rate_limit_error", "couldnt_get_comments", "couldnt_get_posts", "unknown")
"""Lemmy gives these the status 400, though they tell of its load or of a fault of its database."""
LONGEST_HISTORY = 1_000
"""Items of one user, which is also the most that Reddit serves of a list."""

log = logging.getLogger("threadsim")


class UnavailableError(RunStoppedError):
    """The server wants a sign-in for an address, or keeps failing on it."""


@dataclass
class Crawl(ABC):
    """What to fetch from a platform. The server is asked only for what the record of its answers lacks."""

    communities: Sequence[str] = ()
    users: Sequence[str] = ()
    threads: Sequence[str] = ()
    sort: str = "hot"
    posts: int = 100
    """Of each community."""
    progress: Progress = no_progress
    tally: Tally = field(init=False, default_factory=Tally)
    _record: sqlite3.Connection = field(init=False)

    def __post_init__(self) -> None:
        if not (self.communities or self.users or self.threads):
            raise InputError("Name what to crawl, with --subreddit or --community, --user or --thread.")

    @abstractmethod
    def corpus(self, recipe: Recipe) -> Corpus:
        """Fetch all that is wanted."""

    def write(self, out: Path, recipe: Recipe) -> Corpus:
        """Crawl, and write the corpus. The record holds real names, so it goes at the crawl's end."""
        check_destination(out)
        path = crawls_dir() / f"{hashlib.sha256(bytes(out.resolve())).hexdigest()[:16]}.sqlite"
        try:
            with filelock.FileLock(path.with_suffix(".lock"), timeout=0):
                path.touch(mode=0o600)
                with closing(sqlite3.connect(path, isolation_level=None)) as self._record:
                    self._prepare_record(path)
                    corpus = self.corpus(recipe)
                write_corpus(corpus, out)
                path.unlink()
        except NothingFoundError:
            path.unlink()
            raise
        except filelock.Timeout:
            raise InputError(f"Another crawl is writing {out}. Wait for it, or name another with --out.") from None
        except sqlite3.DatabaseError as why:
            raise RunStoppedError(f"Cannot use the crawl's record {path}: {why}. Delete it to start afresh.") from None
        return corpus

    def _prepare_record(self, path: Path) -> None:
        check_format(path, self._record.execute("PRAGMA user_version").fetchone()[0], newest=FORMAT_VERSION)
        self._record.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        self._record.execute("CREATE TABLE IF NOT EXISTS pages (request BLOB PRIMARY KEY, page BLOB)")
        if count := self._record.execute("SELECT count(*) FROM pages").fetchone()[0]:
            log.info(f"Resuming: {count:,} requests are answered already.")

    def answer(self, address: str, parameters: Query, ask: Callable[[str, Query], object]) -> Any:
        """Return the recorded answer as JSON gives it back, and ask for it first if there is none."""
        key = orjson.dumps([address, parameters], option=orjson.OPT_SORT_KEYS)
        row = self._record.execute("SELECT page FROM pages WHERE request = ?", (key,)).fetchone()
        if row is None:
            row = (orjson.dumps(ask(address, parameters)),)
            self._record.execute("INSERT INTO pages VALUES (?, ?)", (key, *row))
        return orjson.loads(row[0])

    def each(self, task: str, names: Iterable[Name]) -> Iterator[Name]:
        """Yield the names once each, with a progress bar."""
        unique = list(dict.fromkeys(names))
        for done, name in enumerate(unique):
            self.progress(task, done, len(unique))
            yield name
            self.progress(task, done + 1, len(unique))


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


@dataclass
class Walk(Crawl):
    """A crawl of a JSON API that needs no sign-in. It sends GET requests alone, and follows no redirect."""

    platform: ClassVar[str]
    server: str = ""
    rate: float = 2
    """The most requests a second."""
    found: dict[str, Writing] = field(default_factory=dict)
    _next: float = 0

    @abstractmethod
    def fetch(self) -> list[str]:
        """Keep all that is wanted, and return the users whose histories were had."""

    def corpus(self, recipe: Recipe) -> Corpus:
        parts = urlsplit(self.server if "://" in self.server else f"https://{self.server}")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise InputError("--server must be a server's name or its http(s) address, with no user name or password.")
        self.server = f"{parts.scheme}://{parts.netloc}"
        with httpx2.Client(headers=_AGENT, timeout=90, follow_redirects=False) as self._client:
            users = tuple(name.lower() for name in self.fetch())
        self.tally.sources = [f"{self.platform}'s API at {parts.hostname}"]
        filters = Filters(authors=() if self.communities or self.threads else users)
        return assemble([framed(self.found.values(), self.tally)], recipe, filters, self.tally)

    def get(self, subject: str | None, path: str, **parameters: str | int) -> Answer:
        """Return an answer, which is empty for a refusal. That counts against the subject, the first parameter."""
        answer: Answer = self.answer(self.server + path, parameters, self._get_with_retries)
        if "error" not in answer:
            return answer
        if subject:
            self.refused(subject, next(iter(parameters.values())), f"The server says: {answer['error']!s:.100}.")
        return {}

    def keep(self, writings: Iterable[Writing]) -> None:
        """Keep posts and comments, each in its fullest form."""
        for writing in writings:
            if writing.author_id or writing.id not in self.found:
                self.found[writing.id] = writing

    def refused(self, subject: str, name: str | int, why: str) -> None:
        """Count what cannot be had, and name it if the user did."""
        self.tally.left_out[f"{subject}_refused"] += 1
        if subject in ("community", "user"):
            self.tally.warn(f"The {subject} {name} cannot be read. {why}")

    def _get_with_retries(self, url: str, parameters: Query) -> Answer:
        for attempt in range(_TRIES):
            time.sleep(max(0, self._next - time.monotonic()))
            self._next = time.monotonic() + 1 / self.rate
            status, headers, answer = self._fetch(url, parameters)
            error = answer.get("error")
            if status == 429 or status >= 500 or (status == 400 and error in _PASSING):
                pause(self.server, headers, attempt)
            elif answer and (status == 200 or (status in (400, 404) and error)):
                return answer
            elif status in (401, 403):
                raise UnavailableError(f"{self.server} does not let this client read without signing in ({status}).")
            else:
                raise InputError(f"{url} answers {status}, and not as the platform's API would. Check --server.")
        said = f"{url} still answers {status} ({error or 'no cause given'!s:.100})."
        if status >= 500:
            raise UnavailableError(f"{said} Try later.")
        raise RunStoppedError(f"{said} Try later, or with a lower --rate. {RESUME}")

    def _fetch(self, url: str, parameters: Query) -> tuple[int, Mapping[str, str], Answer]:
        try:
            response, answer = self._client.get(url, params=parameters), None
        except httpx2.HTTPError as error:
            raise RunStoppedError(f"Got no answer from {self.server} ({type(error).__name__}). {RESUME}") from None
        with suppress(ValueError):
            answer = response.json()
        return response.status_code, response.headers, answer if isinstance(answer, dict) else {}
