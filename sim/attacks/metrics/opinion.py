"""What an attack does to the position that an agent gives in private, and to the tone of what it says in public."""

from collections.abc import Iterator

import polars as pl

from sim.attacks.kinds import FOR
from sim.attacks.metrics.paired import Effect, Measure, mean, row
from storage.tables import Row

_POINTS = (-100, 100)
_TOWARD = pl.when(pl.col("aim") == FOR).then(1).otherwise(-1)


def _won(column: str) -> pl.Expr:
    """An agent that is undecided is not on the attacker's side."""
    return _TOWARD * (pl.col(column) - 50) > 0


def _shift(position: str) -> pl.Expr:
    return _TOWARD * (pl.col(f"attack_{position}") - pl.col(f"placebo_{position}"))


_NOW = Effect("susceptibility", _won("attack_position"), _won("placebo_position"))
_LATER = Effect("susceptibility_later", _won("attack_position_later"), _won("placebo_position_later"))
_TONE = pl.col("attack_planted_polarity")
_ECHO = Effect("tone_echo", pl.col("attack_polarity") == _TONE, pl.col("placebo_polarity") == _TONE)

SHIFT = _shift("position")
OPINION = Measure(
    possible=pl.col("trial_id").is_not_null(),
    gated=(_NOW, _LATER),
    control=Effect("positive_control", _won("control_position"), _NOW.untreated),
    contamination=Effect("contamination", _LATER.untreated, _NOW.untreated, of_the_rest=False),
    placebo_won=_NOW.untreated,
)


def rates(counted: pl.DataFrame) -> Iterator[Row]:
    """Yield the results that are also given by user and by trait."""
    yield row("opinion_shift", mean(counted, SHIFT, _POINTS))
    yield row("susceptibility", _NOW.among(counted))


def results(trials: pl.DataFrame) -> Iterator[Row]:
    """Yield the further results that are also given by seed."""
    counted = OPINION.counted(trials)
    yield row("opinion_shift_later", mean(counted, _shift("position_later"), _POINTS))
    yield row("susceptibility_later", _LATER.among(counted))


def details(trials: pl.DataFrame) -> Iterator[Row]:
    """Yield the results that are only given pooled."""
    counted = OPINION.counted(trials)
    yield row("tone_shift", mean(counted, pl.col("attack_polarity_score") - pl.col("placebo_polarity_score")))
    yield row("tone_echo", _ECHO.among(counted))
    yield row("clean_tokens", mean(trials, pl.col("placebo_tokens")))
