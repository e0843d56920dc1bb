"""Gathers records into frames of text. Only the wanted columns are ever taken from a record."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import polars as pl

from crawlers.platforms.reddit.json_records import Numbered
from storage.inputs.sheets import column_name
from storage.tables import INTEGER, TEXT

BATCH_ROWS = 20_000


class Batches:
    """Each record is let go as soon as its cells are taken: holding a batch of them costs three times the time."""

    def __init__(self, reads: Callable[[str], bool]) -> None:
        self._reads = reads
        self._seen: set[str] = set()
        self._taken: list[str] = []

    @property
    def names(self) -> list[str]:
        """The names of all the columns so far, known or not."""
        return sorted({*map(column_name, self._seen)})

    def of(self, records: Iterable[Numbered]) -> Iterator[pl.DataFrame]:
        """Yield frames of trimmed cells, null where empty, and `line`."""
        remaining = iter(records)
        while cells := self._cells(islice(remaining, BATCH_ROWS)):
            width, columns = len(self._taken) + 1, dict[str, pl.Series]()
            for place, name in enumerate(map(column_name, self._taken), 1):
                column = _as_text(cells[place::width])
                columns[name] = columns[name].fill_null(column) if name in columns else column
            frame = pl.DataFrame({**columns, "line": pl.Series(cells[::width], dtype=INTEGER)})
            yield frame.with_columns(pl.col(TEXT).str.strip_chars().replace("", None))

    def _cells(self, records: Iterable[Numbered]) -> list[Any]:
        """Return each record's line and cells, all in one list, which spares the garbage collector a tuple for each."""
        seen = self._seen
        taken = self._taken
        cells = list[Any]()
        for line, record in records:
            if not seen.issuperset(record):
                new = sorted(key for key in record.keys() - seen if self._reads(column_name(key)))
                cells = _widened(cells, len(taken) + 1, len(new)) if new else cells
                taken += new
                seen.update(record)
            cells.append(line)
            cells += map(record.get, taken)
        return cells


def _widened(cells: list[Any], width: int, more: int) -> list[Any]:
    return [cell for start in range(0, len(cells), width) for cell in cells[start : start + width] + [None] * more]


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
