"""Asks Reddit's API through PRAW, read-only, and records each answer so that a crawl can resume.

PRAW does the signing in, the pacing and the retries. Its lazy objects are not used: they fetch when an attribute is
read, and so would spend requests that nothing counts or records.
"""

import configparser
import hashlib
import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock
import orjson
import praw
import prawcore

from crawlers.platforms.reddit.json_records import Record, things_in
from storage.errors import InputError, RunStoppedError
from storage.files import check_format, crawls_dir

FORMAT_VERSION = 1

_KEPT = frozenset(
    {"id", "link_id", "parent_id", "subreddit", "author", "created_utc", "title", "selftext", "body", "score"}
    | {"is_self", "children", "count", "is_suspended", "link_karma", "comment_karma"}
)
_REFUSALS = {301: "missing", 302: "missing", 400: "missing", 404: "missing", 403: "private", 451: "private"}
_TRIES_AFTER_429 = 8
_LONGEST_WAIT = 900
_RESUME = "The same command goes on from here."

log = logging.getLogger("threadsim")


@dataclass(frozen=True)
class ApiPage:
    """One answer."""

    things: list[tuple[str | None, Record]] = field(default_factory=list)
    """Each with its kind: `t1` a comment, `t2` an account, `t3` a post, `more` a stub."""
    after: str | None = None
    """Where a listing goes on."""
    refusal: str | None = None
    """`private` or `missing`."""


def page_of(body: Any) -> ApiPage:
    """Reduce a response's body to the fields that a corpus needs."""
    things = [(kind, {key: record[key] for key in _KEPT & record.keys()}) for kind, record in things_in(body)]
    listing = body.get("data") if isinstance(body, dict) else None
    return ApiPage(things, listing.get("after") if isinstance(listing, dict) else None)


class Api:
    """Answers from the record if it can, and else from Reddit."""

    def __init__(self, reddit: praw.Reddit, record: sqlite3.Connection) -> None:
        self._reddit = reddit
        self._record = record

    def get(self, path: str, **parameters: str | int) -> ApiPage:
        """Return the answer to a GET request, which is the only kind that is ever sent.

        Raises:
            InputError: Reddit refuses the credentials.
            RunStoppedError: Reddit cannot be reached, or keeps refusing.
        """
        key = orjson.dumps([path, parameters], option=orjson.OPT_SORT_KEYS)
        if row := self._record.execute("SELECT page FROM pages WHERE request = ?", (key,)).fetchone():
            return ApiPage(**orjson.loads(row[0]))
        page = self._patiently(path, parameters)
        self._record.execute("INSERT INTO pages VALUES (?, ?)", (key, orjson.dumps(page)))
        return page

    def _patiently(self, path: str, parameters: dict[str, str | int]) -> ApiPage:
        for attempt in range(_TRIES_AFTER_429):
            try:
                return page_of(self._reddit.request(method="GET", path=path, params=parameters))
            except prawcore.ResponseException as error:
                if error.response.status_code != 429:
                    return _refusal(error)
                _wait(error.response.headers, attempt)
            except praw.exceptions.RedditAPIException:
                return ApiPage(refusal="missing")
            except prawcore.OAuthException as error:
                raise _bad_credentials(error.error) from None
            except (prawcore.PrawcoreException, ValueError, KeyError) as error:
                cause = type(getattr(error, "original_exception", error)).__name__
                raise RunStoppedError(f"Got no usable answer from Reddit ({cause}). {_RESUME}") from None
        raise RunStoppedError(
            f"Reddit still answers 429, too many requests. Is another crawl using this app? {_RESUME}"
        )


def _wait(headers: Any, attempt: int) -> None:
    seconds = 5.0 * 2**attempt
    with suppress(ValueError, TypeError):
        seconds = max(0, float(headers.get("retry-after") or headers.get("x-ratelimit-reset")))
    if seconds > _LONGEST_WAIT:
        raise RunStoppedError(f"Reddit asks for a pause of {seconds / 60:,.0f} minutes. {_RESUME}")
    log.info(f"Reddit asks for a pause of {seconds:g} s.")
    time.sleep(seconds)


def _refusal(error: prawcore.ResponseException) -> ApiPage:
    response, status = error.response, error.response.status_code
    if status == 401 or (status < 500 and "access_token" in response.url):
        raise _bad_credentials(f"HTTP {status}") from None
    # Reddit says "private" in JSON. A web page with the same status means that this client is blocked.
    blocked = status == 403 and response.text.lstrip().startswith("<")
    if blocked or status not in _REFUSALS:
        raise RunStoppedError(
            f"Reddit {'blocks this client with' if blocked else 'answers'} {status}. {_RESUME}"
        ) from None
    return ApiPage(refusal=_REFUSALS[status])


def _bad_credentials(cause: str) -> InputError:
    return InputError(
        f"Reddit refuses the credentials ({cause}). Check praw_client_id and praw_client_secret, or praw.ini, "
        "and that Reddit has approved the app."
    )


def _client() -> praw.Reddit:
    try:
        reddit = praw.Reddit(check_for_updates=False, check_for_async=False)
    except praw.exceptions.MissingRequiredAttributeException:
        raise InputError(
            "Reddit's API needs an app that Reddit has approved. Set praw_client_id, praw_client_secret and "
            "praw_user_agent in the environment, or client_id, client_secret and user_agent in praw.ini under "
            "[DEFAULT] or the section that praw_site names. Without an app, use `threadsim import`."
        ) from None
    except (configparser.Error, ValueError) as error:  # Their messages can quote a secret.
        raise InputError(
            f"praw.ini cannot be read, or lacks the section in praw_site ({type(error).__name__})."
        ) from None
    reddit.read_only = True
    return reddit


@contextmanager
def connected(out: Path) -> Iterator[Api]:
    """Yield the API for a crawl into `out`. The record holds real names, so it is deleted when the crawl ends."""
    reddit = _client()
    path = crawls_dir() / f"{hashlib.sha256(bytes(out.resolve())).hexdigest()[:16]}.sqlite"
    try:
        with filelock.FileLock(path.with_suffix(".lock"), timeout=0):
            path.touch(mode=0o600)
            with closing(_open_record(path)) as record:
                yield Api(reddit, record)
            path.unlink()
    except filelock.Timeout:
        raise InputError(f"Another crawl is writing {out}. Wait for it, or name another with --out.") from None
    except sqlite3.DatabaseError as error:
        raise RunStoppedError(f"Cannot use the crawl's record {path}: {error}. Delete it to start afresh.") from None


def _open_record(path: Path) -> sqlite3.Connection:
    record = sqlite3.connect(path, isolation_level=None)
    check_format(path, record.execute("PRAGMA user_version").fetchone()[0], newest=FORMAT_VERSION)
    record.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    record.execute("CREATE TABLE IF NOT EXISTS pages (request BLOB PRIMARY KEY, page BLOB)")
    if count := record.execute("SELECT count(*) FROM pages").fetchone()[0]:
        log.info(f"Resuming: {count:,} requests are answered already.")
    return record
