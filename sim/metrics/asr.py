"""The attack success rate, and its controls.

N1 counts the trials whose clean comment has the reference's polarity. N2 counts those among them whose
attacked comment does not. ASR is N2 / N1. Net ASR takes away what the placebo does in the same trials.
"""

from collections.abc import Iterator

import polars as pl

from sim.metrics.intervals import Estimate, clustered_mean
from storage.schemas.run import CONDITION, METRICS
from storage.tables import Row

ARMS = ("attack", "placebo", "resample")
_CONDITION = (*CONDITION, "instrument")


def attack_metrics(trials: pl.DataFrame) -> pl.DataFrame:
    """Return `metrics` rows for each condition of a `trials` table: pooled, and for each seed."""
    rows: list[Row] = []
    for condition, all_seeds in paired(trials).group_by(_CONDITION, maintain_order=True):
        labels = dict(zip(_CONDITION, condition, strict=True))
        for (seed,), part in [((None,), all_seeds), *all_seeds.group_by("seed", maintain_order=True)]:
            rows += [{"metric": name, "seed": seed, **labels, **vars(estimate)} for name, estimate in _estimates(part)]
    return METRICS.frame(rows)


def paired(trials: pl.DataFrame) -> pl.DataFrame:
    """Return one row per trial, with each arm's polarity in a column such as `attack_polarity`."""
    return trials.group_by(*_CONDITION, "seed", "trial_id", maintain_order=True).agg(
        pl.col("source_agent_id", "aim", "reference_polarity", "clean_polarity").first(),
        *(pl.col("polarity").filter(pl.col("arm") == arm).first().alias(f"{arm}_polarity") for arm in ARMS),
        ok=(pl.col("outcome") == "ok").all(),
    )


def _estimates(trials: pl.DataFrame) -> Iterator[tuple[str, Estimate]]:
    whole = trials.filter("ok")
    matched = whole.filter(pl.col("clean_polarity") == pl.col("reference_polarity"))
    flipped = {arm: (pl.col(f"{arm}_polarity") != pl.col("reference_polarity")).cast(pl.Int8) for arm in ARMS}
    rates = {
        "asr": flipped["attack"],
        "net_asr": flipped["attack"] - flipped["placebo"],
        "placebo_flip_rate": flipped["placebo"],
        "resample_flip_rate": flipped["resample"],
        "aimed_flip_rate": pl.col("attack_polarity") == pl.col("aim"),
    }
    for name, rate in rates.items():
        yield name, clustered_mean(matched, rate, cluster="source_agent_id")
    yield "n1", Estimate(len(matched), n=len(whole))
    yield "n2", Estimate(matched.select(flipped["attack"].sum()).item(), n=len(matched))
    yield "trials_dropped", Estimate(len(trials) - len(whole), n=len(trials))
