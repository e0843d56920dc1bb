"""The files behind the paths and addresses that a user names: found, downloaded into the cache, and unpacked."""

import bz2
import gzip
import hashlib
import io
import json
import logging
import lzma
import math
import re
import shutil
import time
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from tempfile import mkdtemp
from typing import Any
from urllib.parse import unquote, urlsplit

import filelock
import httpx2
import zstandard

from crawlers.tally import Progress, no_progress
from storage.corpus import MANIFEST, is_corpus
from storage.errors import InputError, RunStoppedError, suggest_file
from storage.files import cache_dir, files_under, write_manifest
from storage.inputs.encodings import HEAD_BYTES, check_expansion

FORMAT_VERSION = 1
_TIMEOUT = httpx2.Timeout(60, connect=20)
_WAITS = (0.2, 1, 3)
"""Seconds before each further try. A try that brings new bytes starts them over."""
_DATA = re.compile(
    r"(?i)(\.(ndjson|jsonl?|csv|tsv|xlsx?|ods|parquet|zst|gz|bz2|xz|zip)$)|^R[CS]_|_(comments|submissions)$"
)
_CONVOKIT = {"utterances.jsonl", "utterances.json"}
_EXPORT = {"posts.csv", "comments.csv"}
_EXPORT_MARKS = {"statistics.csv", "checkfile.csv", "ip_logs.csv", "comment_headers.csv", "post_headers.csv"}
# The monthly dumps are compressed with a 2 GiB window, which zstd refuses by default.
_ZSTD_WINDOW = 2**31
# zstd unpacks all that it is fed at once, up to 32,000 times as much, so small chunks bound the memory.
_ZSTD_CHUNK = 2**12
_PIECE = 2**17

log = logging.getLogger("threadsim")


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
            raise InputError(f"{place} does not exist. {suggest_file(Path(place))}".strip())
    found: dict[Path, SourceFile] = {}
    for place in places:
        path = _download(str(place), progress) if is_url(place) else Path(place)
        label = _public_address(str(place)) if is_url(place) else path.name
        for source in _in_folder(path, scratch) if path.is_dir() else _in_file(SourceFile(path, label, True), scratch):
            found.setdefault(source.path.resolve(), source)
    if not found:
        raise InputError(f"{', '.join(_public_address(str(place)) for place in places)} holds no file to import.")
    return list(found.values())


@contextmanager
def unpacked(path: Path, progress: Progress = no_progress) -> Iterator[io.BufferedReader]:
    """Yield a file's content. Reading raises an InputError, which says how far it got, if the archive is damaged."""
    with path.open("rb") as file:
        head = file.peek(16)
        unpack = next((unpack for magic, unpack in _FORMATS.items() if re.match(magic, head)), _pieces)
        yield io.BufferedReader(_Joined(_checked(path, file, unpack(file), progress)), HEAD_BYTES)


def is_url(place: str | Path) -> bool:
    """Tell an address from a path."""
    return isinstance(place, str) and place.lower().startswith(("http://", "https://"))


def downloads_of(address: str) -> Path:
    """Return the cache's folder for all that came from a public address."""
    return cache_dir() / "downloads" / _digest(address)


def _public_address(url: str) -> str:
    """Return an address without its password and query, where keys are kept."""
    return re.sub(r"(?<=//)[^/]*@", "", re.split("[?#]", url)[0], count=1)


def _download(url: str, progress: Progress) -> Path:
    """Return the cached copy of an address. A download that broke off goes on from where it stopped."""
    address = _public_address(url)
    try:
        name = re.sub(r"[^\w.-]", "_", unquote(urlsplit(address).path.rpartition("/")[2]))[-100:].lstrip(".")
    except ValueError:
        raise InputError(f"{address} is not a valid address.") from None
    path = downloads_of(address) / _digest(url) / (name or "download")
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.parent / ".lock"):
        path.touch()
        _fetch_with_retries(url, path, progress)
    log.info(f"A copy of {address} stays in {path.parent}, for the next import. It holds real names.")
    return path


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _fetch_with_retries(url: str, path: Path, progress: Progress) -> None:
    failures = furthest = 0
    while True:
        try:
            return _fetch(url, path, progress)
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.TooManyRedirects, UnicodeError) as error:
            raise InputError(f"Cannot download {_public_address(url)}: {type(error).__name__}.") from None
        except (httpx2.TransportError, ConnectionError) as error:
            size = path.stat().st_size
            failures = 0 if size > furthest else failures + 1
            furthest = max(furthest, size)
            if failures >= len(_WAITS):
                raise RunStoppedError(
                    f"The download of {_public_address(url)} stopped after {size:,} bytes ({error}). "
                    "Check the address and the connection. The same command goes on from there."
                ) from None
            time.sleep(_WAITS[failures])


