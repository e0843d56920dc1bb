"""Addresses, and the parts of a page as plain values. web/blocks.js draws each, and treats all text as text."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias
from urllib.parse import parse_qsl, urlencode

import polars as pl

from storage.errors import InputError

HOME = "results"

Block: TypeAlias = dict[str, Any]
Inline: TypeAlias = str | Block | None
"""Words, or a link or badge among words."""


@dataclass(frozen=True)
class Address:
    """A view, and what it shows. The page keeps it after the `#`, so Back and bookmarks work."""

    view: str = HOME
    place: int = 0
    """Which of the run's variants and seeds, counted together."""
    key: str = ""
    """The one thread, agent or other item; empty for the list of them."""
    start: int = 0
    """How many rows are skipped."""
    find: str = ""
    """Words that the list is narrowed to."""

    def __str__(self) -> str:
        given = {name: value for name, value in vars(self).items() if value and name != "view"}
        return f"{self.view}?{urlencode(given)}" if given else self.view

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read what `str` wrote, or raise `InputError`."""
        view, _, query = text.partition("?")
        given = dict(parse_qsl(query))
        place, start = (given.get(name, "0") for name in ("place", "start"))
        if not all(number.isdecimal() and len(number) < 10 for number in (place, start)):
            raise InputError("This run has no such page.")
        return cls(view or HOME, int(place), given.get("key", ""), int(start), given.get("find", ""))


def link(words: str, to: Address) -> Block:
    """Words that lead to an address. In a file that lacks that page they are plain words."""
    return {"text": words, "to": str(to)}


def agent_link(agent: str, place: int, names: Mapping[str, str]) -> Block:
    """An agent's name, or else its id, which leads to its page."""
    return link(names.get(agent, agent), Address("agents", place, agent))


def item_link(words: str, place: int, item: Mapping[str, Any]) -> Block:
    """Words that lead to a post or a comment, in its own arm. `item` has its arm, post_id and comment_id."""
    sought = urlencode({"arm": item["arm"], "item": item.get("comment_id") or ""})
    return {"text": words, "to": f"{Address('threads', place, item['post_id'])};{sought}"}


def badge(words: str, style: str = "") -> Block:
    """A short label."""
    return {"text": words, "badge": style}


def title(words: str, style: str = "") -> Block:
    """The page's one heading."""
    return {"type": "title", "text": words, "style": style}


def text(*parts: Inline, style: str = "") -> Block:
    """A paragraph. The styles are `aside`, `note` and `lead`."""
    return {"type": "text", "parts": [part for part in parts if part], "style": style}


def aside(*parts: Inline) -> Block:
    """A paragraph in small print."""
    return text(*parts, style="aside")


def section(heading: str, blocks: Iterable[Block | None], style: str = "") -> Block | None:
    """Blocks under a heading, or None if there are none. The styles are `card` and `folded`."""
    inner = present(blocks)
    return {"type": "section", "heading": heading, "blocks": inner, "style": style} if inner else None


def columns(blocks: Iterable[Block | None], style: str = "") -> Block | None:
    """Blocks side by side where there is room, or None if there are none. The style `wide` gives each more."""
    inner = present(blocks)
    return {"type": "columns", "blocks": inner, "style": style} if inner else None


def table(header: Sequence[str], rows: Iterable[Sequence[Inline]], numbers: Iterable[str] = ()) -> Block | None:
    """A table, or None if it has no rows. `numbers` names the columns that are set to the right."""
    cells, numeric = [list(row) for row in rows], set(numbers)
    block = {"type": "table", "header": list(header), "rows": cells, "numbers": [name in numeric for name in header]}
    return block if cells else None


def frame(rows: pl.DataFrame, number: Callable[[Any], str] = "{:,}".format, missing: str = "") -> Block | None:
    """A frame as a table. `number` writes the cells of its numeric columns."""
    writers = {column.name: number if column.dtype.is_numeric() else str for column in rows}
    cells = ([missing if one is None else writers[name](one) for name, one in row.items()] for row in rows.to_dicts())
    return table(rows.columns, cells, (name for name in writers if writers[name] is number))


def quote(byline: Iterable[Inline], words: str | None, style: str = "", context: str | None = None) -> Block:
    """Something that was said, with who said it, and perhaps what it answered."""
    return {"type": "quote", "byline": [p for p in byline if p], "text": words, "style": style, "context": context}


def figure(value: str, remark: str) -> Block:
    """One number in large type."""
    return {"type": "figure", "value": value, "remark": remark}


def chart(kind: str, heading: str, points: Sequence[dict[str, Any]], /, **options: Any) -> Block | None:
    """A picture, or None if it has no points. web/kinds.js says which fields and options each kind takes."""
    return {"type": "chart", "kind": kind, "title": heading, "points": points, **options} if points else None


def picker(label: str, options: Sequence[tuple[str, Address]], chosen: Address) -> Block | None:
    """A choice between addresses, or None if there is only one."""
    choices = [link(words, to) for words, to in options]
    return {"type": "picker", "label": label, "options": choices, "chosen": str(chosen)} if len(options) > 1 else None


def pager(at: Address, size: int, total: int) -> Block | None:
    """Links to the rows before and after, or None if all are shown."""
    before = at.start > 0 and str(replace(at, start=max(0, at.start - size)))
    after = at.start + size < total and str(replace(at, start=at.start + size))
    return {"type": "pager", "before": before, "after": after} if before or after else None


def present(blocks: Iterable[Block | None]) -> list[Block]:
    """Leave out the blocks that had nothing to show."""
    return [block for block in blocks if block]
