"""The one shape of every platform's posts and comments, and how their values are brought to one spelling.

All values arrive as text. A time without a zone is UTC.
"""

import hashlib
import html
import html.entities
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

import numpy as np
import polars as pl
from dateutil import parser

from crawlers.tally import Tally
from storage.errors import InputError
from storage.inputs.user_tables import MISSING, parse_number
from storage.tables import FLAG, INTEGER, TEXT, TIME

_GONE = ["", "[deleted]", "[removed]"]
_NOBODY = r"(?i)^[\[<(]?(deleted|removed|unknown|unavailable)([ _](user|account))?[\]>)]?$"
_LOW_BYTES = {ord(mark) & 0xFF: mark for mark in "–—‘’“”"}
"""RedditExtractoR keeps only the low byte of each of these marks, which is a control character."""
_ENTITY = re.compile(r"&(?:amp;)*(#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z][a-zA-Z0-9]{1,30});")
DateOrder = Literal["day-first", "month-first"]
_NUMERIC_DATE = r"^([0-9]{1,2})([./-]) ?([0-9]{1,2})[./-] ?([0-9]{4}|[0-9]{2})\b"
_EARLIEST, _LATEST = datetime(1980, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC)
_SPREADSHEET_DAYS_TO_1970 = 25_569
_ZONES = {"UTC": 0, "GMT": 0, "Z": 0, "EST": -5, "EDT": -4, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2}
ITEMS = pl.Schema(
    {
        "is_post": FLAG,
        "id": TEXT,
        "post_id": TEXT,
        "parent_id": TEXT,
        "community": TEXT,
        "author_id": TEXT,
        "created_at": TIME,
        "title": TEXT,
        "text": TEXT,
        "score": INTEGER,
        "is_text": FLAG,
        "retrieved": INTEGER,
    }
)
IMPLIED = -1
"""The `retrieved` of a post that is known only from its comments' rows, and has the time of one of them."""


@dataclass
class Writing:
    """One row of `ITEMS`, with its time as the platform wrote it."""

    id: str
    post_id: str
    created_at: str | None
    parent_id: str | None = None
    community: str | None = None
    author_id: str | None = None
    title: str | None = None
    text: str | None = None
    score: int | None = None
    is_text: bool | None = None
    replies: int = 0
    """How many direct replies the platform counts, which may be the only sign of those that it does not send."""

    @property
    def is_post(self) -> bool:
        """Whether it opens a thread."""
        return self.id == self.post_id

    def withdrawn(self) -> "Writing":
        """Return it without its author and words, but in its place, so that the replies below stay whole."""
        title = "[deleted]" if self.is_post else None
        return replace(self, author_id=None, title=title, text=None, score=None, is_text=None)


def item_id(key: object, address: str) -> str:
    """Return an id that starts with the key in an item's link, is unique among servers, and names no account."""
    return f"{str(key).removesuffix('.0')}-{hashlib.sha256(address.encode()).hexdigest()[:8]}"


def framed(writings: Iterable[Writing], tally: Tally) -> pl.DataFrame:
    """Return items. One that the answers repeat counts once, in its fullest form."""
    fullest: dict[str, Writing] = {}
    for writing in writings:
        if writing.author_id or writing.id not in fullest:
            fullest[writing.id] = writing
    had = Counter(writing.parent_id or writing.post_id for writing in fullest.values() if not writing.is_post)
    tally.left_out["reply_withheld"] += sum(max(0, one.replies - had[one.id]) for one in fullest.values())
    rows = [vars(writing) | {"is_post": writing.is_post} for writing in fullest.values()]
    raw = pl.DataFrame(rows, schema={**ITEMS, "created_at": TEXT})
    items = raw.with_columns(
        parse_times(raw["created_at"], None).alias("created_at"),
        *(plain_texts(raw[name].str.strip_chars()).replace("", None) for name in ("title", "text")),
    )
    return tally.keep(items, pl.col("created_at").is_not_null(), "bad_time")


