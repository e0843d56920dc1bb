"""The one reader of users' tables: CSV, TSV, Excel, parquet, SPSS and Stata, as people save them.

What a column's cells mean (a number, yes or no, or no answer) is decided once, from all of them.
"""

import io
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from storage.errors import InputError, suggest
from storage.inputs.encodings import HEAD_BYTES, read_bytes
from storage.inputs.sheets import Sheet, column_name, read_sheets

NO_ANSWER = frozenset({"", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "#null!", "\\n"})
"""How people and programs write an empty cell, in lower case."""
MISSING = NO_ANSWER | {"none"}
"""How a missing number is written. Elsewhere "none" is an answer, as to a question about religion."""

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?", re.IGNORECASE)
_FRACTION = re.compile(r"[+-]?(?:0([.,])\d+|\d+([.,])(?:\d{1,2}|\d{4,}|\d+[eE][+-]?\d+))")
_SCIENTIFIC = re.compile(r"(?i)[+-]?\d([.,]\d+e[+-]?|e[+-])\d{1,2}")
"""As programs write it. A name such as `4E2` or `12e45` does not fit."""
_HALF_WIDTH = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
_WHOLE = re.compile(r"-?\d+(\.0)?")
_YES_OF = {"false": "true", "no": "yes", "f": "t", "n": "y", "falsch": "wahr", "faux": "vrai", "nein": "ja"}
_NUMBERING = re.compile(r"^\(?-?\d+[.:)] ")
_CODE = re.compile(r"-[1-9]|[7-9]|-?(66+|77+|88+|9+[6-9])")
_EVASION = re.compile(
    r"(i )?(do ?n[o']?t know|prefer not to|rather not say|can'?t choose)|(dk|refus(ed|al)|declined|skipped|missing)\b"
    r"|no (answer|response|data)|not (applicable|asked|answered|available)|inap(plicable)?\b"
    r"|data_expired|consent_revoked|\.[a-z]$|#.+[!?]$|\?+$"
)
_LONGEST_EVASION = 80
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+([^\d{mark}]\d+)?") for mark in ",."}
_SUMMARY = re.compile(r"(?i)((grand )?totals?|sum|mean|average):?")

log = logging.getLogger("threadsim")


class Value(NamedTuple):
    """One cell."""

    text: str = ""
    """As a person reads it: the label of its code, if the file has one."""
    code: str = ""
    """As it is stored."""
    decimal_mark: str | None = None
    true: bool = False
    """What it is in a condition."""

    def number(self) -> float:
        """Return its code as a number, or raise a ValueError as `parse_number` does."""
        if (number := parse_number(self.code, self.decimal_mark)) is None:
            raise ValueError(f"should be a number, not {self.text!r}.")
        return number

    def is_among(self, spellings: Iterable[str]) -> bool:
        """Tell whether its text or its code is one of some that a user typed."""
        return not {_plain(self.text), _plain(self.code)}.isdisjoint(map(_plain, spellings))


@dataclass(frozen=True)
class UserRow:
    """One row, which knows where it stands."""

    source: str
    line: int
    cells: Mapping[str, Value]

    def value(self, column: str | None) -> Value:
        """Return a cell. It is empty if the table lacks the column."""
        return self.cells.get(column_name(column or ""), Value())

    def __getitem__(self, column: str | None) -> str:
        """Return a cell's text, trimmed, or the label of its code."""
        return self.value(column).text

    def number(self, column: str | None) -> float | None:
        """Return a cell's finite number, or None if it is empty or says that it is missing."""
        value = self.value(column)
        try:
            return parse_number(value.code, value.decimal_mark)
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

    def emptied(self, missing: Mapping[str, Sequence[str]], used: Iterable[str]) -> "UserTable":
        """Empty the cells that hold no answer, or what `missing` lists for their column. Count those of `used` ones."""
        gone = {}
        for column, declared in missing.items():
            counts = Counter(row.cells[column] for row in self.rows)
            gone[column] = {v: n for v, n in counts.items() if v.text.lower() in NO_ANSWER or v.is_among(declared)}
        counted = dict.fromkeys(map(column_name, used))
        said = [f"{n:,} in {c} ({value.text or 'empty'})" for c in counted for value, n in gone.get(c, {}).items()]
        log.info("%s: %s rows are read. Missing: %s.", self.source, f"{len(self.rows):,}", ", ".join(said) or "nothing")
        cells = ({c: Value() if v in gone.get(c, ()) else v for c, v in row.cells.items()} for row in self.rows)
        return replace(self, rows=tuple(replace(row, cells=own) for row, own in zip(self.rows, cells, strict=True)))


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
    seen = {name: {cells[name] for cells in rows.values()} for name in sheet.columns}
    mark = _decimal_mark(cell for cells in seen.values() for cell in cells if not _could_be_choices(cell))
    values = {name: _values_of(cells, sheet.labels.get(name, {}), mark) for name, cells in seen.items()}
    placed = (UserRow(sheet.name, line, {c: values[c][cells[c]] for c in cells}) for line, cells in rows.items())
    return UserTable(sheet.name, sheet.columns, tuple(placed))


