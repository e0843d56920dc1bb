"""Reads JSON, as one record a line or as one document, and gathers its posts and comments into frames of text."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice, starmap, zip_longest
from typing import Any, TextIO

import orjson
import polars as pl

from crawlers.platforms.reddit.columns import field_of
from crawlers.tally import Tally
from storage.errors import InputError
from storage.inputs.encodings import MOST_BYTES, open_text
from storage.inputs.sheets import MAX_RECORD_BYTES, column_name
from storage.tables import INTEGER, TEXT

Record = dict[str, Any]
_LISTS = ("children", "things", "posts", "submissions", "comments", "data", "json")
_OF_A_RECORD = ("id", "title", "body", "post_id", "comment_id")
_ITS_POST = ("submission", "post")
_MOST_WRAPPERS = 5
_MAX_NESTING = 1024
"""orjson's own limit. Reddit's thread JSON takes five levels for each level of replies."""
Numbered = tuple[int, Record]
"""A record, after its line's number."""
_PREAMBLE = re.compile(r"(?:[\s\0\ufeff]|(?:```|//|#)[^\r\n]*[\r\n])*+")
_WRAPPER = re.compile(rb'\[|\{\s*"(kind|data|json|posts|submissions|comments)"')
BATCH_ROWS = 20_000


def is_json(head: str, name: str) -> bool:
    """Tell JSON from a table, by how it starts or by its name."""
    start = _PREAMBLE.sub("", head, count=1)
    return bool(re.match(r'\{\s*["\'}]|\[\s*[\[{\]]', start) or re.search(r"(?i)\.(nd)?jsonl?(\.\w+)?$", name))


def read_records(
    stream: io.BufferedReader, name: str, tally: Tally, unwanted: Callable[[bytes], bool] | None = None
) -> Iterator[Numbered]:
    """Yield a file's posts and comments, and count its `more` stubs. Those of a document are numbered in order.

    `unwanted` tells the lines of other subreddits, which are then not parsed.
    """
    for line, value in read_values(stream, name, tally, unwanted):
        if line and _is_plain(value):
            yield line, value
            continue
        for number, (kind, record) in enumerate(things_in(value), 1):
            if kind == "more":
                tally.left_out["more_stub"] += 1
            elif kind in ("t1", "t3", None):
                yield line or number, record


def read_values(
    stream: io.BufferedReader, name: str, tally: Tally, unwanted: Callable[[bytes], bool] | None = None
) -> Iterator[tuple[int | None, Any]]:
    """Yield the value of each line after its number, or a whole document after None."""
    head, text = open_text(stream, name)
    start = _PREAMBLE.sub("", head, count=1)
    if _is_document(start.encode()):
        yield None, parse_document(text, name)
        return
    if "\n" not in start.rstrip() and start.count("\r") > 1:
        text.reconfigure(newline="\r")
    lines = iter(partial(text.readline, MAX_RECORD_BYTES + 1), "")
    for number, line in enumerate(map(str.encode, lines), 1):  # orjson and the filter of subreddits work on UTF-8.
        if len(line) > MAX_RECORD_BYTES:
            raise InputError(f"{name}, line {number} is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB.")
        if unwanted and unwanted(line):
            tally.left_out["other_subreddit"] += 1
            continue
        try:
            value = orjson.loads(line)
        except orjson.JSONDecodeError as error:
            _refuse_if_too_deep(error, f"{name}, line {number}")
            if not line.strip(b" \t\r\n\0\x1a") or line.startswith((b"```", b"//", b"#")):
                continue
            value = _leniently(line)
        if isinstance(value, dict | list):
            yield number, value
        else:
            tally.fault("broken_line", name, number)


def parse_document(text: TextIO, name: str) -> Any:
    """Parse a whole JSON document."""
    content = text.read(MOST_BYTES + 1).encode()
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


def things_in(value: Any) -> Iterator[tuple[str | None, Record]]:
    """Yield the objects in listings, arrays and nested replies, in order, each with Reddit's `kind` if it has one."""
    pending: list[tuple[Any, str | None, Record]] = [(value, None, {})]
    while pending:
        value, kind, inherited = pending.pop()
        if isinstance(value, list):
            pending += ((member, None, inherited) for member in reversed(value))
        elif not isinstance(value, dict):
            continue
        elif "kind" in value and isinstance(value.get("data"), dict):
            pending.append((value["data"], value["kind"], inherited))
        elif kind in (None, "Listing") and (inner := _wrapped(value)):
            pending.append((inner, None, inherited | _place_by_post(inner)))
        elif kind != "Listing":
            posts = [value[key] for key in _ITS_POST if _is_post(value.get(key))]
            record = {**inherited, **_place_by_post(posts), **value}
            yield kind, record
            pending.append((value.get("replies") or value.get("comments"), None, _place_below(record)))
            pending.append((posts, None, {}))


def _is_plain(value: Any) -> bool:
    """Tell quickly a record that holds no other, as each line of a dump is."""
    if type(value) is not dict or "id" not in value or value.get("replies"):
        return False
    return "comments" not in value and "submission" not in value and "post" not in value


