"""Reads JSON, as one record a line or as one document, and finds the posts and comments in it."""

import io
import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TextIO

import orjson

from crawlers.platforms.reddit.nesting import Record, is_plain, things_in
from crawlers.tally import Tally
from storage.errors import InputError
from storage.inputs.encodings import open_text
from storage.inputs.sheets import MAX_RECORD_BYTES
from storage.inputs.sizes import MOST_BYTES

MAX_NESTING = 1024
"""orjson's own limit. Reddit's thread JSON takes five levels for each level of replies."""

Numbered = tuple[int, Record]
"""A record, after its line's number."""

_BLOCK_LENGTH = 2**18
_PREAMBLE = re.compile(r"(?:[\s\0\ufeff]|(?:```|//|#)[^\r\n]*[\r\n])*+")
_WRAPPER = re.compile(rb'\[|\{\s*"(kind|data|json|posts|submissions|comments)"')


def is_json(head: str, name: str) -> bool:
    """Tell JSON from a table, by how it starts or by its name."""
    start = _PREAMBLE.sub("", head, count=1)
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
    head, text = open_text(stream, name)
    start = _PREAMBLE.sub("", head, count=1)
    if _is_document(start.encode()):
        yield None, parse_document(text, name)
        return
    end = b"\r" if "\n" not in start.rstrip() and start.count("\r") > 1 else b"\n"
    for first, lines in _lines(_blocks(text), end, name):
        yield from _parsed(lines, first, name, tally, unwanted)


def _blocks(text: TextIO) -> Iterator[bytes]:
    """orjson and the filter of subreddits work on UTF-8."""
    return map(str.encode, iter(partial(text.read, _BLOCK_LENGTH), ""))


def _is_document(head: bytes) -> bool:
    """A document is spread over its lines, or is one line too long to see the end of."""
    lines = head.splitlines()[:20]
    if len(lines) == 1:
        return bool(_WRAPPER.match(head))
    candidates = lines[:1] if head.startswith(b"[") else [line for line in lines if line.startswith(b"{")]
    return head.startswith((b"[", b"{")) and not any(_leniently(line) for line in candidates)


def parse_document(text: TextIO, name: str) -> Any:
    """Parse a whole JSON document."""
    content = bytearray()
    for block in _blocks(text):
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
    try:
        return json.loads(re.sub(rb"(?m)^(```|//).*", b"", content), strict=False)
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
    """Parse what orjson will not, and real dumps hold: NULs before a line, NaN, half an emoji."""
    try:
        return json.loads(line.strip(b"\0\r\t ,"), strict=False)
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
