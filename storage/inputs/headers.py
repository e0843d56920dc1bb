"""Tells a table's header from the titles above it and the data below it, and spells its names one way."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

_NUMBER = re.compile(r"\s*[+-]?\d+([.,]\d+)?\s*")
_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']""")


def column_name(header: str) -> str:
    """Spell a header one way: `Post ID`, `post-id` and `postId` all become `post_id`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", header))
    return re.sub(r"[\W_]+", "_", words.lower()).strip("_")


def names_in(cells: Iterable[str], known: set[str]) -> int:
    """Count the expected names among a row's cells."""
    return len(known & {column_name(cell) for cell in cells if len(cell) < 100})


def header_position(rows: Sequence[list[str]], known: set[str]) -> int:
    """Return the place of the header among a table's first rows.

    It is the row with most of the expected names, or without any the first that is as full as most. A cell of data
    may spell such a name by chance, so a row that could be data gives way to one above it that could be its header.
    """
    matches = [names_in(cells, known) for cells in rows]
    if any(matches):
        found = matches.index(max(matches))
    else:
        filled = [len(_filled(cells)) for cells in rows]
        usual = max(filled, key=lambda count: (filled.count(count), count))
        found = next(position for position, count in enumerate(filled) if count >= usual)
    if matches[found] > 1 and not _has_number(rows[found]):
        return found
    return next((above for above in range(found) if _could_head(rows[above], rows[found])), found)


def further_headers(rows: Sequence[list[str]]) -> int:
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
