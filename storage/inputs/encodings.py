"""The one place where users' bytes become text."""

import logging
import unicodedata
from pathlib import Path

import chardet

from storage.inputs.sizes import read_bytes

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32")
_GUESSES = ("utf-16-le", "utf-16-be", "cp1252", "cp1251", "gb18030", "cp932", "cp949")

log = logging.getLogger("threadsim")


def detect_encoding(head: bytes, name: str) -> str:
    """Return the encoding of a file that starts with `head`. One that is a guess is logged as a warning."""
    found = chardet.detect(head, max_bytes=len(head) + 1, include_encodings=_UNICODE + _GUESSES)["encoding"]
    encoding = (found or "utf-8").lower().replace("ascii", "utf-8")
    if encoding not in _UNICODE:
        log.warning(f"{name} is not in UTF-8, and was read as {encoding}. If its letters look wrong, save it as UTF-8.")
    return encoding


def read_text(path: Path) -> str:
    """Return a text file's content, with its accents in one form."""
    content = read_bytes(path)
    return unicodedata.normalize("NFC", content.decode(detect_encoding(content, str(path)), "replace"))
