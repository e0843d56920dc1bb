"""A digest of each tick's rows, by which a later pass knows whether it has come out the same.

Fractions are summed, where all else is hashed: their last bits differ between processors, and any rounding has edges.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2b
from typing import NamedTuple

import polars as pl

from storage.tables import INTEGER, NUMBER, TEXT

DIGESTS = "digests"
SCHEMA = pl.Schema({"stream": TEXT, "tick": INTEGER, "table": TEXT, "hash": TEXT, "total": NUMBER})
MARK = ""
UNREPEATABLE = ("latency",)

_KNOWN = ("tick", "variant", "seed", "arm")


class Difference(NamedTuple):
    """The first tick that came out differently, and in which tables."""

    tick: int
    tables: list[str]


def digests_of(stream: str, ticks: Iterable[int], frames: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """Return a row for each tick and table, which depends on no other tick. A row without a table marks each tick."""
    rows = [(stream, tick, name, *digest) for name, frame in frames.items() for tick, *digest in _by_tick(frame)]
    marks = [(stream, tick, MARK, "", 0.0) for tick in ticks]
    return pl.DataFrame([*marks, *rows], SCHEMA, orient="row").sort("tick", "table")


def _by_tick(frame: pl.DataFrame) -> Iterator[tuple[int, str, float]]:
    values = frame.drop(*_KNOWN, *UNREPEATABLE, strict=False).schema
    fractions = [name for name, dtype in values.items() if dtype.is_float()]
    exact = [pl.col(name).is_finite() if name in fractions else pl.col(name).to_physical() for name in values]
    # Weights that differ by row and column show values that have only changed places.
    weighted = [
        pl.when(pl.col(name).is_finite()).then(pl.col(name).arcsinh() * (pl.int_range(pl.len()) + place + 1).sin())
        for place, name in enumerate(fractions)
    ]
    packed = pl.struct(column.alias(str(place)) for place, column in enumerate(exact)).struct.json_encode()
    ticks = frame.with_columns(_packed=packed).group_by("tick")
    totals = (column.sum().alias(f"_{place}") for place, column in enumerate(weighted))
    for tick, text, *sums in ticks.agg(pl.col("_packed").str.join(), *totals).iter_rows():
        yield tick, blake2b(text.encode(), digest_size=8).hexdigest(), math.fsum(sums)


def first_difference(before: pl.DataFrame, now: pl.DataFrame) -> Difference | None:
    """Compare the digests of the same ticks of one stream."""
    both = before.join(now, on=["tick", "table"], how="full", coalesce=True, suffix="_now")
    apart = (pl.col("total") - pl.col("total_now")).abs() > 1e-3
    changed = both.filter(pl.col("hash").ne_missing(pl.col("hash_now")) | apart)
    first = changed.filter(pl.col("tick") == pl.min("tick"))
    return Difference(first["tick"][0], sorted(first["table"])) if len(first) else None
