"""The one reader of users' tables: CSV, TSV, Excel, parquet, SPSS and Stata, as people save them."""

import io
import logging
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from storage.errors import InputError, suggest
from storage.inputs.encodings import HEAD_BYTES, read_bytes
from storage.inputs.sheets import Sheet, column_name, read_sheets

MISSING = frozenset({"", "na", "n/a", "nan", "null", "none", "-", "#n/a", "<na>"})
"""How people and programs write that a number is missing, in lower case."""

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?", re.IGNORECASE)
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+([^\d{mark}]\d+)?") for mark in ",."}
_FRACTION = re.compile(r"[+-]?(?:0([.,])\d+|\d+([.,])(?:\d{1,2}|\d{4,}))")
_SUMMARY = re.compile(r"(?i)((grand )?totals?|sum|mean|average):?")

log = logging.getLogger("threadsim")


@dataclass(frozen=True)
class UserRow:
    """One row, which knows where it stands."""

    source: str
    line: int
    cells: Mapping[str, str]
    decimal_mark: str | None
    """`,` or `.`, if the table's numbers show which it uses."""
    labels: Mapping[str, Mapping[str, str]]
    """As in `Sheet`."""

    def __getitem__(self, column: str | None) -> str:
        """Return a cell's text, trimmed, or the label of its code. It is empty if the table lacks the column."""
        name = column_name(column or "")
        cell = self.cells.get(name, "")
        return self.labels.get(name, {}).get(cell, cell)

    def number(self, column: str | None) -> float | None:
        """Return a cell's finite number, or None if it is empty or says that it is missing."""
        try:
            return parse_number(self.cells.get(column_name(column or ""), ""), self.decimal_mark)
        except ValueError as error:
            raise self.error(f"{column} {error}") from None

    def error(self, problem: str) -> InputError:
        """Return an error, to be raised, that starts with the file and the line."""
        return InputError(f"{self.source}, line {self.line}: {problem}")


@dataclass(frozen=True)
class UserTable:
    """A table with at least one row. Column names are in lower case, with `_` between words."""

    source: str
    columns: tuple[str, ...]
    rows: tuple[UserRow, ...]

    def find(self, *names: str) -> str | None:
        """Return the first of the names that is a column."""
        return next((column for column in map(column_name, names) if column in self.columns), None)

    def column(self, *names: str) -> str:
        """Return the first of the names that is a column, and refuse a table that has none of them."""
        if found := self.find(*names):
            return found
        others = f" (or {', '.join(names[1:])})" if names[1:] else ""
        raise InputError(f"{self.source} has no column '{names[0]}'{others}. {suggest(names[0], self.columns)}")


def read_table(path: Path, expected: Collection[str] = ()) -> UserTable:
    """Read a table whole, by its content and not by its name.

    The `expected` column names tell the header from a title above it, and pick a workbook's sheet.
    """
    known = {column_name(name) for name in expected}
    try:
        stream: io.BufferedReader = io.BufferedReader(io.BytesIO(read_bytes(path)), HEAD_BYTES)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    sheets = [sheet for sheet in read_sheets(path, stream, known) if sheet.columns]
    if not sheets:
        raise InputError(f"{path} is empty.")
    return _whole(max(sheets, key=lambda sheet: len(known.intersection(sheet.columns))))


def _whole(sheet: Sheet) -> UserTable:
    rows = {}
    for line, cells in sheet.rows:
        if cells is None:
            raise InputError(
                f"{sheet.name}, line {line} does not fit the header's {len(sheet.columns)} columns. "
                'Put a text that holds the separator in "quotes", and double each quote inside it.'
            )
        rows[line] = {name: unicodedata.normalize("NFC", cells.get(name, "")).strip() for name in sheet.columns}
    if not rows:
        raise InputError(f"{sheet.name} has a header and no rows.")
    while len(rows) > 2 and _sums_up(rows[last := next(reversed(rows))].values()):
        log.warning(f"{sheet.name}, line {last} sums up the rows above it, and is left out.")
        del rows[last]
    mark = _decimal_mark(cell for cells in rows.values() for cell in cells.values())
    placed = (UserRow(sheet.name, line, cells, mark, sheet.labels) for line, cells in rows.items())
    return UserTable(sheet.name, sheet.columns, tuple(placed))


def _sums_up(cells: Iterable[str]) -> bool:
    """Tell a row that has a word such as `Total`, and then only numbers."""
    first, *rest = [*filter(None, cells)] or [""]
    return bool(_SUMMARY.fullmatch(first) and rest) and not any(map(str.isalpha, "".join(rest)))


def _decimal_mark(cells: Iterable[str]) -> str | None:
    marks = {match[1] or match[2] for cell in cells if (match := _FRACTION.fullmatch(cell))}
    return marks.pop() if len(marks) == 1 else None


def parse_number(text: str, decimal_mark: str | None = None) -> float | None:
    """Read a number as people write it, such as `3,5`, `1 200`, `(4)` or `25%`. Return None if it is missing.

    Raises:
        ValueError: With the end of a sentence that says why not.
    """
    plain = re.sub(r"(?<=\d)[ '’](?=\d{3})", "", unicodedata.normalize("NFKC", text).strip().replace("−", "-"))
    if plain.lower() in MISSING:
        return None
    plain = re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", plain)
    scale, plain = (100, plain[:-1].strip()) if plain.endswith("%") else (1, plain)
    if _GROUPED[","].fullmatch(plain):
        if decimal_mark is None and plain.count(",") == 1 and "." not in plain:
            raise ValueError(f"is {text!r}: write {plain.replace(',', '')} or {plain.replace(',', '.')}, as you mean.")
        if decimal_mark != "," or plain.count(",") > 1 or "." in plain:
            plain = plain.replace(",", "")
    elif _GROUPED["."].fullmatch(plain) and (decimal_mark == "," or plain.count(".") > 1 or "," in plain):
        plain = plain.replace(".", "")
    plain = plain.replace(",", ".")
    if not _PLAIN.fullmatch(plain):
        raise ValueError(f"should be a number, not {text!r:.60}.")
    return float(plain) / scale
