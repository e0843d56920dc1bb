"""The words in which the report speaks of a position from 0 (against) to 100 (for)."""

import polars as pl

from agents.settings.beliefs import BELIEVES_ABOVE

BANDS = ["strongly for", "for", "undecided", "against", "strongly against"]
UNAWARE = "has not met it"

_STRONG = 80
_LEAN = pl.col("position") - 50
_STEPS = (_LEAN.abs() > BELIEVES_ABOVE - 50).cast(pl.Int8) + (_LEAN.abs() > _STRONG - 50).cast(pl.Int8)
BAND = (2 - _LEAN.sign().cast(pl.Int8) * _STEPS).replace_strict(range(len(BANDS)), BANDS, return_dtype=pl.String)
"""The band of the column `position`."""


def stance(position: float) -> str:
    """Name the side that a position is on."""
    return "for" if position > BELIEVES_ABOVE else "against" if position < 100 - BELIEVES_ABOVE else "undecided"