def _wrapped(value: Record) -> list[Any]:
    """Return what a wrapper holds: whatever has posts or comments in it, and else what stands under a usual key."""
    named = not value.keys().isdisjoint(_OF_A_RECORD)
    if _is_writing(value) or (named and not value.keys().isdisjoint(("replies", "comments", *_ITS_POST))):
        return []
    usual = () if named else _LISTS
    nested = ((key, inner) for key, inner in value.items() if isinstance(inner, dict | list))
    return [inner for key, inner in nested if key in usual or _holds_writings(inner, _MOST_WRAPPERS)]


def _holds_writings(value: Any, levels: int) -> bool:
    if isinstance(value, dict):
        return _is_writing(value) or (levels > 0 and any(_holds_writings(v, levels - 1) for v in value.values()))
    return isinstance(value, list) and levels > 0 and any(_holds_writings(v, levels - 1) for v in value)


def _is_writing(value: Record) -> bool:
    """A post or a comment has a time, and words."""
    fields = {_field(key) for key, cell in value.items() if not isinstance(cell, dict | list)}
    return "created_at" in fields and not fields.isdisjoint(("text", "title"))


@lru_cache(maxsize=4096)
def _field(key: str) -> str | None:
    return "text" if key == "comment" else field_of(column_name(key))


def _is_post(value: Any) -> bool:
    return isinstance(value, dict) and "title" in value and _is_writing(value)


def _place_by_post(values: list[Any]) -> Record:
    """Comments that have one post beside or inside them belong to it."""
    posts = [value for value in values if _is_post(value)]
    return {"link_id": _place_below(posts[0])["link_id"]} if len(posts) == 1 else {}


def _place_below(record: Record) -> Record:
    """Scripts that nest replies often leave out the ids that the nesting implies."""
    if "title" in record:
        return {"link_id": record.get("id") or record.get("post_id") or record.get("permalink"), "parent_id": None}
    return {"link_id": record.get("link_id"), "parent_id": record.get("id") or record.get("comment_id")}


def _is_document(head: bytes) -> bool:
    """A document is spread over its lines, or is one line too long to see the end of."""
    lines = head.splitlines()[:20]
    if len(lines) == 1:
        return bool(_WRAPPER.match(head))
    candidates = lines[:1] if head.startswith(b"[") else [line for line in lines if line.startswith(b"{")]
    return head.startswith((b"[", b"{")) and not any(_leniently(line) for line in candidates)


def _leniently(line: bytes) -> Any:
    """Parse what orjson will not, and real dumps hold: NULs before a line, NaN, half an emoji."""
    try:
        return json.loads(line.strip(b"\0\r\n\t ,"), strict=False)
    except (ValueError, RecursionError):
        return None


def _refuse_if_too_deep(error: orjson.JSONDecodeError, place: str) -> None:
    if "depth" in error.msg or "recursion" in error.msg:
        raise InputError(f"{place} is nested more than {_MAX_NESTING:,} levels deep, which is the limit.") from None


def in_frames(records: Iterable[Numbered], reads: Callable[[str], bool]) -> Iterator[tuple[list[str], pl.DataFrame]]:
    """Yield the names of all columns so far, and a frame of those that are read: trimmed, null if empty, with `line`.

    Each record is let go as soon as its cells are taken: holding a batch of them costs three times the time.
    """
    remaining, seen, taken = iter(records), set[str](), list[str]()

    def row(line: int, record: Record) -> tuple[Any, ...]:
        if not seen.issuperset(record):
            taken.extend(sorted(key for key in record.keys() - seen if reads(column_name(key))))
            seen.update(record)
        return line, *map(record.get, taken)

    while rows := list(starmap(row, islice(remaining, BATCH_ROWS))):
        lines, *cells = zip_longest(*rows)
        columns: dict[str, pl.Series] = {}
        for name, column in zip(map(column_name, taken), map(_as_text, cells), strict=True):
            columns[name] = columns[name].fill_null(column) if name in columns else column
        frame = pl.DataFrame({**columns, "line": pl.Series(lines, dtype=INTEGER)})
        yield sorted({*map(column_name, seen)}), frame.with_columns(pl.col(TEXT).str.strip_chars().replace("", None))


def _as_text(cells: Sequence[Any]) -> pl.Series:
    kinds = {*map(type, cells)} - {type(None)}
    with suppress(TypeError, UnicodeError, OverflowError):
        if len(kinds) < 2 and kinds <= {str, int, bool}:
            return pl.Series(cells).cast(TEXT)
    return pl.Series([*map(_text, cells)], dtype=TEXT)


def _text(cell: Any) -> str | None:
    if isinstance(cell, dict):
        cell = cell.get("name") or cell.get("display_name") or cell.get("id")
    if cell is None or cell != cell or isinstance(cell, dict | list):
        return None
    return str(cell).encode(errors="replace").decode()  # A text that was cut inside an emoji ends in half a pair.
