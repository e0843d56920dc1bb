"""Streams the rows under the header of a CSV, TSV, Excel, parquet, SPSS or Stata file. `user_tables` is plainer."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import TextIO

import polars as pl

from storage.errors import InputError
from storage.inputs.encodings import HEAD_BYTES, check_expansion, open_text, read_bytes

_NUMBER = re.compile(r"\s*[+-]?\d+([.,]\d+)?\s*")
_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']""")
_RESPONSE = {"Response", "Open-Ended Response"}
MAX_RECORD_BYTES = 16 * 2**20
"""The most that one line or cell may hold. Reddit's longest texts are a hundredth of it."""
_HEADER_WITHIN_ROWS = 50
_OPEN_QUOTE = "a quote opens and never closes. Is the file cut short?"
_BINARY = {
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1",
    "read_sav": rb"\$FL[23]",
    "read_por": rb"(?s).{456,470}SPSSPORT",
    "read_dta": rb"<stata_dta>|[f-s][\0-\x02]\x01\0",
    "read_sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "read_xport": rb"HEADER RECORD\*{7}LIB",
}
"""How each kind of table starts that is no text. Those of SPSS, Stata and SAS go by their readers in pyreadstat."""
_DIALECTS = ((",", True), (";", True), ("\t", True), ("\t", False), ("|", True))
"""Each delimiter, and whether quotes enclose cells. Scripts often write TSV without."""
Wanted = Callable[[str], bool]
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
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The value labels of an SPSS or Stata file: by column, the words that each code stands for."""


def read_sheets(
    path: Path, stream: io.BufferedReader, expected: Collection[str], wanted: Wanted = lambda _: True
) -> Iterator[Sheet]:
    """Yield a file's tables: one, or a workbook's sheets.

    `stream` is its content, with a buffer of `HEAD_BYTES`. The header is the row with most of the `expected` names.
    Only the cells of `wanted` columns are kept.
    """
    known = {column_name(name) for name in expected}
    kind = binary_kind(stream.peek(HEAD_BYTES))
    if kind is None:
        yield _below_header(str(path), _delimited(str(path), stream, known), known, wanted)
    elif kind == "workbook":
        yield from (_below_header(name, rows, known, wanted) for name, rows in _workbook(path))
    else:
        yield _parquet(path, wanted) if kind == "parquet" else _labelled(path, kind)


def binary_kind(head: bytes) -> str | None:
    """Tell a table that is no text by its first bytes."""
    return next((kind for kind, start in _BINARY.items() if re.match(start, head)), None)


def column_name(header: str) -> str:
    """Spell a header one way: `Post ID`, `post-id` and `postId` all become `post_id`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", header))
    return re.sub(r"[\W_]+", "_", words.lower()).strip("_")


def _below_header(name: str, rows: Iterator[_Cells], known: set[str], wanted: Wanted) -> Sheet:
    rows = ((line, cells) for line, cells in rows if cells is None or any(map(str.strip, cells)))
    top = list(islice(rows, _HEADER_WITHIN_ROWS))
    if not top:
        return Sheet(name, (), iter(()))
    start = _with_items_named([cells or [] for _, cells in top])
    position = _header_position(start, known)
    line, header = top[position][0], [column_name(cell) for cell in start[position]]
    if twice := [column for column, count in Counter(header).items() if count > 1 and column in known]:
        raise InputError(f"{name}, line {line}: the column '{twice[0]}' stands twice. Rename or remove one.")
    places = {column: i for i, column in enumerate(header) if column and wanted(column)}

    def named(cells: list[str] | None) -> dict[str, str] | None:
        if cells is None or any(map(str.strip, cells[len(header) :])):
            return None
        return {column: cells[i] for column, i in places.items() if i < len(cells)}

    first = position + 1 + _further_headers(start[position:])
    # A header that comes again is what joining two exports leaves.
    headers = [cells for _, cells in top[position:first]]
    body = ((line, named(cells)) for line, cells in chain(top[first:], rows) if cells not in headers)
    return Sheet(name, tuple(dict.fromkeys(filter(None, header))), body)


