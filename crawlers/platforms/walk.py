"""A crawl of a JSON API that needs no sign-in. It sends GET requests alone, and follows no redirect."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx2

from crawlers.assembly.items import Writing
from crawlers.crawling import RESUME, CrawlRecord, pause
from crawlers.tally import Progress, Tally
from storage.errors import InputError, RunStoppedError

Answer = dict[str, Any]
"""A JSON object. That of a refusal has an `error`."""
_TRIES = 6
_PASSING = ("rate_limit_error", "couldnt_get_comments", "couldnt_get_posts", "unknown")
"""Lemmy gives these the status 400, though they tell of its load or of a fault of its database."""
LONGEST_HISTORY = 1_000
"""Items of one user."""
Reading = Callable[[Any, Tally], Iterator[Writing]]
"""Finds a platform's posts and comments in a JSON value."""


class UnavailableError(RunStoppedError):
    """The server wants a sign-in for an address, or keeps failing on it."""


@dataclass(frozen=True)
class Wanted:
    """What to fetch, as the user wrote it."""

    communities: Sequence[str] = ()
    users: Sequence[str] = ()
    threads: Sequence[str] = ()
    sort: str = "hot"
    posts: int = 100
    """Of each community."""


@dataclass
class Walk:
    """One crawl, and what it has found so far. The server is asked only for what the record lacks."""

    client: httpx2.Client
    server: str
    rate: float
    """The most requests a second."""
    record: CrawlRecord
    read: Reading
    tally: Tally
    progress: Progress
    found: dict[str, Writing] = field(default_factory=dict)
    _next: float = 0

    def get(self, subject: str, path: str, **parameters: str | int) -> Answer:
        """Return an answer, which is empty for a refusal. The first parameter names the subject."""
        answer = self._recorded(path, parameters)
        if "error" not in answer:
            return answer
        self.refused(subject, next(iter(parameters.values())), f"The server says: {answer['error']!s:.100}.")
        return {}

    def serves(self, path: str) -> bool:
        """Tell whether the server's API has an address."""
        try:
            return "error" not in self._recorded(path, {})
        except InputError:
            return False

    def keep(self, value: Answer) -> None:
        """Keep the posts and comments in an answer, or in a part of one."""
        for writing in self.read(value, self.tally):
            if writing.author_id or writing.id not in self.found:
                self.found[writing.id] = writing

    def refused(self, subject: str, name: str | int, why: str) -> None:
        """Count what cannot be had, and name it if the user did."""
        self.tally.left_out[f"{subject}_refused"] += 1
        if subject in ("community", "user"):
            self.tally.warn(f"The {subject} {name} cannot be read. {why}")

    def _recorded(self, path: str, parameters: Mapping[str, str | int]) -> Answer:
        url = self.server + path
        return dict(self.record.answer([url, parameters], lambda: self._get_with_retries(url, parameters)))

    def _get_with_retries(self, url: str, parameters: Mapping[str, str | int]) -> Answer:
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

    def _fetch(self, url: str, parameters: Mapping[str, str | int]) -> tuple[int, Mapping[str, str], Answer]:
        try:
            response, answer = self.client.get(url, params=parameters), None
        except httpx2.HTTPError as error:
            raise RunStoppedError(f"Got no answer from {self.server} ({type(error).__name__}). {RESUME}") from None
        with suppress(ValueError):
            answer = response.json()
        return response.status_code, response.headers, answer if isinstance(answer, dict) else {}
