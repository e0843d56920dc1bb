"""Sends a request to one of a model's servers, within the limits, and again after faults that may pass."""

import asyncio
import random
import time
from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

from agents.models.limits import Limits
from agents.models.served.http import DirectServer, Response, Server
from agents.settings.model import Client

_LONGEST_BACKOFF = 30
_LONGEST_RETRY_AFTER = 300
_MOST_RATE_LIMITED = 50
_NOTICEABLE_WAIT = 5
_AZURE = (".openai.azure.com", ".openai.azure.us", ".cognitiveservices.azure.com", ".services.ai.azure.com")


class Pool:
    """Servers that are all alike. Models at the same addresses share a pool, and so its limits."""

    def __init__(self, base_urls: Sequence[str], api_key_env: str, limits: Limits, client: Client = "auto") -> None:
        self.limits = limits
        self.servers = [_connect(url, api_key_env, client) for url in base_urls]
        self._waits: list[str] = []
        self._answered = 0

    async def post(
        self,
        path: str,
        data: bytes,
        *,
        timeout: float,
        retries: int,
        affinity: int = 0,
        final: Callable[[Response], object] = lambda _: False,
    ) -> Response:
        """Return the first response that is no passing fault, or else the last. The caller holds a slot.

        A rate limit uses up none of the `retries` while other requests are answered. Requests with the same `affinity`
        prefer the same server, whose prefix cache knows them. `final` tells a fault that only seems to pass.
        """
        faults = rate_limited = 0
        answered = self._answered
        while True:
            response = await self._send(path, data, timeout, affinity)
            if not response.passing or final(response):
                return response
            if response.status == 429 and self._answered > answered and rate_limited < _MOST_RATE_LIMITED:
                answered = self._answered
                rate_limited += 1
            else:
                faults += 1
            if faults >= retries + len(self.servers):
                return response
            if response.retry_after is None and self._choose(affinity).shunned_until > time.monotonic():
                await asyncio.sleep(_backoff(faults, slow=response.status == 429))

    def waits(self) -> list[str]:
        """Hand over what the user should hear of long waits, which would else look like a hang."""
        told, self._waits = self._waits, []
        return told

    async def close(self) -> None:
        for server in self.servers:
            await server.close()

    async def _send(self, path: str, data: bytes, timeout: float, affinity: int) -> Response:
        while (wait := self._choose(affinity).closed_until - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        await self.limits.requests.take(1)
        async with self.limits.allowance:
            server, sent_at = self._choose(affinity), time.monotonic()
            server.busy += 1
            try:
                response = await server.send(path, data, timeout=timeout)
            finally:
                server.busy -= 1
        self._learn(server, response, sent_at)
        return response

    def _choose(self, affinity: int) -> Server:
        """Return the favourite server, unless it is failing or has clearly more to do than another."""
        if len(self.servers) == 1:
            return self.servers[0]
        now = time.monotonic()
        well = [server for server in self.servers if max(server.shunned_until, server.closed_until) <= now]
        if not well:
            return min(self.servers, key=lambda server: (max(server.closed_until, now), server.shunned_until))
        favourite, idlest = self.servers[affinity % len(self.servers)], min(well, key=lambda server: server.busy)
        return favourite if favourite in well and favourite.busy <= idlest.busy * 1.25 else idlest

    def _learn(self, server: Server, response: Response, sent_at: float) -> None:
        if response.status == 200:
            self._answered += 1
            server.faults = 0
            server.shunned_until = 0
            self.limits.slots.grow()
        elif response.passing:
            server.faults += 1
            server.shunned_until = time.monotonic() + _backoff(server.faults, slow=False)
            if response.overloaded:
                self.limits.slots.shrink(sent_at)
            if response.retry_after is not None:
                if response.retry_after > _LONGEST_RETRY_AFTER and len(self.servers) == 1:
                    raise response.stopped()
                self._close_for(server, min(response.retry_after, _LONGEST_RETRY_AFTER))

    def _close_for(self, server: Server, seconds: float) -> None:
        if seconds >= _NOTICEABLE_WAIT and server.closed_until < time.monotonic():
            url = server.base_url
            self._waits.append(f"The server at {url} asks for a wait of {seconds:.0f} seconds. The run then goes on.")
        server.closed_until = time.monotonic() + seconds


def _backoff(faults: int, *, slow: bool) -> float:
    """Return seconds that double with each fault. The slow ones outlast a limit that is counted by the minute."""
    first = 1 if slow else 0.125
    return min(_LONGEST_BACKOFF, first * 2.0 ** min(faults, 10)) * random.uniform(0.5, 1)


def chosen_client(base_url: str, client: Client) -> Client:
    """Return the client for an address: the `openai` package for OpenAI's own service and for Azure."""
    host = urlsplit(base_url).hostname or ""
    if client != "auto":
        return client
    return "azure" if host.endswith(_AZURE) else "openai" if f".{host}".endswith(".api.openai.com") else "aiohttp"


def _connect(base_url: str, api_key_env: str, client: Client) -> Server:
    client = chosen_client(base_url, client)
    if client == "aiohttp":
        return DirectServer(base_url, api_key_env)
    from agents.models.served.official import OfficialServer

    return OfficialServer(base_url, api_key_env, azure=client == "azure")
