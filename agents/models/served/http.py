"""One OpenAI-compatible server: how a request reaches it, and what its response means.

No redirect is followed, so a prompt goes nowhere but to the address that the user gave.
"""

import asyncio
import math
import os
import ssl
import time
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import orjson
from yarl import URL

from storage.errors import InputError, RunStoppedError

_SHORTEST_SECRET = 8  # Servers that want no key are given words such as "ollama", which an answer may well hold.
_PASSING = {402, 408, 409, 429}
_NO_CREDIT = ("insufficient_quota", "billing_not_active", "credit_balance_exhausted", "spend_limit_exceeded")

CONNECT_SECONDS = 10
_LARGEST_RESPONSE = 8 * 2**20
_PATHS = ("/models", "/chat/completions", "/embeddings")


class UnreachableError(InputError):
    """No server answers at an address."""


class TransportError(Exception):
    """No response arrived. `said` goes on from "The server at ...", and `mend` is set if no new try will help."""

    def __init__(self, said: str = "does not answer", mend: str | None = None) -> None:
        self.said = said
        self.mend = mend

    @classmethod
    def of(cls, error: BaseException | None) -> "TransportError":
        """Put a client's error into words, by its deepest known cause."""
        while error and not isinstance(error, TransportError | ssl.SSLError):
            error = error.__cause__ or error.__context__
        if isinstance(error, aiohttp.ClientConnectorError):
            return cls.of(error.__cause__)
        if isinstance(error, ssl.SSLCertVerificationError):
            return cls(
                f"has a certificate that cannot be trusted: {error.verify_message}",
                "If your organisation issues its own, set SSL_CERT_FILE to the file with its authority's certificate",
            )
        if isinstance(error, ssl.SSLError) and error.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return cls("does not speak https", "Begin its address with http://")
        return error if isinstance(error, TransportError) else cls()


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
    mend: str | None = None
    """What the user must do about a fault that no later try will get past."""
    key: str = field(default="", repr=False)

    def masked(self, text: str) -> str:
        """Return a text of the body without the key, which a server may echo."""
        return text.replace(self.key, "[key]") if len(self.key) >= _SHORTEST_SECRET else text

    @property
    def out_of_credit(self) -> bool:
        """Whether the account is empty. OpenAI says that with the status of a rate limit.

        A 402 that says when to come back is about the credit that requests in flight have reserved.
        """
        return (self.status == 402 and self.retry_after is None) or any(code in self.said for code in _NO_CREDIT)

    @property
    def passing(self) -> bool:
        """Whether this is a fault that a later try may not meet."""
        lasting = self.out_of_credit or self.mend
        return (self.status == 0 or self.status >= 500 or self.status in _PASSING) and not lasting

    @property
    def overloaded(self) -> bool:
        """Whether the server has more work than it can take."""
        return self.status in (402, 429, 503) or self.timed_out

    @property
    def cause(self) -> str:
        """The fault, as a sentence about the server."""
        cause = f"answers with HTTP {self.status} {self.said[:300]}" if self.status else self.said[:300]
        return f"The server at {self.base_url} {cause.rstrip('. ')}."

    def stopped(self) -> RunStoppedError:
        """Return the error that ends a run on this response."""
        if self.mend:
            mend = self.mend
        elif self.out_of_credit or self.status == 402:
            mend = "Add credit"
        elif self.timed_out:
            mend = "Lower model.concurrency or raise model.timeout"
        elif self.status == 429:
            mend = "Wait, or set model.requests_per_minute or model.tokens_per_minute"
        elif self.status == 404 and not self.base_url.endswith("/v1"):
            mend = "Check the address, which usually ends in /v1"
        else:
            mend = "Mend that"
        return RunStoppedError(f"{self.cause} {mend}, then run the same command again.")


