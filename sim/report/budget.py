"""Keeps each part of the page within its share of 10 MB."""

from collections.abc import Iterable
from typing import TypeVar

import orjson
import polars as pl

Item = TypeVar("Item")

_ESCAPED = b"<>&\"'"


def within(items: Iterable[Item], size: int) -> list[Item]:
    """Return as many of the first items as fit a number of bytes, however the page escapes them."""
    kept = []
    for item in items:
        encoded = orjson.dumps(item)
        size -= len(encoded) + 5 * (len(encoded) - len(encoded.translate(None, _ESCAPED)))
        if size < 0:
            break
        kept.append(item)
    return kept


def clipped(frame: pl.LazyFrame, characters: int) -> pl.LazyFrame:
    """Shorten every text of a frame, and mark where."""
    text = pl.col(pl.String)
    return frame.with_columns(
        pl.when(text.str.len_chars() > characters).then(text.str.head(characters) + "…").otherwise(text)
    )
