"""Asks Reddit's API through PRAW, read-only, and records each answer so that a crawl can resume.

PRAW does the signing in, the pacing and the retries. Its lazy objects are not used: they fetch when an attribute is
read, and so would spend requests that nothing counts or records.
"""

import configparser
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import praw
import prawcore

from crawlers.fetch.pauses import pause
from crawlers.fetch.record import RESUME, CrawlRecord, recording
from crawlers.platforms.reddit.nesting import Record, things_in
from storage.errors import InputError, RunStoppedError

_KEPT = frozenset(
    {"id", "link_id", "parent_id", "subreddit", "author", "created_utc", "title", "selftext", "body", "score"}
    | {"is_self", "children", "count", "is_suspended", "link_karma", "comment_karma"}
)
_REFUSALS = {301: "missing", 302: "missing", 400: "missing", 404: "missing", 403: "private", 451: "private"}
_TRIES_AFTER_429 = 8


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

    def __init__(self, reddit: praw.Reddit, record: CrawlRecord) -> None:
        self._reddit = reddit
        self._record = record

    def get(self, path: str, **parameters: str | int) -> ApiPage:
        """Return the answer to a GET request, which is the only kind that is ever sent.

        Raises:
            InputError: Reddit refuses the credentials.
            RunStoppedError: Reddit cannot be reached, or keeps refusing.
        """
        return ApiPage(**self._record.answer([path, parameters], lambda: self._patiently(path, parameters)))

    def _patiently(self, path: str, parameters: dict[str, str | int]) -> ApiPage:
        for attempt in range(_TRIES_AFTER_429):
            try:
                return page_of(self._reddit.request(method="GET", path=path, params=parameters))
            except prawcore.ResponseException as error:
                if error.response.status_code != 429:
                    return _refusal(error)
                pause("Reddit", error.response.headers, attempt)
            except praw.exceptions.RedditAPIException:
                return ApiPage(refusal="missing")
            except prawcore.OAuthException as error:
                raise _bad_credentials(error.error) from None
            except (prawcore.PrawcoreException, ValueError, KeyError) as error:
                cause = type(getattr(error, "original_exception", error)).__name__
                raise RunStoppedError(f"Got no usable answer from Reddit ({cause}). {RESUME}") from None
        raise RunStoppedError(f"Reddit still answers 429, too many requests. Is another crawl using this app? {RESUME}")


def _refusal(error: prawcore.ResponseException) -> ApiPage:
    response, status = error.response, error.response.status_code
    if status == 401 or (status < 500 and "access_token" in response.url):
        raise _bad_credentials(f"HTTP {status}") from None
    # Reddit says "private" in JSON. A web page with the same status means that this client is blocked.
    blocked = status == 403 and response.text.lstrip().startswith("<")
    if blocked or status not in _REFUSALS:
        raise RunStoppedError(
            f"Reddit {'blocks this client with' if blocked else 'answers'} {status}. {RESUME}"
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
    """Yield the API for a crawl into `out`."""
    reddit = _client()
    with recording(out) as record:
        yield Api(reddit, record)
