"""Finds the posts and comments in a JSON value: in listings, in wrappers, and inside one another."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from crawlers.platforms.reddit.wording import field_of
from storage.inputs.headers import column_name

Record = dict[str, Any]

_LISTS = ("children", "things", "posts", "submissions", "comments", "data", "json")
_OF_A_RECORD = ("id", "title", "body", "post_id", "comment_id")
_ITS_POST = ("submission", "post")
_MOST_WRAPPERS = 5


def is_plain(value: Any) -> bool:
    """Tell quickly a record that holds no other, as each line of a dump is."""
    if type(value) is not dict or "id" not in value or value.get("replies"):
        return False
    return "comments" not in value and "submission" not in value and "post" not in value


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
