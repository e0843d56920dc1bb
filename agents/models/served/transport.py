"""Carries bytes to a server and back. No transport follows a redirect, so a prompt goes nowhere but to its address."""

import os
import ssl
import urllib.request
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit

import aiohttp
from yarl import URL

from agents.settings.model import Client
from storage.errors import InputError

CONNECT_SECONDS = 10
LARGEST_RESPONSE = 8 * 2**20
_AZURE = (".openai.azure.com", ".openai.azure.us", ".cognitiveservices.azure.com", ".services.ai.azure.com")


class RawResponse(NamedTuple):
    """A response as it arrived."""

    status: int
    headers: Mapping[str, str]
    content: bytes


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


class Transport(Protocol):
    """The connections to one server, and its credentials."""

    base_url: str
    key: str
    """The key or token that was last sent."""
    key_variable: str
    has_key: bool

    async def exchange(self, path: str, data: bytes | None) -> RawResponse:
        """Post JSON, or without any get it. Raise `TransportError` if no whole response comes."""

    async def close(self) -> None:
        """Close the connections."""


class DirectTransport:
    """Plain aiohttp, which takes a tenth of the processor time of the `openai` package."""

    def __init__(self, base_url: str, api_key_env: str) -> None:
        self.base_url = base_url
        self.key_variable = api_key_env
        self.key = read_key(api_key_env)
        self.has_key = bool(self.key)
        root = URL(base_url)
        self._urls = {path: (root / path[1:]).with_query(root.query) for path in _PATHS}
        self._session = aiohttp.ClientSession(
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {self.key}"} if self.key else {}),
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=proxy_for(base_url),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
        )

    async def exchange(self, path: str, data: bytes | None) -> RawResponse:
        try:
            async with self._session.request(
                "POST" if data else "GET", self._urls[path], data=data, allow_redirects=False
            ) as response:
                pieces = [piece async for piece in capped(response.content.iter_any())]
        except aiohttp.ClientError as error:
            raise TransportError.of(error) from None
        return RawResponse(response.status, response.headers, b"".join(pieces))

    async def close(self) -> None:
        await self._session.close()


_PATHS = ("/models", "/chat/completions", "/embeddings")


def chosen_client(base_url: str, client: Client) -> Client:
    """Return the client for an address: the `openai` package for OpenAI's own service and for Azure."""
    host = urlsplit(base_url).hostname or ""
    if client != "auto":
        return client
    return "azure" if host.endswith(_AZURE) else "openai" if f".{host}".endswith(".api.openai.com") else "aiohttp"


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
        if (size := size + len(piece)) > LARGEST_RESPONSE:
            raise TransportError(f"sends a response of more than {LARGEST_RESPONSE // 2**20} MiB")
        yield piece
