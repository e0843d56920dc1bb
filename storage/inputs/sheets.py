"""Streams the rows of a CSV, TSV, Excel or parquet file, from its header on. `user_tables` is the plainer way in."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import polars as pl

from storage.errors import InputError
from storage.inputs.encodings import detect_encoding

MAX_RECORD_BYTES = 16 * 2**20
"""The most that one line or cell may hold. Reddit's longest texts are a hundredth of it."""

HEAD_BYTES = 2**20
_HEADER_WITHIN_ROWS = 50
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET = b"PAR1"
_DIALECTS = ((",", True), (";", True), ("\t", True), ("\t", False), ("|", True))
"""Each delimiter, and whether quotes enclose cells. Scripts often write TSV without."""

_Cells = tuple[int, list[str] | None]


@dataclass(frozen=True)
class Sheet:
    """One table of a file. Its rows can be gone through once."""

    name: str
    columns: tuple[str, ...]
    """As `column_name` spells them."""
    rows: Iterator[tuple[int, dict[str, str] | None]]
    """Each row's line number and its cells as text; None for a row that is too long or badly quoted.

    A row that ends early lacks its last columns.
    """


def column_name(header: str) -> str:
    """Spell a header one way: `Post ID`, `post-id` and `postId` all become `post_id`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", header))
    return re.sub(r"[\W_]+", "_", words.lower()).strip("_")


def is_binary_table(head: bytes) -> bool:
    """Tell a workbook or a parquet file by its first bytes."""
    return head.startswith((*_WORKBOOKS, _PARQUET))


def read_sheets(
    path: Path, stream: io.BufferedReader, expected: Collection[str], *, only_expected: bool = False
) -> Iterator[Sheet]:
    """Yield a file's tables: one, or a workbook's sheets.

    Args:
        path: The file.
        stream: Its content, unpacked, with a buffer of `HEAD_BYTES`.
        expected: Column names. The header is the row that has most of them.
        only_expected: Pass over the cells of all other columns.
    """
    known = {column_name(name) for name in expected}
    wanted = known if only_expected else None
    head = stream.peek(HEAD_BYTES)
    if head.startswith(_PARQUET):
        yield _parquet(path, wanted)
    elif head.startswith(_WORKBOOKS):
        yield from (_below_header(name, rows, known, wanted) for name, rows in _workbook(path))
    else:
        yield _below_header(str(path), _delimited(str(path), stream, known), known, wanted)


def _below_header(name: str, rows: Iterator[_Cells], known: set[str], wanted: set[str] | None) -> Sheet:
    rows = ((line, cells) for line, cells in rows if cells is None or any(map(str.strip, cells)))
    top = list(islice(rows, _HEADER_WITHIN_ROWS))
    if not top:
        return Sheet(name, (), iter(()))
    position = _header_position([cells or [] for _, cells in top], known)
    line, header = top[position][0], [column_name(cell) for cell in top[position][1] or []]
    if twice := [column for column, count in Counter(header).items() if count > 1 and column in known]:
        raise InputError(f"{name}, line {line}: the column '{twice[0]}' stands twice. Rename or remove one.")
    places = {column: i for i, column in enumerate(header) if column and (wanted is None or column in wanted)}

    def named(cells: list[str] | None) -> dict[str, str] | None:
        if cells is None or any(map(str.strip, cells[len(header) :])):
            return None
        return {column: cells[i] for column, i in places.items() if i < len(cells)}

    # A header that comes again is what joining two exports leaves.
    body = ((line, named(cells)) for line, cells in chain(top[position + 1 :], rows) if cells != top[position][1])
    return Sheet(name, tuple(dict.fromkeys(filter(None, header))), body)


def _header_position(rows: list[list[str]], known: set[str]) -> int:
    matches = [_matches(cells, known) for cells in rows]
    if any(matches):
        return matches.index(max(matches))
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    usual = max(filled, key=lambda count: (filled.count(count), count))
    return next(position for position, count in enumerate(filled) if count >= usual)


def _matches(cells: Iterable[str], known: set[str]) -> int:
    return len(known & {column_name(cell) for cell in cells if len(cell) < 100})


def _delimited(name: str, stream: io.BufferedReader, known: set[str]) -> Iterator[_Cells]:
    head = stream.peek(HEAD_BYTES)
    encoding = detect_encoding(head, name)
    sample = head.decode(encoding, "replace")[: 2**17]
    newline = None if re.match(r"[^\r\n]*\r(?!\r?\n)", sample) else "\n"
    if len(re.findall("[\x01-\x08\x0e-\x1a]", sample)) > 2 + len(sample) / 50:
        raise InputError(f"{name} is not a table. Save it as CSV, xlsx or parquet.")
    csv.field_size_limit(MAX_RECORD_BYTES)
    top = list(_lines(name, io.StringIO(sample, newline)))
    delimiter, quoted = max(_DIALECTS, key=lambda dialect: _fit(top, dialect[0], dialect[1], known))
    one_column = _fit(top, delimiter, quoted, known)[1] < 2
    lines = _lines(name, io.TextIOWrapper(stream, encoding, "replace", newline))
    try:
        for line, cells in _records(lines, delimiter, quoted, trim=not one_column):
            yield line, [delimiter.join(cells).rstrip(delimiter)] if one_column and cells else cells
    except EOFError as error:
        raise InputError(f"{name}, line {error}: a quote opens and never closes. Is the file cut short?") from None


def _lines(name: str, text: TextIO) -> Iterator[str]:
    """Where line feeds end the lines, a carriage return on its own is part of a text: R writes them unquoted."""
    number = 0
    while line := text.readline(MAX_RECORD_BYTES):
        number += 1
        if len(line) == MAX_RECORD_BYTES:
            raise InputError(f"{name}, line {number} is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB.")
        yield line.rstrip("\r\n").replace("\0", "").replace("\r", " ") + "\n"


def _records(lines: Iterable[str], delimiter: str, quoted: bool, *, trim: bool = True) -> Iterator[_Cells]:
    """Split lines into cells. A quote that stays open raises an EOFError with its line's number."""
    reader = csv.reader(
        lines, delimiter=delimiter, quotechar='"' if quoted else None, strict=True, skipinitialspace=trim
    )
    while True:
        line = reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if "expected after" not in str(error):
                raise EOFError(line) from None
            yield line, None
        else:
            if len(cells) != 1 or not cells[0].startswith(("```", "sep=")):
                yield line, cells


