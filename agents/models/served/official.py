"""OpenAI's own service and Azure, through the `openai` package, which knows their addresses and ways to sign in."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import parse_qs, urlsplit

import httpx2
import openai
import orjson

from agents.models.served.http import CONNECT_SECONDS, Server, TransportError, capped, proxy_for, read_key
from agents.settings.model import OPENAI_KEY, OPENAI_URL
from storage.errors import InputError

_AZURE_KEY, _AZURE_TOKEN, _AZURE_SIGN_IN = "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "AZURE_TOKEN_CREDENTIALS"
_AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"


class OfficialServer(Server):
    """A server that is reached by the package. That never tries again by itself, since the pool does that."""

    def __init__(self, base_url: str, api_key_env: str, *, azure: bool) -> None:
        # A key for OpenAI is not Azure's to see.
        key_variable = _AZURE_KEY if azure and api_key_env == OPENAI_KEY else api_key_env
        super().__init__(_address(base_url, azure=azure), key_variable)
        self._api_key = self.key
        self.key = self._api_key or (read_key(_AZURE_TOKEN) if azure else "")
        self._fresh_token = _azure_tokens() if azure and not self.key and os.environ.get(_AZURE_SIGN_IN) else None
        self._one_sign_in = asyncio.Lock()
        if not (self.key or self._fresh_token):
            other = f", or {_AZURE_SIGN_IN} to your way of signing in, such as AzureCliCredential" if azure else ""
            raise InputError(
                f"For {self.base_url}, set the environment variable {self.key_variable} to your API key{other}."
            )
        self._client = self._azure() if azure else self._plain(self.base_url)

    async def _exchange(self, path: str, data: bytes | None) -> tuple[int, Mapping[str, str], bytes]:
        try:
            if data:
                response = await self._client.post(path, cast_to=httpx2.Response, body=orjson.loads(data))
            else:
                response = await self._client.get(path, cast_to=httpx2.Response)
        except openai.APIStatusError as error:
            response = error.response
        except (openai.APIError, httpx2.HTTPError) as error:
            raise TransportError.of(error) from None
        return response.status_code, response.headers, response.content

    async def close(self) -> None:
        await self._client.close()

    def _plain(self, base_url: str) -> openai.AsyncOpenAI:
        return openai.AsyncOpenAI(base_url=base_url, api_key=self._api_key or self._token, **self._options())

    def _azure(self) -> openai.AsyncOpenAI:
        """An address with an API version, in it or in the environment, is of the dated API, and any other of v1."""
        address = urlsplit(self.base_url)
        version = parse_qs(address.query).get("api-version", [os.environ.get("OPENAI_API_VERSION")])[0]
        root, _, rest = f"{address.scheme}://{address.netloc}{address.path}".rpartition("/openai/")
        root = root or f"{address.scheme}://{address.netloc}{address.path}".removesuffix("/openai")
        if not version or rest.split("/")[0] == "v1":
            return self._plain(f"{root}/openai/v1")
        return openai.AsyncAzureOpenAI(
            azure_endpoint=root,
            azure_deployment=rest.split("/")[1] if rest.startswith("deployments/") else None,
            api_version=version,
            api_key=self._api_key or None,
            azure_ad_token_provider=None if self._api_key else self._token,
            **self._options(),
        )

    def _options(self) -> dict[str, Any]:
        connections = openai.DefaultAioHttpClient(
            follow_redirects=False,
            proxy=proxy_for(self.base_url),
            mounts={"all://127.0.0.1": None, "all://localhost": None},
            event_hooks={"response": [_cap]},
        )
        return {
            "max_retries": 0,
            "timeout": httpx2.Timeout(None, connect=CONNECT_SECONDS),
            "default_headers": {"Accept-Encoding": "identity"},  # The cap counts bytes as they arrive.
            "http_client": connections,
        }

    async def _token(self) -> str:
        if self._fresh_token:
            async with self._one_sign_in:
                self.key = await self._fresh_token()
        return self.key


class _CappedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __aiter__(self) -> AsyncIterator[bytes]:
        return capped(self._stream)

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _cap(response: httpx2.Response) -> None:
    response.stream = _CappedStream(response.stream)


def _address(base_url: str, *, azure: bool) -> str:
    """The package's own variables hold where the scenario names no address."""
    if base_url != OPENAI_URL:
        return base_url
    if not azure:
        return (os.environ.get("OPENAI_BASE_URL") or base_url).rstrip("/")
    if not (endpoint := os.environ.get("AZURE_OPENAI_ENDPOINT")):
        raise InputError("`client: azure` needs `base_url`, or the environment variable AZURE_OPENAI_ENDPOINT.")
    return endpoint.rstrip("/")


def _azure_tokens() -> Callable[[], Awaitable[str]]:
    """Return what gives a Microsoft Entra token, and renews it before it ends.

    The user must name the way to sign in. Left to itself, the library would try them all, and ask hosts that
    nobody configured.
    """
    try:
        from azure.core.exceptions import AzureError
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider

        provider = get_bearer_token_provider(DefaultAzureCredential(require_envvar=True), _AZURE_SCOPE)
    except ImportError:
        raise InputError(
            f"{_AZURE_SIGN_IN} needs the extra `azure`. In Threadsim's folder, run: pip install '.[azure]'."
        ) from None
    except ValueError as error:
        raise InputError(str(error)) from None
    logging.getLogger("azure.identity").setLevel(logging.ERROR)

    async def token() -> str:
        try:
            return await asyncio.to_thread(provider)
        except AzureError as error:
            said = f"needs a token, and Azure gives none: {' '.join(str(error).split())}"
            raise TransportError(said, "Sign in again") from None

    return token