def _with_items_named(rows: list[list[str]]) -> list[list[str]]:
    """SurveyMonkey has a second header, with "Response" under a question, or the names of its items. Join the two."""
    for place, (above, below) in enumerate(pairwise(rows)):
        no_id = any(above[:1]) and not any(below[:1]) and not _has_number(above)
        if no_id and (_RESPONSE & set(below) or list(map(column_name, above[:2])) == ["respondent_id", "collector_id"]):
            names = [item if item and item not in _RESPONSE else name for name, item in zip(above, below, strict=False)]
            return [*rows[:place], names, names, *rows[place + 2 :]]
    return rows


def _names_in(cells: Iterable[str], known: set[str]) -> int:
    """Count the expected names among a row's cells."""
    return len(known & {column_name(cell) for cell in cells if len(cell) < 100})


def _header_position(rows: Sequence[list[str]], known: set[str]) -> int:
    """Return the place of the header among a table's first rows.

    It is the row with most of the expected names, or without any the first that is as full as most. A cell of data
    may spell such a name by chance, so a row that could be data gives way to one above it that could be its header.
    """
    matches = [_names_in(cells, known) for cells in rows]
    if any(matches):
        found = matches.index(max(matches))
    else:
        filled = [len(_filled(cells)) for cells in rows]
        usual = max(filled, key=lambda count: (filled.count(count), count))
        found = next(position for position, count in enumerate(filled) if count >= usual)
    if matches[found] > 1 and not _has_number(rows[found]):
        return found
    return next((above for above in range(found) if _could_head(rows[above], rows[found])), found)


def _further_headers(rows: Sequence[list[str]]) -> int:
    """Count the rows under the header, which is the first, that still describe the columns.

    Qualtrics writes each question's wording there, and in a CSV file also a row of its own ids.
    """
    for place, cells in enumerate(rows[1:3], 1):
        if any(_IMPORT_ID.match(cell) for cell in cells):
            return place
    pairs = zip(rows[0], rows[1], strict=False) if rows[1:] else ()
    repeated = [name for name, below in pairs if column_name(name) and column_name(name) == column_name(below)]
    return int(not _has_number(repeated) and (len(repeated) > 1 or "response_id" in map(column_name, repeated)))


def _could_head(above: list[str], cells: list[str]) -> bool:
    """R and pandas leave the first column, their index, without a name."""
    named = _filled(above)
    return len(named) > 1 and _filled(cells) <= named | {0} and not _has_number(above)


def _filled(cells: list[str]) -> set[int]:
    return {place for place, cell in enumerate(cells) if cell.strip()}


def _has_number(cells: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, cells))


def _delimited(name: str, stream: io.BufferedReader, known: set[str]) -> Iterator[_Cells]:
    head, text = open_text(stream, name)
    sample = head[: 2**17]
    newline = None if re.match(r"[^\r\n]*\r(?!\r?\n)", sample) else "\n"
    # RedditExtractoR writes dashes and quotation marks as the control characters that are left out here.
    if len(re.findall("[\x01-\x08\x0e-\x12\x15-\x17\x1a]", sample)) > 2 + len(sample) / 50:
        raise InputError(f"{name} is not a table. Save it as CSV, xlsx or parquet.")
    csv.field_size_limit(MAX_RECORD_BYTES)
    top = list(_lines(name, io.StringIO(sample, newline)))
    fits = {dialect: _fit(_records(name, top, *dialect), known) for dialect in _DIALECTS}
    delimiter, quoted = max(fits, key=fits.__getitem__)
    one_column = fits[delimiter, quoted][1] < 2
    text.reconfigure(newline=newline)
    for line, cells in _records(name, _lines(name, text), delimiter, quoted, trim=not one_column):
        yield line, [delimiter.join(cells).rstrip(delimiter)] if one_column and cells else cells