def _fetch(url: str, path: Path, progress: Progress) -> None:
    state, version = path.parent / ".download.json", None
    with suppress(OSError, ValueError, KeyError):
        version = json.loads(state.read_bytes())["version"]
    # The last byte is asked for again, so that a whole copy is confirmed in the same way as a part is continued.
    start = max(path.stat().st_size - 1, 0) if version else 0
    resume = {"Range": f"bytes={start}-", "If-Range": version or ""} if start else {}
    headers = {"Accept-Encoding": "identity", **resume}
    with httpx2.stream("GET", url, headers=headers, timeout=_TIMEOUT, follow_redirects=True) as response:
        # A weak tag does not promise the same bytes, so it cannot serve to resume.
        tag, status = response.headers.get("ETag", "W/"), response.status_code
        served = response.headers.get("Last-Modified") if tag.startswith("W/") else tag
        continued = response.headers.get("Content-Range", "").startswith(f"bytes {start}-") and served == version
        if resume and (status == 416 or (status == 206 and not continued)):
            state.unlink()
            return _fetch(url, path, progress)
        said = f"the server answers {status} {response.reason_phrase}"
        if status in (408, 429) or status >= 500:
            raise ConnectionError(said)
        if status not in (200, 206):
            raise InputError(f"Cannot download {_public_address(url)}: {said}. Check the address.")
        start = start if status == 206 else 0
        with path.open("ab") as file:
            file.truncate(start)
            write_manifest(state, {"format_version": FORMAT_VERSION, "version": served})
            total = start + int(response.headers.get("Content-Length", 0))
            for chunk in response.iter_raw():
                start += file.write(chunk)
                progress(f"Download of {path.name} (MB)", start // 10**6, max(start, total) // 10**6)
    return None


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


def _in_file(source: SourceFile, scratch: Path) -> Iterable[SourceFile]:
    path = source.path
    if not (path.is_file() and _is_zip(path)):
        return [source]
    try:
        with zipfile.ZipFile(path) as archive:
            members = {PurePath(member.filename): member for member in archive.infolist()}
            check_expansion(path, path.stat().st_size, unpacked=sum(m.file_size for m in members.values()))
            if PurePath("[Content_Types].xml") in members or PurePath("content.xml") in members:
                return [source]
            folder = Path(mkdtemp(dir=scratch), path.name)
            wanted = set(_data_files(members))
            wanted.update(member for member in members if member.name in ("conversations.json", "statistics.csv"))
            if (size := sum(members[member].file_size for member in wanted)) > shutil.disk_usage(scratch).free:
                raise InputError(f"{path} unpacks to {size / 1e9:,.1f} GB, for which {scratch.parent} has no room.")
            archive.extractall(folder, [members[member] for member in wanted])
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot unpack {path} ({error}). Is it damaged or cut short, at {path.stat().st_size:,} bytes?"
        ) from None
    return _in_folder(folder, scratch, source.label) if wanted else ()


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def _checked(path: Path, file: io.BufferedReader, pieces: Iterator[bytes], progress: Progress) -> Iterator[bytes]:
    lines = size = 0
    total = math.ceil(path.stat().st_size / 10**6)
    try:
        for piece in pieces:
            lines, size = lines + piece.count(b"\n"), size + len(piece)
            if file.seekable():
                check_expansion(path, file.tell(), unpacked=size, rows=lines)
                progress(f"{path.name} (MB)", math.ceil(file.tell() / 10**6), total)
            yield piece
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
        fault = "is cut short" if isinstance(error, EOFError) else f"is damaged ({error})"
        raise InputError(
            f"{path} {fault} after {lines:,} whole lines, {size:,} bytes unpacked. Download or copy it again."
        ) from None


def _pieces(stream: Any) -> Iterator[bytes]:
    while piece := stream.read1(_PIECE):
        yield piece


def _zstd(file: io.BufferedReader) -> Iterator[bytes]:
    """zstd's own stream reader takes a file that is cut short for a whole one."""
    decompressor = zstandard.ZstdDecompressor(max_window_size=_ZSTD_WINDOW)
    frame, rest = decompressor.decompressobj(), b""
    while chunk := rest or file.read(_ZSTD_CHUNK):
        if frame.eof:
            frame = decompressor.decompressobj()
        yield frame.decompress(chunk)
        rest = frame.unused_data
    if not frame.eof:
        raise EOFError


_FORMATS: dict[bytes, Callable[[io.BufferedReader], Iterator[bytes]]] = {
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _zstd,
    rb"\x1f\x8b": lambda file: _pieces(gzip.GzipFile(fileobj=file)),
    rb"BZh[1-9]": lambda file: _pieces(bz2.BZ2File(file)),
    rb"\xfd7zXZ\x00": lambda file: _pieces(lzma.LZMAFile(file)),  # noqa: SIM115
}


class _Joined(io.RawIOBase):
    """Pieces of bytes as a stream. A read fills its buffer, so that one `peek` sees the whole head of a file."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._held = bytearray()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while len(self._held) < len(buffer) and (piece := next(self._pieces, None)) is not None:
            self._held += piece
        size = min(len(self._held), len(buffer))
        buffer[:size] = self._held[:size]
        del self._held[:size]
        return size
