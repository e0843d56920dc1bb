"""Reads JSON, as one record a line or as one document, and finds the posts and comments in it."""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import orjson

from crawlers.platforms.reddit.nesting import Record, is_plain, things_in
from crawlers.tally import Tally
from storage.errors import InputError
from storage.inputs.encodings import detect_encoding
from storage.inputs.sheets import HEAD_BYTES, MAX_RECORD_BYTES
from storage.inputs.sizes import MOST_BYTES

MAX_NESTING = 1024
"""orjson's own limit. Reddit's thread JSON takes five levels for each level of replies."""

Numbered = tuple[int, Record]
"""A record, after its line's number."""

_BLOCK_BYTES = 2**18
_PREAMBLE = re.compile(r"(?:[\s\0\ufeff]|(?:```|//|#)[^\r\n]*[\r\n])*+")
_WRAPPER = re.compile(rb'\[|\{\s*"(kind|data|json|posts|submissions|comments)"')


def is_json(head: bytes, name: str) -> bool:
    """Tell JSON from a table, by the first bytes or by the name."""
    text = head[:4096].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").decode("latin-1")
    start = _PREAMBLE.sub("", text, count=1)
    return bool(re.match(r'\{\s*["\'}]|\[\s*[\[{\]]', start) or re.search(r"(?i)\.(nd)?jsonl?(\.\w+)?$", name))


def read_records(
    stream: io.BufferedReader, name: str, tally: Tally, unwanted: Callable[[bytes], bool] | None = None
) -> Iterator[Numbered]:
    """Yield a file's posts and comments. Those of a document are numbered in order.

    Args:
        stream: The file's content.
        name: The file, for messages.
        tally: Counts broken lines and `more` stubs.
        unwanted: Tells the lines of other subreddits, which are then not parsed.
    """
    for line, value in read_values(stream, name, tally, unwanted):
        if line is None:
            yield from enumerate(records_in(value, tally), 1)
        elif is_plain(value):
            yield line, value
        else:
            yield from ((line, record) for record in records_in(value, tally))


def read_values(
    stream: io.BufferedReader, name: str, tally: Tally, unwanted: Callable[[bytes], bool] | None = None
) -> Iterator[tuple[int | None, Any]]:
    """Yield the value of each line after its number, or a whole document after None."""
    head = stream.peek(HEAD_BYTES)
    encoding = detect_encoding(head, name)
    text = _PREAMBLE.sub("", head.decode(encoding, "replace"), count=1)
    blocks = _blocks(stream, encoding)
    if _is_document(text.encode()):
        yield None, parse_document(blocks, name)
        return
    end = b"\r" if "\r" in text and "\n" not in text.rstrip() and text.count("\r") > 1 else b"\n"
    for first, lines in _lines(blocks, end, name):
        yield from _parsed(lines, first, name, tally, unwanted)


def _blocks(stream: io.BufferedReader, encoding: str) -> Iterator[bytes]:
    blocks = iter(partial(stream.read, _BLOCK_BYTES), b"")
    return blocks if encoding == "utf-8" else map(str.encode, codecs.iterdecode(blocks, encoding, "replace"))


def _is_document(head: bytes) -> bool:
    """A document is spread over its lines, or is one line too long to see the end of."""
    lines = head.splitlines()[:20]
    if len(lines) == 1:
        return bool(_WRAPPER.match(head))
    candidates = lines[:1] if head.startswith(b"[") else [line for line in lines if line.startswith(b"{")]
    return head.startswith((b"[", b"{")) and not any(_leniently(line) for line in candidates)


def parse_document(blocks: Iterator[bytes], name: str) -> Any:
    """Parse a whole JSON document, given as UTF-8."""
    content = bytearray()
    for block in blocks:
        content += block
        if len(content) > MOST_BYTES:
            raise InputError(
                f"{name} is one JSON document of more than {MOST_BYTES >> 20} MiB, the limit. "
                "Save it with one record a line, which has none: jq -c '.[]' does that for an array."
            )
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError as error:
        _refuse_if_too_deep(error, name)
    text = re.sub(r"(?m)^(```|//).*", "", content.decode("utf-8-sig", "replace"))
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not whole JSON, and may be cut short. {error}.") from None


def _lines(blocks: Iterator[bytes], end: bytes, name: str) -> Iterator[tuple[int, list[bytes]]]:
    first, rest = 1, b""
    for block in blocks:
        lines = block.split(end)
        lines[0] = rest + lines[0]
        if len(lines[0]) > MAX_RECORD_BYTES:
            raise InputError(f"{name}, line {first} is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB.")
        rest = lines.pop()
        yield first, lines
        first += len(lines)
    yield first, [rest]


def _parsed(
    lines: list[bytes], first: int, name: str, tally: Tally, unwanted: Callable[[bytes], bool] | None
) -> Iterator[tuple[int, Any]]:
    passed = 0
    for number, line in enumerate(lines, first):
        if unwanted and unwanted(line):
            passed += 1
            continue
        try:
            value = orjson.loads(line)
        except orjson.JSONDecodeError as error:
            _refuse_if_too_deep(error, f"{name}, line {number}")
            if not line.strip(b" \t\r\0\x1a") or line.startswith((b"```", b"//", b"#")):
                continue
            value = _leniently(line)
        if isinstance(value, dict | list):
            yield number, value
        else:
            tally.fault("broken_line", name, number)
    tally.left_out["other_subreddit"] += passed


def _leniently(line: bytes) -> Any:
    """Parse what orjson will not, and real dumps hold: NULs before a line, NaN, half an emoji, a stray byte."""
    try:
        return json.loads(line.decode("utf-8", "replace").strip("\ufeff\0\r\t ,"), strict=False)
    except (ValueError, RecursionError):
        return None


def _refuse_if_too_deep(error: orjson.JSONDecodeError, place: str) -> None:
    if "depth" in error.msg or "recursion" in error.msg:
        raise InputError(f"{place} is nested more than {MAX_NESTING:,} levels deep, which is the limit.") from None


def records_in(value: Any, tally: Tally) -> Iterator[Record]:
    """Yield the posts and comments of a JSON value, and count its `more` stubs."""
    for kind, record in things_in(value):
        if kind == "more":
            tally.left_out["more_stub"] += 1
        elif kind in ("t1", "t3", None):
            yield record
