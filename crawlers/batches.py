"""Gathers records into frames of text. Only the known columns are ever taken from a record."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from typing import Any

import polars as pl

from crawlers.json_records import Numbered
from storage.sheets import column_name
from storage.tables import INTEGER, TEXT

BATCH_ROWS = 20_000


class Batches:
    """Each record is let go as soon as its cells are taken: holding a batch of them costs three times the time."""

    def __init__(self, known: Collection[str]) -> None:
        self._known = known
        self._seen: set[str] = set()
        self._taken: list[str] = []

    @property
    def names(self) -> list[str]:
        """The names of all the columns so far, known or not."""
        return sorted({*map(column_name, self._seen)})

    def of(self, records: Iterable[Numbered]) -> Iterator[pl.DataFrame]:
        """Yield frames of trimmed cells, null where empty, and `line`."""
        rows = self._rows(records)
        while batch := list(islice(rows, BATCH_ROWS)):
            lines, *columns = zip_longest(*batch)
            cells: dict[str, pl.Series] = {}
            for name, column in zip(map(column_name, self._taken), map(_as_text, columns), strict=False):
                cells[name] = cells[name].fill_null(column) if name in cells else column
            frame = pl.DataFrame({**cells, "line": pl.Series(lines, dtype=INTEGER)})
            yield frame.with_columns(pl.col(TEXT).str.strip_chars().replace("", None))

    def _rows(self, records: Iterable[Numbered]) -> Iterator[tuple[Any, ...]]:
        seen, taken = self._seen, self._taken
        for line, record in records:
            if not seen.issuperset(record):
                taken += sorted(key for key in record.keys() - seen if column_name(key) in self._known)
                seen.update(record)
            yield line, *map(record.get, taken)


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
