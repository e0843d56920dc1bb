"""The one place where users' bytes become text, with the limits on a file's size and on how far it may expand."""

import io
import logging
import unicodedata
from pathlib import Path

import chardet

from storage.errors import InputError

MOST_BYTES = 256 * 2**20
_MOST_TIMES = 200
"""Far above Reddit's dumps, which expand about ten times."""
_HARMLESS_BYTES = 32 * 2**20
_BYTES_PER_ROW = 100
"""What a row costs at least, however short it is."""
HEAD_BYTES = 2**20
"""How much of a file shows what kind it is."""
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32")
_GUESSES = ("utf-16-le", "utf-16-be", "cp1252", "cp1251", "gb18030", "cp932", "cp949")

log = logging.getLogger("threadsim")


def read_text(path: Path) -> str:
    """Return a text file's content, with its accents in one form."""
    return unicodedata.normalize("NFC", as_text(read_bytes(path), str(path)))


def as_text(content: bytes, name: str | None = None) -> str:
    """Return the text that bytes hold. With the file's `name`, an encoding that is a guess is warned of."""
    return content.decode(_encoding(content, name), "replace")


def open_text(stream: io.BufferedReader, name: str) -> tuple[str, io.TextIOWrapper]:
    """Return the start of a stream's text, and all of it to be read."""
    encoding = _encoding(head := stream.peek(HEAD_BYTES), name)
    return head.decode(encoding, "replace"), io.TextIOWrapper(stream, encoding, "replace", newline="\n")


def read_bytes(path: Path, most: int = MOST_BYTES) -> bytes:
    """Return all of a user's file, unless it has more than `most` bytes."""
    with within_limit(path, most).open("rb") as file:
        content = file.read(most + 1)
    within_limit(path, most, read=len(content))
    return content


def within_limit(path: Path, most: int = MOST_BYTES, *, read: int = 0) -> Path:
    """Return a path, unless it is a file of more than `most` bytes. A pipe shows that only by what is `read`."""
    if max(path.stat().st_size, read) > most:
        raise InputError(f"{path} is larger than the limit of {most >> 20} MiB. Is it the file that you mean?")
    return path


def check_expansion(path: Path, packed: int, *, unpacked: int = 0, rows: int = 0) -> None:
    """Refuse a file of which `packed` bytes give so many bytes or rows that they must be one row over and over."""
    if max(unpacked, rows * _BYTES_PER_ROW) > _HARMLESS_BYTES + _MOST_TIMES * packed:
        raise InputError(
            f"{path} unpacks to more than {_MOST_TIMES} times its size, which real data does not. "
            "If you trust it, unpack it yourself, and name the unpacked file."
        )


def _encoding(head: bytes, name: str | None) -> str:
    found = chardet.detect(head, max_bytes=len(head) + 1, include_encodings=_UNICODE + _GUESSES)["encoding"]
    encoding = (found or "utf-8").lower().replace("ascii", "utf-8")
    if name and encoding not in _UNICODE:
        log.warning(f"{name} is not in UTF-8, and was read as {encoding}. If its letters look wrong, save it as UTF-8.")
    return encoding
