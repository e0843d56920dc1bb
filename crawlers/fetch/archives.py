"""Opens a file as the bytes that it holds, whichever way they are compressed."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import zstandard

from crawlers.tally import Progress, no_progress
from storage.errors import InputError
from storage.inputs.encodings import HEAD_BYTES, check_expansion

# The monthly dumps are compressed with a 2 GiB window, which zstd refuses by default.
_ZSTD_WINDOW = 2**31
# zstd unpacks all that it is fed at once, up to 32,000 times as much, so small helpings bound the memory.
_ZSTD_HELPING = 2**12
_PIECE = 2**17

_Unpacker = Callable[[io.BufferedReader], Iterator[bytes]]


@contextmanager
def unpacked(path: Path, progress: Progress = no_progress) -> Iterator[io.BufferedReader]:
    """Yield a file's content. Reading raises an InputError, which says how far it got, if the archive is damaged."""
    with path.open("rb") as file:
        head = file.peek(16)
        unpack = next((unpack for magic, unpack in _FORMATS.items() if re.match(magic, head)), _pieces)
        yield io.BufferedReader(_Joined(_watched(path, file, unpack(file), progress)), HEAD_BYTES)


def _watched(path: Path, file: io.BufferedReader, pieces: Iterator[bytes], progress: Progress) -> Iterator[bytes]:
    lines = size = shown = 0
    total = -(-path.stat().st_size // 10**6)
    try:
        for piece in pieces:
            lines, size = lines + piece.count(b"\n"), size + len(piece)
            if file.seekable():
                check_expansion(path, file.tell(), unpacked=size, rows=lines)
            if file.seekable() and size >= shown:
                progress(f"{path.name} (MB)", file.tell() // 10**6, total)
                shown += 2**22
            yield piece
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
        fault = "is cut short" if isinstance(error, EOFError) else f"is damaged ({error})"
        raise InputError(
            f"{path} {fault} after {lines:,} whole lines, {size:,} bytes unpacked. Download or copy it again."
        ) from None
    if total > 1:
        progress(f"{path.name} (MB)", total, total)


def _pieces(stream: Any) -> Iterator[bytes]:
    while piece := stream.read1(_PIECE):
        yield piece


def _zstd(file: io.BufferedReader) -> Iterator[bytes]:
    """zstd's own stream reader takes a file that is cut short for a whole one."""
    decompressor = zstandard.ZstdDecompressor(max_window_size=_ZSTD_WINDOW)
    frame, rest = decompressor.decompressobj(), b""
    while helping := rest or file.read(_ZSTD_HELPING):
        if frame.eof:
            frame = decompressor.decompressobj()
        yield frame.decompress(helping)
        rest = frame.unused_data
    if not frame.eof:
        raise EOFError


_FORMATS: dict[bytes, _Unpacker] = {
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _zstd,
    rb"\x1f\x8b": lambda file: _pieces(gzip.GzipFile(fileobj=file)),
    rb"BZh[1-9]": lambda file: _pieces(bz2.BZ2File(file)),
    rb"\xfd7zXZ\x00": lambda file: _pieces(lzma.LZMAFile(file)),  # noqa: SIM115
}


class _Joined(io.RawIOBase):
    """Pieces of bytes as a stream. A read fills its buffer, so that one `peek` sees the whole head of a file."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        filled = 0
        while filled < len(buffer):
            if not self._rest:
                if (piece := next(self._pieces, None)) is None:
                    break
                self._rest = memoryview(piece)
            size = min(len(self._rest), len(buffer) - filled)
            buffer[filled : filled + size] = self._rest[:size]
            filled = filled + size
            self._rest = self._rest[size:]
        return filled