def _sums_up(cells: Iterable[str]) -> bool:
    """Tell a row that has a word such as `Total`, and then only numbers."""
    first, *rest = [*filter(None, cells)] or [""]
    return bool(_SUMMARY.fullmatch(first) and rest) and not any(map(str.isalpha, "".join(rest)))


def _values_of(cells: set[str], labels: Mapping[str, str], usual_mark: str | None) -> dict[str, Value]:
    """Return the value of each cell of a column. pandas stores whole numbers with a gap as 31.0, 58.0 and so on."""
    given = {cell for cell in cells if cell.lower() not in NO_ANSWER}
    codes = {cell: _in_plain_digits(cell) for cell in cells}
    if all(_WHOLE.fullmatch(codes[cell]) for cell in given):
        codes = {cell: code.removesuffix(".0") for cell, code in codes.items()}
    words = {cell: _NUMBERING.sub("", _plain(labels.get(code, code))) for cell, code in codes.items()}
    said = {words[cell] for cell in given}
    false = {"", "0", *(no for no, yes in _YES_OF.items() if yes in said or len(said) == 1)}
    if given == {"0", "1"}:
        false.add(words["0"])
    mark = _decimal_mark(given) or usual_mark
    return {cell: Value(labels.get(code, code), code, mark, words[cell] not in false) for cell, code in codes.items()}


def _in_plain_digits(cell: str) -> str:
    """Write a number without full-width signs or an exponent. The rest stays as typed, such as the zero of 01234."""
    narrow = cell.translate(_HALF_WIDTH)
    if _SCIENTIFIC.fullmatch(narrow):
        number = f"{Decimal(narrow.replace(',', '.')).normalize():f}"
        return number.replace(".", ",") if "," in narrow else number
    return narrow if re.fullmatch(r"[+-]?\d[\d.,]*%?", narrow) else cell


def _plain(text: str) -> str:
    return re.sub(r"(?<=\d)[.,]00?$", "", text.lower().replace("’", "'").replace("−", "-"))


def like_no_answer(values: Collection[Value]) -> list[Value]:
    """Return those of a column's values that surveys write for "no answer": their phrases, and their codes."""
    numbers = {value: float(_plain(value.code)) for value in values if _NUMBER.fullmatch(_plain(value.code))}
    apart = _codes_apart(set(numbers.values()))
    # A label makes an answer of a code such as 9 or 97, which often stands for "Other".
    found = {value for value, n in numbers.items() if n in apart and (value.text == value.code or not 0 < n < 98)}
    found |= {value for value in set(values) if _EVASION.match(_NUMBERING.sub("", _plain(value.text)))}
    words = [value for value in values if not re.search(r"\d", value.code)]
    if len(words) < len(values) / 2:
        found.update(words)
    return [value for value in dict.fromkeys(values) if value in found and len(value.text) <= _LONGEST_EVASION]


def _codes_apart(numbers: set[float]) -> set[float]:
    """A number such as 9, 98 or -1 is a code if it stands apart from the others, and an answer if it continues them."""
    answers = {number for number in numbers if not _CODE.fullmatch(f"{number:.15g}")}
    for code in sorted(number for number in numbers - answers if number > 0):
        top = max(answers, default=code)
        past_a_full_scale = 1 < top == len(answers - {0}) < code - 1
        if not (past_a_full_scale or code > max(3 * top, 9) or code > max(top + 3, 95)):
            answers.add(code)
    bipolar = 0 in answers and all(-answer in numbers for answer in answers)
    floor = -max(answers) if bipolar else 3 * min(answers | {0})
    return {code for code in numbers - answers if not floor <= code <= 0}


def _decimal_mark(cells: Iterable[str]) -> str | None:
    """Return `,` or `.`, if some numbers show which they use."""
    marks = {match[1] or match[2] for cell in cells if (match := _FRACTION.fullmatch(cell.translate(_HALF_WIDTH)))}
    return marks.pop() if len(marks) == 1 else None


def _could_be_choices(cell: str) -> bool:
    """Survey programs write the first and the third of several answers as `1,3`."""
    pair = re.fullmatch(r"([1-9]\d?),([1-9]\d?)", cell)
    return bool(pair and int(pair[1]) < int(pair[2]))


def parse_number(text: str, decimal_mark: str | None = None) -> float | None:
    """Read a number as people write it, such as `3,5`, `1 200`, `(4)` or `25%`. Return None if it is missing.

    Any other text raises a ValueError, with the end of a sentence that says why.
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
    if not _NUMBER.fullmatch(plain):
        raise ValueError(f"should be a number, not {text!r:.60}.")
    return float(plain) / scale