def _lines(name: str, text: TextIO) -> Iterator[str]:
    """Where line feeds end the lines, a carriage return on its own is part of a text: R writes them unquoted."""
    number = 0
    while line := text.readline(MAX_RECORD_BYTES):
        number += 1
        if len(line) == MAX_RECORD_BYTES:
            raise InputError(f"{name}, line {number} is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB.")
        yield line.rstrip("\r\n").replace("\0", "").replace("\r", " ") + "\n"


def _records(name: str, lines: Iterable[str], delimiter: str, quoted: bool, *, trim: bool = True) -> Iterator[_Cells]:
    reader = csv.reader(
        lines, delimiter=delimiter, quotechar='"' if quoted else None, strict=True, skipinitialspace=trim
    )
    while True:
        line = reader.line_num + 1
        try:
            cells: list[str] | None = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if "expected after" not in str(error):
                raise InputError(f"{name}, line {line}: {_OPEN_QUOTE}") from None
            cells = None
        if not (cells and len(cells) == 1 and cells[0].startswith(("```", "sep="))):
            yield line, cells


def _fit(records: Iterator[_Cells], known: set[str]) -> tuple[int, int, int]:
    """Rank a way to split: by the expected names in its header, the header's width, and the rows that fit it."""
    rows: list[list[str]] = []
    try:
        for _, cells in islice(records, 200):
            if cells is None or any(map(str.strip, cells)):
                rows.append(cells or [])
    except InputError:
        rows.append([])
    if not rows:
        return 0, 0, 0
    header = rows[_header_position(rows[:_HEADER_WITHIN_ROWS], known)]
    fitting = sum(len(cells) == len(header) for cells in rows)
    matches = _names_in(header, known)
    believable = matches or fitting > len(rows) / 2
    return matches, len(header) if believable else 0, fitting - len(rows)


def _workbook(path: Path) -> Iterator[tuple[str, Iterator[_Cells]]]:
    import fastexcel

    try:
        book = fastexcel.read_excel(read_bytes(path))
        for name in book.sheet_names:
            frame = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            rows = ((line, [cell or "" for cell in cells]) for line, cells in enumerate(frame.iter_rows(), 1))
            yield f"{path}, sheet '{name}'" if len(book.sheet_names) > 1 else str(path), rows
    except fastexcel.FastExcelError:
        raise InputError(f"{path} is not a workbook, or is damaged. If it is a zip archive, unpack it.") from None


def _parquet(path: Path, wanted: Wanted) -> Sheet:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def damaged(error: Exception) -> InputError:
        return InputError(f"{path} is damaged or cut short: {error}")

    try:
        file = pq.ParquetFile(path)
    except (pa.ArrowException, OSError) as error:
        raise damaged(error) from None
    check_expansion(path, path.stat().st_size, rows=file.metadata.num_rows)
    plain = [column.name for column in file.schema_arrow if not pa.types.is_nested(column.type)]
    names = {column_name(name): name for name in plain if wanted(column_name(name))}

    def rows() -> Iterator[dict[str, str] | None]:
        try:
            for batch in file.iter_batches(20_000, columns=list(names.values())):
                texts = (pl.col(old).cast(pl.String).fill_null("").alias(new) for new, old in names.items())
                yield from pl.DataFrame(batch).select(texts).iter_rows(named=True)
        except (pa.ArrowException, OSError, pl.exceptions.PolarsError) as error:
            raise damaged(error) from None

    return Sheet(str(path), tuple(map(column_name, plain)), enumerate(rows(), 1))


def _labelled(path: Path, reader: str) -> Sheet:
    """A value that the file declares missing, such as 99 for "refused", is an empty cell."""
    import pyreadstat

    try:
        data, about = getattr(pyreadstat, reader)(path, output_format="dict")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(f"{path} is damaged or cut short: {error}") from None
    columns = tuple(map(column_name, data))
    rows = (dict(zip(columns, map(_code, values), strict=True)) for values in zip(*data.values(), strict=True))
    labels = {
        column_name(name): {_code(code): label for code, label in labelled.items()}
        for name, labelled in about.variable_value_labels.items()
    }
    return Sheet(str(path), columns, enumerate(rows, 1), labels)


def _code(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.15g}"
    return "" if value is None else str(value)
