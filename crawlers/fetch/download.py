"""Downloads a file into the cache. A download that breaks off goes on from where it stopped.

Finds the files to read behind the paths and addresses that a user names.
"""

import asyncio
import hashlib
import json
import logging
import re
import shutil
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from tempfile import mkdtemp
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import filelock

from crawlers.tally import Progress
from storage.corpus import MANIFEST, is_corpus
from storage.errors import InputError, RunStoppedError, suggest
from storage.files import cache_dir, files_under, write_manifest
from storage.inputs.encodings import check_expansion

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


_DATA = re.compile(
    r"(?i)(\.(ndjson|jsonl?|csv|tsv|xlsx?|ods|parquet|zst|gz|bz2|xz|zip)$)|^R[CS]_|_(comments|submissions)$"
)
_CONVOKIT = {"utterances.jsonl", "utterances.json"}
_EXPORT = {"posts.csv", "comments.csv"}
_EXPORT_MARKS = {"statistics.csv", "checkfile.csv", "ip_logs.csv", "comment_headers.csv", "post_headers.csv"}


@dataclass(frozen=True)
class SourceFile:
    """A file to read."""

    path: Path
    label: str
    """How the corpus names it. It holds no folder of the user's machine, and no secret of an address."""
    named: bool
    """The user named this very file, so it is an error if it holds something else."""


def find_sources(places: Collection[str | Path], scratch: Path, progress: Progress) -> list[SourceFile]:
    """Return the files behind paths and addresses. Zip archives are unpacked into `scratch`."""
    for place in places:
        if not is_url(place) and not Path(place).exists():
            siblings = [file.name for file in Path(place).parent.glob("[!.]*")]
            raise InputError(
                f"{place} does not exist. {suggest(Path(place).name, siblings) if siblings else ''}".strip()
            )
    found: dict[Path, SourceFile] = {}
    for place in places:
        path = download(str(place), progress) if is_url(place) else Path(place)
        label = public_address(str(place)) if is_url(place) else path.name
        for source in _in_folder(path, scratch) if path.is_dir() else _in_file(SourceFile(path, label, True), scratch):
            found.setdefault(source.path.resolve(), source)
    return list(found.values())


def _in_folder(folder: Path, scratch: Path, archive: str | None = None) -> Iterator[SourceFile]:
    if is_corpus(folder):
        yield from (SourceFile(folder / name, name, True) for name in ("posts.parquet", "comments.parquet"))
        return
    files = files_under(folder)
    corpora = {file.parent for file in files if file.name == MANIFEST and is_corpus(file.parent)}
    for file in _data_files([file for file in files if file.parent not in corpora]):
        source = SourceFile(Path(file), archive or file.name, named=False)
        yield from [source] if archive else _in_file(source, scratch)


def _data_files(files: Collection[PurePath]) -> Iterator[PurePath]:
    """Of a ConvoKit folder only the utterances are read; of Reddit's export, never the messages or the IP logs."""
    names: dict[PurePath, set[str]] = {}
    for file in files:
        names.setdefault(file.parent, set()).add(file.name)
    for file in files:
        beside = names[file.parent]
        only = beside & _CONVOKIT or (beside & _EXPORT if beside & _EXPORT_MARKS else None)
        if file.name in only if only else _DATA.search(file.name) and not file.name.startswith("~$"):
            yield file


def _in_file(source: SourceFile, scratch: Path) -> Iterator[SourceFile]:
    path = source.path
    if not (path.is_file() and _is_zip(path)):
        yield source
        return
    try:
        with zipfile.ZipFile(path) as archive:
            members = {PurePath(member.filename): member for member in archive.infolist()}
            check_expansion(path, path.stat().st_size, unpacked=sum(m.file_size for m in members.values()))
            if PurePath("[Content_Types].xml") in members or PurePath("content.xml") in members:
                yield source
                return
            folder = Path(mkdtemp(dir=scratch), path.name)
            wanted = {
                *_data_files(members),
                *(m for m in members if m.name in ("conversations.json", "statistics.csv")),
            }
            if (size := sum(members[member].file_size for member in wanted)) > shutil.disk_usage(scratch).free:
                raise InputError(f"{path} unpacks to {size / 1e9:,.1f} GB, for which {scratch.parent} has no room.")
            archive.extractall(folder, [members[member] for member in wanted])
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot unpack {path} ({error}). Is it damaged or cut short, at {path.stat().st_size:,} bytes?"
        ) from None
    if wanted:
        yield from _in_folder(folder, scratch, source.label)


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"