class Server(ABC):
    """The connections to one server, its credentials, and how it has fared."""

    def __init__(self, base_url: str, key_variable: str) -> None:
        self.base_url = base_url
        self.key_variable = key_variable
        self.key = read_key(key_variable)
        """The key or token that was last sent."""
        self.busy = 0
        self.faults = 0
        self.shunned_until = 0.0
        """Until then, other servers are preferred."""
        self.closed_until = 0.0
        """Until then, it has asked not to be sent anything."""

    async def send(self, path: str, data: bytes | None, *, timeout: float) -> Response:
        """Post JSON, or without any get it. A fault is a response too."""
        started = time.perf_counter()
        try:
            async with asyncio.timeout(timeout):
                status, headers, content = await self._exchange(path, data)
        except TimeoutError:
            return Response(self.base_url, 0, {}, f"gives no answer within {timeout:g} seconds", timed_out=True)
        except TransportError as error:
            return Response(self.base_url, 0, {}, error.said, mend=error.mend)
        body = _object(content)
        if status == 200 and (data is None or body.get("choices") or body.get("data")):
            return Response(self.base_url, 200, body, seconds=time.perf_counter() - started, key=self.key)
        said = _complaint(body) or " ".join(content[:10_000].decode(errors="replace").split())
        said = "".join(filter(str.isprintable, (said.replace(self.key, "[key]") if self.key else said)[:1000]))
        if status == 200:
            return Response(self.base_url, 0, {}, f"sends what is no answer: {said}")
        return Response(self.base_url, status, body, said, _retry_after(headers))

    @abstractmethod
    async def close(self) -> None:
        """Close the connections."""

    @abstractmethod
    async def _exchange(self, path: str, data: bytes | None) -> tuple[int, Mapping[str, str], bytes]:
        """Return a response's status, headers and body. Raise `TransportError` if no whole one comes."""


class DirectServer(Server):
    """A server that is reached by plain aiohttp, which takes a tenth of the processor time of the `openai` package."""

    def __init__(self, base_url: str, api_key_env: str) -> None:
        super().__init__(base_url, api_key_env)
        root = URL(base_url)
        self._urls = {path: (root / path[1:]).with_query(root.query) for path in _PATHS}
        credentials = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        self._session = aiohttp.ClientSession(
            headers={"Content-Type": "application/json", **credentials},
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=proxy_for(base_url),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
        )

    async def close(self) -> None:
        await self._session.close()

    async def _exchange(self, path: str, data: bytes | None) -> tuple[int, Mapping[str, str], bytes]:
        method = "POST" if data else "GET"
        try:
            async with self._session.request(method, self._urls[path], data=data, allow_redirects=False) as response:
                pieces = [piece async for piece in capped(response.content.iter_any())]
        except aiohttp.ClientError as error:
            raise TransportError.of(error) from None
        return response.status, response.headers, b"".join(pieces)


def _object(content: bytes) -> dict[str, Any]:
    try:
        body = orjson.loads(content)
    except ValueError:
        return {}
    body = body[0] if isinstance(body, list) and len(body) == 1 else body  # Gemini's errors come in a list.
    return body if isinstance(body, dict) else {}


def _complaint(body: dict[str, Any]) -> str:
    """Read an error in the form of OpenAI and llama.cpp, of older vLLM (flat), or of Ollama (a string)."""
    error = body.get("error") or body
    if not isinstance(error, dict):
        return str(error)
    labels = dict.fromkeys(error[name] for name in ("type", "code", "param") if isinstance(error.get(name), str))
    relayed = error["metadata"].get("raw") if isinstance(error.get("metadata"), dict) else None  # By OpenRouter.
    message = " ".join(f"{error.get('message') or ''} {relayed or ''}".split())
    return f"{message} ({', '.join(labels)})".strip() if labels else message


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("Retry-After", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(0, seconds)
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["Retry-After"]).timestamp() - time.time())
    return None


def read_key(variable: str) -> str:
    """Return the key in an environment variable, or nothing."""
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"The environment variable {variable} holds characters that no API key has.")
    return key


def proxy_for(base_url: str) -> str | None:
    """Return the proxy that the environment names for an address."""
    address = urlsplit(base_url)
    direct = address.hostname in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(address.netloc)
    return None if direct else urllib.request.getproxies().get(address.scheme)


async def capped(pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Pass a response's bytes on, until they are more than any answer needs."""
    size = 0
    async for piece in pieces:
        if (size := size + len(piece)) > _LARGEST_RESPONSE:
            raise TransportError(f"sends a response of more than {_LARGEST_RESPONSE // 2**20} MiB")
        yield piece
