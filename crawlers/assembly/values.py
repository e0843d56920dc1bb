"""Brings ids, names, texts and scores to one spelling. All arrive as text."""

import html
import html.entities
import re
import unicodedata
from collections.abc import Callable

import numpy as np
import polars as pl

from storage.inputs.user_tables import MISSING, parse_number

_GONE = ["", "[deleted]", "[removed]"]
_NOBODY = r"(?i)^[\[<(]?(deleted|removed|unknown|unavailable)([ _](user|account))?[\]>)]?$"
_LOW_BYTES = {ord(mark) & 0xFF: mark for mark in "–—‘’“”"}
"""RedditExtractoR keeps only the low byte of each of these marks, which is a control character."""
_ENTITY = re.compile(r"&(?:amp;)*(#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z][a-zA-Z0-9]{1,30});")


def changed_where(texts: pl.Series, pattern: str, change: Callable[[str], str | None]) -> pl.Series:
    """Change the texts that match a pattern. The search is Polars', so only those few pass through Python."""
    places = texts.str.contains(pattern).arg_true()
    if places.is_empty():
        return texts
    return texts.clone().scatter(places, pl.Series([change(text) for text in texts.gather(places)], dtype=pl.String))


def stated(cell: pl.Expr) -> pl.Expr:
    """Make null a cell that only says that it is missing, as `NA` and `None` do."""
    short = pl.when(cell.str.len_bytes() < 5).then(cell).str.to_lowercase()
    return pl.when(~short.is_in(sorted(MISSING)).fill_null(False)).then(cell)


def bare_id(cell: pl.Expr) -> pl.Expr:
    """Return an id without `t1_` or `t3_`; null if it cannot be one, as when a spreadsheet took it for a number."""
    bare = cell.str.strip_prefix("t1_").str.strip_prefix("t3_").str.strip_suffix(".0")
    return pl.when(bare.str.contains(r"^[0-9A-Za-z_-]{1,64}$")).then(bare)


def in_base_36(cells: pl.Series) -> pl.Series:
    """Spell as Reddit does the ids that some dumps give as numbers, which are longer than any of its own."""
    return changed_where(cells, r"^[0-9]{9,13}(\.0)?$", lambda cell: np.base_repr(int(float(cell)), 36).lower())


def account(cell: pl.Expr) -> pl.Expr:
    """Return an account's name without `u/`; null if the account is gone."""
    name = stated(cell).str.strip_prefix("/").str.strip_prefix("u/")
    return pl.when((name != "") & ~name.str.contains(_NOBODY)).then(name)


def subreddit(cell: pl.Expr) -> pl.Expr:
    """Return a subreddit's name without `r/`."""
    return stated(cell).str.strip_prefix("/").str.strip_prefix("r/").str.strip_chars_end("/.")


def flag(cell: pl.Expr) -> pl.Expr:
    """Read true and false."""
    spellings = {
        "true": True,
        "1": True,
        "1.0": True,
        "yes": True,
        "false": False,
        "0": False,
        "0.0": False,
        "no": False,
    }
    return cell.str.to_lowercase().replace_strict(spellings, default=None, return_dtype=pl.Boolean)


def unless_gone(text: pl.Expr) -> pl.Expr:
    """Make null a text that was deleted or removed."""
    short = pl.when(text.str.len_bytes() < 25).then(text).str.to_lowercase()
    return pl.when(~short.is_in(_GONE).fill_null(False)).then(text)


def plain_texts(texts: pl.Series) -> pl.Series:
    """Decode HTML entities, however often they were escaped, and give accents, quotes and line ends one form."""
    return changed_where(texts, r"&#?[0-9A-Za-z]+;|[\r\x00\x13\x14\x18\x19\x1c\x1d\p{M}\x{1100}-\x{11ff}]", _plain)


def _plain(text: str) -> str:
    text = _ENTITY.sub(_character, text).replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
    return unicodedata.normalize("NFC", text.translate(_LOW_BYTES)).strip()


def _character(entity: re.Match[str]) -> str:
    once = f"&{entity[1]};"
    return html.unescape(once) if once[1] == "#" else html.entities.html5.get(once[1:], once)


def scores(cells: pl.Series) -> pl.Series:
    """Read whole numbers. The rest become null."""
    return changed_where(cells, r"[^0-9-]|.-", _whole).cast(pl.Int64, strict=False)


def _whole(cell: str) -> str | None:
    """A score has no fraction, so a mark before three digits groups thousands. Only 12.000 could be either."""
    if re.fullmatch(r"-?\d+[.,]000", cell):
        return None
    try:
        number = parse_number(re.sub(r"(?<=\d)[.,](?=\d{3}$|\d{3}[.,])", "", cell))
    except ValueError:
        return None
    return str(int(number)) if number is not None and number.is_integer() else None
