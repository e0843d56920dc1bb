"""One OpenAI-compatible server: what it is sent, and what its responses mean."""

import asyncio
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any

import orjson

from agents.models.served.transport import DirectTransport, Transport, TransportError, chosen_client
from agents.settings.model import Client
from storage.errors import InputError, RunStoppedError

_SHORTEST_SECRET = 8  # Servers that want no key are given words such as "ollama", which an answer may well hold.
_PASSING = {402, 408, 409, 429}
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


class Server:
    """Sends single requests, by whichever client suits its address, and reads what comes back."""

    def __init__(self, base_url: str, api_key_env: str, client: Client = "auto") -> None:
        self._transport = _open(base_url, api_key_env, client)
        self.base_url = self._transport.base_url
        self.has_key = self._transport.has_key
        self.key_variable = self._transport.key_variable

    async def send(self, path: str, data: bytes | None, *, timeout: float) -> Response:
        """Post JSON, or without any get it. A fault is a response too."""
        started = time.perf_counter()
        try:
            async with asyncio.timeout(timeout):
                status, headers, content = await self._transport.exchange(path, data)
        except TimeoutError:
            return Response(self.base_url, 0, {}, f"gives no answer within {timeout:g} seconds", timed_out=True)
        except TransportError as error:
            return Response(self.base_url, 0, {}, error.said, mend=error.mend)
        body, key = _object(content), self._transport.key
        if status == 200 and (data is None or body.get("choices") or body.get("data")):
            return Response(self.base_url, 200, body, seconds=time.perf_counter() - started, key=key)
        said = _complaint(body) or " ".join(content[:10_000].decode(errors="replace").split())
        said = "".join(filter(str.isprintable, (said.replace(key, "[key]") if key else said)[:1000]))
        if status == 200:
            return Response(self.base_url, 0, {}, f"sends what is no answer: {said}")
        return Response(self.base_url, status, body, said, _retry_after(headers))

    async def close(self) -> None:
        """Close the connections."""
        await self._transport.close()


def _open(base_url: str, api_key_env: str, client: Client) -> Transport:
    if (client := chosen_client(base_url, client)) == "aiohttp":
        return DirectTransport(base_url, api_key_env)
    from agents.models.served.official import OfficialTransport

    return OfficialTransport(base_url, api_key_env, azure=client == "azure")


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
