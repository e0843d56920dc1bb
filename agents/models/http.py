"""Posts JSON to an OpenAI-compatible server, and tries again after faults that may pass."""

import asyncio
import os
import random
import urllib.request
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import orjson

from storage.errors import InputError, RunStoppedError, suggest

_PASSING = {408, 409, 429}


@dataclass(frozen=True)
class Response:
    """A server's answer. The status is 0 when there was none, or none that could be read."""

    status: int
    body: dict[str, Any]
    retry_after: float | None = None

    @property
    def passing(self) -> bool:
        """Whether this is a fault that a later try may not meet."""
        return self.status == 0 or self.status >= 500 or self.status in _PASSING


class Server:
    """One server's address, key and connections."""

    def __init__(self, base_url: str, api_key_env: str, *, timeout: float) -> None:
        self.base_url, self._api_key_env = base_url, api_key_env
        self._key = os.environ.get(api_key_env, "").strip()
        address = urlsplit(base_url)
        direct = address.hostname in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(address.netloc)
        self._session = aiohttp.ClientSession(
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=10),
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=None if direct else urllib.request.getproxies().get(address.scheme),
        )

    async def check(self, model: str, key: str) -> None:
        """Make sure, at no cost, that the server answers and has the model.

        Raises:
            InputError: It does not. The message names the scenario's section, `key`.
        """
        if not self._key and urlsplit(self.base_url).hostname == "api.openai.com":
            raise InputError(f"{key}: set the environment variable {self._api_key_env} to your API key.")
        response = await self._send("GET", "/models", None)
        if response.status == 0:
            raise InputError(
                f"{key}.base_url: no model server answers at {self.base_url}. Start it, or mend the address."
            )
        if response.status in (401, 403):
            state = "refuses the key in" if self._key else "needs an API key. Put it in"
            raise InputError(f"{key}: {self.base_url} {state} the environment variable {self._api_key_env}.")
        served = [str(entry.get("id")) for entry in response.body.get("data") or () if isinstance(entry, dict)]
        if served and not {model, f"{model}:latest", f"models/{model}"} & set(served):
            raise InputError(f"{key}.name: {self.base_url} has no model '{model}'. {suggest(model, served)}")

    async def post(self, path: str, body: dict[str, Any], *, retries: int) -> Response:
        """Return the first response that is no passing fault, or else the last."""
        data = orjson.dumps(body)
        for attempt in range(retries + 1):
            response = await self._send("POST", path, data)
            if not response.passing or attempt == retries:
                break
            await asyncio.sleep(response.retry_after or min(30, 0.25 * 2**attempt) * random.uniform(0.5, 1))
        return response

    def stopped(self, response: Response) -> RunStoppedError:
        """Return the error that ends a run on this response."""
        said = str(response.body.get("error", ""))
        said = (said.replace(self._key, "[key]") if self._key else said)[:300]
        cause = f"answers with HTTP {response.status} {said}".strip() if response.status else "does not answer"
        return RunStoppedError(f"The server at {self.base_url} {cause}. Mend that, then run the same command again.")

    async def close(self) -> None:
        """Close the connections."""
        await self._session.close()

    async def _send(self, method: str, path: str, data: bytes | None) -> Response:
        try:
            async with self._session.request(method, self.base_url + path, data=data) as response:
                status, content, wait = response.status, await response.read(), response.headers.get("Retry-After", "")
        except (aiohttp.ClientError, TimeoutError):
            return Response(0, {})
        try:
            body = orjson.loads(content)
        except ValueError:
            body = None
        if not isinstance(body, dict):
            return Response(0 if status == 200 else status, {})
        return Response(status, body, float(wait) if wait.isdigit() else None)
