"""Sends a request to one of a model's servers, within the limits, and again after faults that may pass."""

import asyncio
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agents.models.limits import Limits
from agents.models.served.http import Response, Server
from agents.settings.model import Client

_LONGEST_BACKOFF = 30
_LONGEST_RETRY_AFTER = 300
_MOST_RATE_LIMITED = 50
_NOTICEABLE_WAIT = 5


@dataclass
class _Member:
    server: Server
    busy: int = 0
    faults: int = 0
    shunned_until: float = 0
    """Until then, other servers are preferred."""
    closed_until: float = 0
    """Until then, it has asked not to be sent anything."""


class Pool:
    """Servers that are all alike. Models at the same addresses share a pool, and so its limits."""

    def __init__(self, base_urls: Sequence[str], api_key_env: str, limits: Limits, client: Client = "auto") -> None:
        self.limits = limits
        self.servers = [Server(url, api_key_env, client) for url in base_urls]
        self._members = [_Member(server) for server in self.servers]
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

        Args:
            path: What follows the server's address.
            data: The JSON to post.
            timeout: Seconds to wait for each try.
            retries: How many faults to get past. A rate limit is none while other requests are answered.
            affinity: Requests with the same number prefer the same server, whose prefix cache knows them.
            final: Tells a fault that looks as if it might pass, but will not.
        """
        faults = rate_limited = 0
        answered = self._answered
        while True:
            response = await self._send(path, data, timeout, affinity)
            if not response.passing or final(response):
                return response
            if response.status == 429 and self._answered > answered and rate_limited < _MOST_RATE_LIMITED:
                answered, rate_limited = self._answered, rate_limited + 1
            elif (faults := faults + 1) > retries + len(self._members) - 1:
                return response
            if response.retry_after is None and self._choose(affinity).shunned_until > time.monotonic():
                await asyncio.sleep(_backoff(faults, slow=response.status == 429))

    def waits(self) -> list[str]:
        """Hand over what the user should hear of long waits, which would else look like a hang."""
        told, self._waits = self._waits, []
        return told

    async def close(self) -> None:
        """Close the connections."""
        for member in self._members:
            await member.server.close()

    async def _send(self, path: str, data: bytes, timeout: float, affinity: int) -> Response:
        while (wait := self._choose(affinity).closed_until - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        await self.limits.requests.take(1)
        async with self.limits.allowance:
            member, sent_at = self._choose(affinity), time.monotonic()
            member.busy += 1
            try:
                response = await member.server.send(path, data, timeout=timeout)
            finally:
                member.busy -= 1
        self._learn(member, response, sent_at)
        return response

    def _choose(self, affinity: int) -> _Member:
        """Return the favourite server, unless it is failing or has clearly more to do than another."""
        if len(self._members) == 1:
            return self._members[0]
        now = time.monotonic()
        well = [member for member in self._members if max(member.shunned_until, member.closed_until) <= now]
        if not well:
            return min(self._members, key=lambda member: (max(member.closed_until, now), member.shunned_until))
        favourite, idlest = self._members[affinity % len(self._members)], min(well, key=lambda member: member.busy)
        return favourite if favourite in well and favourite.busy <= idlest.busy * 1.25 else idlest

    def _learn(self, member: _Member, response: Response, sent_at: float) -> None:
        if response.status == 200:
            self._answered = self._answered + 1
            member.faults = 0
            member.shunned_until = 0
            self.limits.slots.grow()
        elif response.passing:
            member.faults += 1
            member.shunned_until = time.monotonic() + _backoff(member.faults, slow=False)
            if response.overloaded:
                self.limits.slots.shrink(sent_at)
            if response.retry_after is not None:
                if response.retry_after > _LONGEST_RETRY_AFTER and len(self._members) == 1:
                    raise response.stopped()
                self._close_for(member, min(response.retry_after, _LONGEST_RETRY_AFTER))

    def _close_for(self, member: _Member, seconds: float) -> None:
        if seconds >= _NOTICEABLE_WAIT and member.closed_until < time.monotonic():
            url = member.server.base_url
            self._waits.append(f"The server at {url} asks for a wait of {seconds:.0f} seconds. The run then goes on.")
        member.closed_until = time.monotonic() + seconds


def _backoff(faults: int, *, slow: bool) -> float:
    """Return seconds that double with each fault. The slow ones outlast a limit that is counted by the minute."""
    first = 1 if slow else 0.125
    return min(_LONGEST_BACKOFF, first * 2.0 ** min(faults, 10)) * random.uniform(0.5, 1)
