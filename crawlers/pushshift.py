"""Reads Pushshift-form dumps: one JSON object a line, plain or compressed with zstd."""

import html
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson
import zstandard

from storage.errors import InputError
from storage.tables import Row

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_GONE = {"", "[deleted]", "[removed]"}


def read_dump(path: Path, left_out: Counter[str]) -> Iterator[Row]:
    """Yield a dump's posts and comments as corpus rows, and count the lines that are neither."""
    for line in _lines(path):
        if not line.strip():
            continue
        try:
            item = orjson.loads(line.removeprefix(b"\xef\xbb\xbf"))
            yield _post(item) if "title" in item else _comment(item)
        except (ValueError, KeyError, TypeError, AttributeError):
            left_out["broken_line"] += 1


def _lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as stream:
        if not stream.peek(4).startswith(_ZSTD_MAGIC):
            yield from stream
            return
        # The monthly dumps are compressed with a 2 GiB window, which zstd refuses by default.
        unpacker = zstandard.ZstdDecompressor(max_window_size=2**31).decompressobj()
        rest = b""
        try:
            while chunk := stream.read(2**20):
                *lines, rest = (rest + unpacker.decompress(chunk)).split(b"\n")
                yield from lines
        except zstandard.ZstdError as error:
            raise InputError(f"{path} is damaged: {error}. Download it again.") from None
        if not unpacker.eof:
            raise InputError(f"{path} is cut short. Download it again.")
        yield rest


def _post(item: dict[str, Any]) -> Row:
    content = {"title": html.unescape(item["title"]), "text": _text(item.get("selftext"))}
    content["is_text"] = item.get("is_self")
    return {"post_id": _bare(item["id"]), "community": item.get("subreddit"), **content, **_common(item)}


def _comment(item: dict[str, Any]) -> Row:
    post_id, parent = _bare(item["link_id"]), item["parent_id"]
    return {
        "comment_id": _bare(item["id"]),
        "post_id": post_id,
        "parent_id": None if parent in (post_id, f"t3_{post_id}") else _bare(parent),
        "text": _text(item["body"]),
        **_common(item),
    }


def _common(item: dict[str, Any]) -> Row:
    author, score = item.get("author") or "", item.get("score")
    return {
        "author_id": None if author in _GONE else author,
        "created_at": int(float(item["created_utc"]) * 1_000_000),
        "score": None if score is None else int(score),
    }


def _bare(fullname: str) -> str:
    return fullname.removeprefix("t1_").removeprefix("t3_")


def _text(text: str | None) -> str | None:
    return None if text is None or text.strip() in _GONE else html.unescape(text)
