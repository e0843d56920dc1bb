"""The one place where users' bytes become text."""

import io
import logging
import unicodedata
from pathlib import Path

import chardet

from storage.inputs.sizes import read_bytes

HEAD_BYTES = 2**20
"""How much of a file shows what kind it is."""

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32")
_GUESSES = ("utf-16-le", "utf-16-be", "cp1252", "cp1251", "gb18030", "cp932", "cp949")

log = logging.getLogger("threadsim")


def as_text(content: bytes, name: str | None = None) -> str:
    """Return the text that bytes hold. With the file's `name`, an encoding that is a guess is warned of."""
    return content.decode(_encoding(content, name), "replace")


def open_text(stream: io.BufferedReader, name: str) -> tuple[str, io.TextIOWrapper]:
    """Return the start of a stream's text, and all of it to be read."""
    encoding = _encoding(head := stream.peek(HEAD_BYTES), name)
    return head.decode(encoding, "replace"), io.TextIOWrapper(stream, encoding, "replace", newline="\n")


def read_text(path: Path) -> str:
    """Return a text file's content, with its accents in one form."""
    return unicodedata.normalize("NFC", as_text(read_bytes(path), str(path)))


def _encoding(head: bytes, name: str | None) -> str:
    found = chardet.detect(head, max_bytes=len(head) + 1, include_encodings=_UNICODE + _GUESSES)["encoding"]
    encoding = (found or "utf-8").lower().replace("ascii", "utf-8")
    if name and encoding not in _UNICODE:
        log.warning(f"{name} is not in UTF-8, and was read as {encoding}. If its letters look wrong, save it as UTF-8.")
    return encoding