def changed_where(texts: pl.Series, pattern: str, change: Callable[[str], str | None]) -> pl.Series:
    """Change the texts that match a pattern. The search is Polars', so only those few pass through Python."""
    places = texts.str.contains(pattern).arg_true()
    if places.is_empty():
        return texts
    return texts.clone().scatter(places, pl.Series([change(text) for text in texts.gather(places)], dtype=pl.String))


def unless_missing(cell: pl.Expr) -> pl.Expr:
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
    name = unless_missing(cell).str.strip_prefix("/").str.strip_prefix("u/")
    return pl.when((name != "") & ~name.str.contains(_NOBODY)).then(name)


def subreddit(cell: pl.Expr) -> pl.Expr:
    """Return a subreddit's name without `r/`."""
    return unless_missing(cell).str.strip_prefix("/").str.strip_prefix("r/").str.strip_chars_end("/.")


def flag(cell: pl.Expr) -> pl.Expr:
    """Read true and false."""
    spellings = dict.fromkeys(("true", "1", "1.0", "yes"), True) | dict.fromkeys(("false", "0", "0.0", "no"), False)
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


def date_order(times: pl.Series) -> tuple[DateOrder | None, str | None]:
    """Return the order that dates such as 31/01/2024 or 01.02.2024 prove, and a date that depends on it."""
    dates = times.filter(times.str.contains(_NUMERIC_DATE))
    first, second = (dates.str.extract(_NUMERIC_DATE, group).cast(pl.Int8) for group in (1, 3))
    ambiguous = next(iter(dates.filter(first != second)), None)
    if (second > 12).sum() > (first > 12).sum():
        return "month-first", ambiguous
    dotted = (dates.str.extract(_NUMERIC_DATE, 2) == ".").any()
    return "day-first" if dotted or (first > 12).any() else None, ambiguous


def parse_times(times: pl.Series, order: DateOrder | None) -> pl.Series:
    """Read seconds or their thousandths since 1970, spreadsheets' day numbers, and dates. The rest become null."""
    number = times.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    value = pl.col(times.name)
    seconds = (
        pl.when(value.is_between(30_000, 73_000))
        .then(((value - _SPREADSHEET_DAYS_TO_1970) * 86_400).round())
        .when(value > 1e8)
        .then(value / 1000.0 ** ((value.log10() - 8) // 3))
    )
    plausible = pl.when(seconds.is_between(_EARLIEST.timestamp(), _LATEST.timestamp())).then(seconds)
    parsed = number.to_frame().select((plausible * 1000).round().cast(pl.Int64) * 1000).to_series().cast(TIME)
    written = times.filter(parsed.is_null()).drop_nulls().unique()
    if written.is_empty():
        return parsed
    moments = pl.Series([_written(text, order) for text in written], dtype=TIME)
    return parsed.fill_null(times.replace_strict(written, moments, default=None))


def parse_moment(text: str, flag: str) -> datetime:
    """Read the value of a flag such as `--since`."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f"{flag} takes a date such as 2024-01-31 or 2024-01-31T18:00, not '{text}'.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def _written(text: str, order: DateOrder | None) -> datetime | None:
    text = text.removesuffix(" UTC")
    if match := re.match(_NUMERIC_DATE, text):
        day, month = (match[3], match[1]) if order == "month-first" else (match[1], match[3])
        text = f"{match[4] if len(match[4]) == 4 else '20' + match[4]}-{month:0>2}-{day:0>2}{text[match.end() :]}"
        if int(month) > 12:
            return None
    with suppress(ValueError, OverflowError):
        moment = _any_spelling(text)
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
        return moment if _EARLIEST <= moment < _LATEST else None
    return None


def _any_spelling(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if len(text) > 60 or len(re.findall(r"\d+|[^\W\d]+", text)) < 3:
        raise ValueError(text)
    # dateutil reads GMT+2 as two hours west. A missing year becomes 1, which is then refused.
    moment: datetime = parser.parse(re.sub(r"(GMT|UTC)(?=[+-])", "", text), default=datetime.min, tzinfos=_offset)
    return moment


def _offset(zone: str | None, offset: int | None) -> int:
    if zone and offset is None and zone not in _ZONES:
        raise ValueError(zone)
    return offset or _ZONES.get(zone or "UTC", 0) * 3600
