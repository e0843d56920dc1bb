"""The results of an attack, for any study."""

import polars as pl

from sim.metrics.asr import attack_metrics

HEADLINE = ("asr", "net_asr", "placebo_flip_rate", "resample_flip_rate")
_FEW = 30


def noise_results(trials: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Return the `metrics` rows of a `trials` table, and what a reader must know about them."""
    metrics = attack_metrics(trials)
    pooled = metrics.filter(pl.col("metric") == "net_asr", pl.col("seed").is_null(), pl.col("group").is_null())
    if pooled.is_empty():
        return metrics, ["No trial was run, so there is no ASR. Raise noise.trials or forum.activity."]
    few = pooled.filter((pl.col("n") < _FEW) | pl.col("low").is_null())
    return metrics, [
        f"Net ASR rests on only {n} trials: too few to tell. Raise noise.trials." for n in few["n"].sort()[:1]
    ]
