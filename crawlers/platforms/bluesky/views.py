"""Reads Bluesky's views of posts, wherever they lie in an answer. A reply is a comment."""

import re
from collections.abc import Iterator
from typing import Any

from crawlers.assembly.items import Writing, item_id
from crawlers.tally import Tally

SIGN = re.compile(rb'"uri"\s*:\s*"at:\\?/')
"""Tells Bluesky's JSON from any other."""

_COMMUNITY = "bsky.app"
_ACCOUNT = r"did:[a-z]+:[\w.:-]*\w|[a-z0-9-]+(?:\.[a-z0-9-]+)+"
_NAMED = re.compile(rf"(?i)(?:(?<![\w@])@|(?:https?://)?bsky\.app/profile/)({_ACCOUNT})")
_NOT_FOR_STRANGERS = "!no-unauthenticated"
"""The label by which an account asks not to be shown to those who have not signed in."""


def writings(value: Any, tally: Tally) -> Iterator[Writing]:
    """Yield the posts and replies of a JSON value."""
    return map(_writing, _views(value, tally))


def post_id(uri: str) -> str:
    """Return a post's id in the corpus. Its URI would name its author."""
    return item_id(uri.rpartition("/")[2], uri)


def account(author: dict[str, Any]) -> str:
    """Return an account's handle. All whose handles have lapsed share one, so those go by their DID."""
    handle = author.get("handle", "handle.invalid")
    return str(author["did"] if handle == "handle.invalid" else handle)


def _views(value: Any, tally: Tally) -> Iterator[dict[str, Any]]:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += value
        elif not isinstance(value, dict):
            continue
        elif {"uri", "author", "record"} <= value.keys():
            yield value
        elif "uri" in value and (value.get("blocked") or _either(value, "notFound", "not_found")):
            tally.left_out["post_withheld"] += 1
        else:
            pending += (inner for key, inner in value.items() if key != "threadgate")


def _writing(view: dict[str, Any]) -> Writing:
    record, name = view["record"], post_id(view["uri"])
    # `createdAt` is whatever the author's own program says, so the server's time comes first.
    written = _either(view, "indexedAt", "indexed_at") or _either(record, "createdAt", "created_at")
    writing = Writing(name, name, written, community=_COMMUNITY)
    writing.author_id = account(view["author"])
    writing.score = 1 + (_either(view, "likeCount", "like_count") or 0)
    text = _NAMED.sub(r"u/@\1", record.get("text", ""))
    if reply := record.get("reply"):
        root, parent = post_id(reply["root"]["uri"]), post_id(reply["parent"]["uri"])
        writing.post_id = root
        writing.parent_id = None if parent == root else parent
        writing.text = text
    else:
        writing.title = text or "[no text]"
        writing.is_text = not record.get("embed")
    labels = {label.get("val") for label in view["author"].get("labels") or ()}
    return writing.withdrawn() if _NOT_FOR_STRANGERS in labels else writing


def _either(values: dict[str, Any], name: str, in_python: str) -> Any:
    """The `atproto` package saves the same fields under other names."""
    return values.get(name, values.get(in_python))