def _fit(lines: list[str], delimiter: str, quoted: bool, known: set[str]) -> tuple[int, int, int]:
    """Rank a way to split: by the expected names in its header, the header's width, and the rows that fit it."""
    rows: list[list[str]] = []
    try:
        for _, cells in islice(_records(lines, delimiter, quoted), 200):
            if cells is None or any(map(str.strip, cells)):
                rows.append(cells or [])
    except EOFError:
        rows.append([])
    if not rows:
        return 0, 0, 0
    header = rows[_header_position(rows[:_HEADER_WITHIN_ROWS], known)]
    fitting = sum(len(cells) == len(header) for cells in rows)
    matches = _matches(header, known)
    believable = matches or fitting > len(rows) / 2
    return matches, len(header) if believable else 0, -sum(len(cells) != len(header) for cells in rows)


def _workbook(path: Path) -> Iterator[tuple[str, Iterator[_Cells]]]:
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        for name in book.sheet_names:
            frame = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            rows = ((line, [cell or "" for cell in cells]) for line, cells in enumerate(frame.iter_rows(), 1))
            yield f"{path}, sheet '{name}'" if len(book.sheet_names) > 1 else str(path), rows
    except fastexcel.FastExcelError:
        raise InputError(f"{path} is not a workbook, or is damaged. If it is a zip archive, unpack it.") from None


def _parquet(path: Path, wanted: set[str] | None) -> Sheet:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def damaged(error: Exception) -> InputError:
        return InputError(f"{path} is damaged or cut short: {error}")

    try:
        file = pq.ParquetFile(path)
    except (pa.ArrowException, OSError) as error:
        raise damaged(error) from None
    plain = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]
    names = {column_name(name): name for name in plain if wanted is None or column_name(name) in wanted}

    def rows() -> Iterator[dict[str, str] | None]:
        try:
            for batch in file.iter_batches(20_000, columns=list(names.values())):
                texts = (pl.col(old).cast(pl.String).fill_null("").alias(new) for new, old in names.items())
                yield from pl.DataFrame(batch).select(texts).iter_rows(named=True)
        except (pa.ArrowException, OSError, pl.exceptions.PolarsError) as error:
            raise damaged(error) from None

    return Sheet(str(path), tuple(map(column_name, plain)), enumerate(rows(), 1))
