"""A crawl of a JSON API that needs no sign-in. It sends GET requests alone, and follows no redirect."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import orjson

from crawlers.assembly.items import Writing
from crawlers.crawling import RESUME, CrawlRecord, pause
from crawlers.tally import Progress, Tally
from storage.errors import InputError, RunStoppedError

Answer = dict[str, Any]
"""A JSON object. That of a refusal has an `error`."""
_TRIES = 6
_AGENT = "Threadsim (a read-only crawler for research)"
LONGEST_HISTORY = 1_000
"""Items of one user."""
Reading = Callable[[Any, Tally], Iterator[Writing]]
"""Finds a platform's posts and comments in a JSON value."""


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

    server: str
    rate: float
    """The most requests a second."""
    record: CrawlRecord
    read: Reading
    tally: Tally
    progress: Progress
    found: dict[str, Writing] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._next = 0.0
        self._runner = asyncio.Runner()
        self._session = self._runner.run(_session())

    def close(self) -> None:
        """End the connections."""
        with self._runner:
            self._runner.run(self._session.close())

    def get(self, subject: str, path: str, **parameters: str | int) -> Answer:
        """Keep an answer's posts and comments. A refusal is counted against the subject, and gives an empty answer."""
        url = self.server + path
        answer: Answer = self.record.answer([url, parameters], lambda: self._get_with_retries(url, parameters))
        if "error" in answer:
            self.tally.left_out[f"{subject}_refused"] += 1
            if subject in ("community", "user"):
                self.tally.warn(f"The server refuses a {subject}, with: {answer['error']!s:.100}.")
            return {}
        for writing in self.read(answer, self.tally):
            if writing.author_id or writing.id not in self.found:
                self.found[writing.id] = writing
        return answer

    def _get_with_retries(self, url: str, parameters: Mapping[str, str | int]) -> Answer:
        for attempt in range(_TRIES):
            time.sleep(max(0, self._next - time.monotonic()))
            self._next = time.monotonic() + 1 / self.rate
            status, headers, answer = self._runner.run(self._fetch(url, parameters))
            # Lemmy has also said so with the status 400.
            if status == 429 or status >= 500 or (answer or {}).get("error") == "rate_limit_error":
                pause(self.server, headers, attempt)
            elif answer is not None and (status == 200 or (status in (400, 404) and "error" in answer)):
                return answer
            elif status in (401, 403):
                raise RunStoppedError(f"{self.server} does not let this client read without signing in ({status}).")
            else:
                raise InputError(f"{url} answers {status}, and not as the platform's API would. Check --server.")
        raise RunStoppedError(f"{self.server} still answers {status}. Try later, or with a lower --rate. {RESUME}")

    async def _fetch(
        self, url: str, parameters: Mapping[str, str | int]
    ) -> tuple[int, Mapping[str, str], Answer | None]:
        try:
            async with self._session.get(url, params=parameters, allow_redirects=False) as response:
                body, answer = await response.read(), None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise RunStoppedError(f"Got no answer from {self.server} ({type(error).__name__}). {RESUME}") from None
        with suppress(orjson.JSONDecodeError):
            answer = orjson.loads(body)
        return response.status, response.headers, answer if isinstance(answer, dict) else None


async def _session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(headers={"User-Agent": _AGENT}, timeout=aiohttp.ClientTimeout(90), trust_env=True)
