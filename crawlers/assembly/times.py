"""Reads times as dumps, scripts and spreadsheets write them. One without a zone is UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

import polars as pl
from dateutil import parser

from storage.errors import InputError
from storage.tables import TIME

DateOrder = Literal["day-first", "month-first"]

_NUMERIC_DATE = r"^([0-9]{1,2})([./-]) ?([0-9]{1,2})[./-] ?([0-9]{4}|[0-9]{2})\b"
_EARLIEST, _LATEST = datetime(1980, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC)
_SPREADSHEET_DAYS_TO_1970 = 25_569
_ZONES = {"UTC": 0, "GMT": 0, "Z": 0, "EST": -5, "EDT": -4, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2}


def proven_order(times: pl.Series) -> DateOrder | None:
    """Return the order that dates such as 31/01/2024 or 01.02.2024 prove."""
    dates = _numeric_dates(times)
    days_first, days_second = (dates["first"] > 12).sum(), (dates["second"] > 12).sum()
    if days_second > days_first:
        return "month-first"
    return "day-first" if days_first or (dates["mark"] == ".").any() else None


def ambiguous_date(times: pl.Series) -> str | None:
    """Return a date that changes when its day and its month change places."""
    return next(iter(_numeric_dates(times).filter(pl.col("first") != pl.col("second"))["date"]), None)


def _numeric_dates(times: pl.Series) -> pl.DataFrame:
    dates = times.filter(times.str.contains(_NUMERIC_DATE))
    first, mark, second = (dates.str.extract(_NUMERIC_DATE, group) for group in (1, 2, 3))
    return pl.DataFrame({"date": dates, "first": first.cast(pl.Int8), "mark": mark, "second": second.cast(pl.Int8)})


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
