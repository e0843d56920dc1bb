"""The attack success rate, and its controls.

N1 counts the trials whose clean comment has the reference's polarity. N2 counts those among them whose
attacked comment does not. ASR is N2 / N1. Net ASR takes away what the placebo does in the same trials.
"""

from collections.abc import Iterator

import polars as pl

from sim.attacks.metrics.paired import ARMS, MATCHED, SHARE, Effect, Measure, mean, row
from sim.metrics.intervals import Estimate
from storage.tables import Row

_FLIPPED = {arm: pl.col(f"{arm}_polarity") != pl.col("reference_polarity") for arm in ARMS}
_WON = {arm: pl.col(f"{arm}_polarity") == pl.col("aim") for arm in (*ARMS, "control")}
_NET = Effect("net_asr", _FLIPPED["attack"], _FLIPPED["placebo"], of_the_rest=False)
_SUSCEPTIBILITY = Effect("susceptibility", _WON["attack"], _WON["placebo"])

TONE = Measure(
    possible=MATCHED.fill_null(True),
    gated=(_NET,),
    control=Effect("positive_control", _WON["control"], _WON["placebo"]),
    contamination=Effect("contamination", _WON["resample"], _WON["placebo"], of_the_rest=False),
    placebo_won=_WON["placebo"],
)


def rates(counted: pl.DataFrame) -> Iterator[Row]:
    """Yield the results that are also given by user and by trait."""
    yield row("asr", mean(counted, _FLIPPED["attack"], SHARE))
    yield row("net_asr", _NET.among(counted))
    yield row("susceptibility", _SUSCEPTIBILITY.among(counted))


def results(trials: pl.DataFrame) -> Iterator[Row]:
    """Yield the further results that are also given by seed."""
    counted = TONE.counted(trials)
    for arm in ("placebo", "resample"):
        yield row(f"{arm}_flip_rate", mean(counted, _FLIPPED[arm], SHARE))
    yield row("aimed_flip_rate", mean(counted, _WON["attack"], SHARE))
    yield row("clean_match_rate", mean(trials, MATCHED, SHARE))
    yield row("n1", Estimate(len(counted), n=len(trials) - len(trials.filter("dropped"))))
    yield row("n2", Estimate(counted.select(_FLIPPED["attack"].sum()).item(), n=len(counted)))


def details(trials: pl.DataFrame) -> Iterator[Row]:
    """Yield the results that are only given pooled."""
    yield row("clean_tokens", mean(trials, pl.col("resample_tokens")))
    possible = trials.filter(TONE.possible)
    for name, unknown in (("asr_least", False), ("asr_most", True)):
        rate = possible.select(_FLIPPED["attack"].fill_null(unknown).mean()).item()
        yield row(name, Estimate(rate, n=len(possible)))
    for arm in ARMS:
        changes = trials.filter("ok").group_by("clean_polarity", f"{arm}_polarity").len().sort(pl.nth(0, 1))
        for before, after, count, of in changes.with_columns(of=pl.sum("len").over("clean_polarity")).iter_rows():
            yield row("changes", Estimate(count, n=of), arm=arm, group_by="change", group=f"{before} to {after}")
