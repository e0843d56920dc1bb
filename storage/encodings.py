"""Finds out how a text file was encoded."""

import codecs
import logging
import re

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}

STRAY_BYTES = "threadsim.windows-1252"
"""A handler of decoding errors. It reads a stray byte as Windows-1252, as in a file edited on two systems."""

log = logging.getLogger("threadsim")


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(STRAY_BYTES, _as_windows_1252)


def detect_encoding(head: bytes, name: str) -> str:
    """Return the encoding of a file that starts with `head`. A guess at an old code page is logged as a warning."""
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[0:1000:2], head[1:1000:2]
    if odd.count(0) > len(odd) / 2:
        return "utf-16-le"
    if even.count(0) > len(even) / 2:
        return "utf-16-be"
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(head)
    stray = len(re.findall("[\udc80-\udcff]", text))
    if stray <= len(re.findall("[^\x00-\x7f]", text)) / 4:
        return "utf-8"
    encoding = _code_page(head)
    log.warning(f"{name} is not in UTF-8, and was read as {encoding}. If its letters look wrong, save it as UTF-8.")
    return encoding


def _code_page(head: bytes) -> str:
    """In Western text, bytes above 127 stand alone or in pairs. In other scripts they fill whole words."""
    runs = re.findall(rb"[\x80-\xff]+", head)
    if sum(len(run) for run in runs if len(run) > 2) < sum(map(len, runs)) / 2:
        return "windows-1252"
    import charset_normalizer

    telling = b"\n".join(line for line in head.splitlines() if not line.isascii())
    common = ["cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "gb18030", "cp932", "cp949", "cp950"]
    best = charset_normalizer.from_bytes(telling, cp_isolation=common).best()
    return best.encoding if best else "windows-1252"
