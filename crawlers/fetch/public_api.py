"""Asks a JSON API that needs no sign-in, at a polite pace. It sends GET requests alone, and follows no redirect."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import aiohttp
import orjson

from crawlers.fetch.pauses import pause
from crawlers.fetch.record import RESUME, CrawlRecord
from storage.errors import InputError, RunStoppedError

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
