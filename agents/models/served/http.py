"""One OpenAI-compatible server: its address, its key and its connections."""

import math
import os
import time
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import orjson
from yarl import URL

from storage.errors import InputError, RunStoppedError

_PASSING = {408, 409, 429}
_NO_CREDIT = ("insufficient_quota", "billing_not_active", "credit_balance_exhausted", "spend_limit_exceeded")


class UnreachableError(InputError):
    """No server answers at an address."""


@dataclass(frozen=True)
class Response:
    """What came of one request. The status is 0 when there was no answer, or none that could be read."""

    base_url: str
    status: int
    body: dict[str, Any]
    said: str = ""
    """The error in words, with its type and code. It never holds the key."""
    retry_after: float | None = None
    seconds: float = 0.0
    timed_out: bool = False

    @property
    def out_of_credit(self) -> bool:
        """Whether the account is empty. OpenAI says that with the status of a rate limit."""
        return self.status == 402 or any(code in self.said for code in _NO_CREDIT)

    @property
    def passing(self) -> bool:
        """Whether this is a fault that a later try may not meet."""
        return (self.status == 0 or self.status >= 500 or self.status in _PASSING) and not self.out_of_credit

    @property
    def overloaded(self) -> bool:
        """Whether the server has more work than it can take."""
        return self.status in (429, 503) or self.timed_out

    def stopped(self) -> RunStoppedError:
        """Return the error that ends a run on this response."""
        cause = f"answers with HTTP {self.status} {self.said[:300]}".strip() if self.status else self.said[:300]
        if self.out_of_credit:
            mend = "Add credit"
        elif self.timed_out:
            mend = "Lower model.concurrency or raise model.timeout"
        elif self.status == 429:
            mend = "Wait, or set model.requests_per_minute or model.tokens_per_minute"
        elif self.status == 404 and not self.base_url.endswith("/v1"):
            mend = "Check the address, which usually ends in /v1"
        else:
            mend = "Mend that"
        return RunStoppedError(
            f"The server at {self.base_url} {cause.rstrip('.')}. {mend}, then run the same command again."
        )


class Server:
    """Sends single requests. It follows no redirect, so a prompt goes nowhere but to this address."""

    def __init__(self, base_url: str, api_key_env: str) -> None:
        self.base_url = base_url
        self._api_key_env = api_key_env
        self._key = os.environ.get(api_key_env, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"The environment variable {api_key_env} holds characters that no API key has.")
        address = urlsplit(base_url)
        direct = address.hostname in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(address.netloc)
        self._urls = {path: URL(base_url + path) for path in ("/models", "/chat/completions", "/embeddings")}
        self._session = aiohttp.ClientSession(
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=None if direct else urllib.request.getproxies().get(address.scheme),
        )

    async def models(self, section: str) -> dict[str, dict[str, Any]]:
        """Return what the server says of its models, by name. That costs nothing. Some servers list none.

        Raises:
            InputError: It does not answer, or refuses the key. The message names the scenario's section.
        """
        if not self._key and urlsplit(self.base_url).hostname == "api.openai.com":
            raise InputError(f"{section}: set the environment variable {self._api_key_env} to your API key.")
        response = await self.send("/models", None, timeout=30)
        if response.status == 0:
            raise UnreachableError(
                f"{section}.base_url: no model server answers at {self.base_url}. Start it, or mend the address."
            )
        if response.status in (401, 403):
            state = "refuses the key in" if self._key else "needs an API key. Put it in"
            raise InputError(f"{section}: {self.base_url} {state} the environment variable {self._api_key_env}.")
        listed = response.body.get("data")
        return {str(e.get("id")): e for e in listed if isinstance(e, dict)} if isinstance(listed, list) else {}

    async def send(self, path: str, data: bytes | None, *, timeout: float) -> Response:
        """Post JSON, or without any get it. A fault is a response too."""
        started, limits = time.perf_counter(), aiohttp.ClientTimeout(total=timeout, sock_connect=10)
        try:
            async with self._session.request(
                "POST" if data else "GET", self._urls[path], data=data, timeout=limits, allow_redirects=False
            ) as response:
                content = await response.read()
        except aiohttp.ClientError:
            return Response(self.base_url, 0, {}, "does not answer")
        except TimeoutError:
            return Response(self.base_url, 0, {}, f"gives no answer within {timeout:g} seconds", timed_out=True)
        body = _object(content)
        if response.status == 200 and (data is None or body.get("choices") or body.get("data")):
            return Response(self.base_url, 200, body, seconds=time.perf_counter() - started)
        said = _complaint(body) or " ".join(content[:1000].decode(errors="replace").split())
        said = "".join(filter(str.isprintable, said.replace(self._key, "[key]") if self._key else said))
        if response.status == 200:
            return Response(self.base_url, 0, {}, f"sends what is no answer: {said}")
        return Response(self.base_url, response.status, body, said, _retry_after(response.headers))

    async def close(self) -> None:
        """Close the connections."""
        await self._session.close()


def _object(content: bytes) -> dict[str, Any]:
    try:
        body = orjson.loads(content)
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}


def _complaint(body: dict[str, Any]) -> str:
    """Read an error in the form of OpenAI and llama.cpp, of older vLLM (flat), or of Ollama (a string)."""
    error = body.get("error") or body
    if not isinstance(error, dict):
        return str(error)
    labels = dict.fromkeys(error[name] for name in ("type", "code", "param") if isinstance(error.get(name), str))
    message = " ".join(str(error.get("message") or "").split())
    return f"{message} ({', '.join(labels)})".strip() if labels else message


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("Retry-After", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(0, seconds)
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["Retry-After"]).timestamp() - time.time())
    return None
