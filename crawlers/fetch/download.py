"""Downloads a file into the cache. A download that breaks off goes on from where it stopped."""

import asyncio
import hashlib
import json
import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import filelock

from crawlers.tally import Progress
from storage.errors import InputError, RunStoppedError
from storage.files import cache_dir, write_manifest

if TYPE_CHECKING:
    import aiohttp

FORMAT_VERSION = 1
_WAITS = (0.2, 1, 3)
"""Seconds before each further try. A try that brings new bytes starts them over."""

log = logging.getLogger("threadsim")


def is_url(place: str | Path) -> bool:
    """Tell an address from a path."""
    return isinstance(place, str) and place.lower().startswith(("http://", "https://"))


def public_address(url: str) -> str:
    """Return an address without its password and query, where keys are kept."""
    return re.sub(r"(?<=//)[^/]*@", "", re.split("[?#]", url)[0], count=1)


def downloads_of(address: str) -> Path:
    """Return the cache's folder for all that came from a public address."""
    return cache_dir() / "downloads" / _digest(address)


def download(url: str, progress: Progress) -> Path:
    """Return the cached copy of an address, after fetching what it lacks.

    Raises:
        InputError: The server refuses the address.
        RunStoppedError: The connection keeps failing.
    """
    address = public_address(url)
    try:
        name = re.sub(r"[^\w.-]", "_", unquote(urlsplit(address).path.rpartition("/")[2]))[-100:].lstrip(".")
    except ValueError:
        raise InputError(f"{address} is not a valid address.") from None
    path = downloads_of(address) / _digest(url) / (name or "download")
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.parent / ".lock"):
        asyncio.run(_Download(url, path, progress).run())
    log.info(f"A copy of {address} stays in {path.parent}, for the next import. It holds real names.")
    return path


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class _Download:
    def __init__(self, url: str, path: Path, progress: Progress) -> None:
        self._url = url
        self._address = public_address(url)
        self._path = path
        self._progress = progress
        self._state = path.parent / ".download.json"

    async def run(self) -> None:
        import aiohttp

        timeout = aiohttp.ClientTimeout(sock_connect=20, sock_read=60)
        failures = furthest = 0
        async with aiohttp.ClientSession(timeout=timeout, auto_decompress=False, trust_env=True) as session:
            while True:
                try:
                    return await self._fetch(session)
                except (aiohttp.InvalidURL, aiohttp.TooManyRedirects, aiohttp.ClientSSLError, UnicodeError) as error:
                    raise InputError(f"Cannot download {self._address}: {type(error).__name__}.") from None
                except (aiohttp.ClientError, TimeoutError, ConnectionError) as error:
                    failures, furthest = (0 if self._size() > furthest else failures + 1), max(furthest, self._size())
                    if failures >= len(_WAITS):
                        cause = error if type(error) is ConnectionError else type(error).__name__
                        raise RunStoppedError(
                            f"The download of {self._address} stopped after {self._size():,} bytes ({cause}). "
                            "Check the address and the connection. The same command goes on from there."
                        ) from None
                    await asyncio.sleep(_WAITS[failures])

    def _size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def _version(self) -> str | None:
        with suppress(OSError, ValueError, KeyError):
            return json.loads(self._state.read_bytes())["version"]  # type: ignore[no-any-return]
        return None

    async def _fetch(self, session: "aiohttp.ClientSession") -> None:
        version = self._version()
        # The last byte is asked for again, so that a whole copy is confirmed in the same way as a part is continued.
        start = max(self._size() - 1, 0) if version else 0
        resume = {"Range": f"bytes={start}-", "If-Range": version or ""} if start else {}
        async with session.get(self._url, headers={"Accept-Encoding": "identity", **resume}) as response:
            served = _version_of(response)
            continued = response.headers.get("Content-Range", "").startswith(f"bytes {start}-") and served == version
            if resume and (response.status == 416 or (response.status == 206 and not continued)):
                self._state.unlink()
                return await self._fetch(session)
            self._check(response)
            start = start if response.status == 206 else 0
            with self._path.open("ab") as file:
                file.truncate(start)
                write_manifest(self._state, {"format_version": FORMAT_VERSION, "version": served})
                total = start + (response.content_length or 0)
                async for chunk in response.content.iter_any():
                    start += file.write(chunk)
                    self._progress(f"Download of {self._path.name} (MB)", start // 10**6, max(start, total) // 10**6)
        return None

    def _check(self, response: "aiohttp.ClientResponse") -> None:
        status = f"the server answers {response.status} {response.reason}"
        if response.status in (408, 429) or response.status >= 500:
            raise ConnectionError(status)
        if response.status not in (200, 206):
            raise InputError(f"Cannot download {self._address}: {status}. Check the address.")


def _version_of(response: "aiohttp.ClientResponse") -> str | None:
    """A weak tag does not promise the same bytes, so it cannot serve to resume."""
    tag = response.headers.get("ETag", "W/")
    return response.headers.get("Last-Modified") if tag.startswith("W/") else tag
