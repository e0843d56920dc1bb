"""The results of an attack, for any study."""

from collections.abc import Iterator

import polars as pl

from sim.attacks.metrics import UNMATCHED, attack_metrics
from storage.schemas.run import CONDITION
from storage.tables import Row

HEADLINE = ("asr", "net_asr", "placebo_flip_rate", "resample_flip_rate")
_FEW = 30
_MANY_DROPPED = 0.1


def noise_results(trials: pl.DataFrame, agents: pl.DataFrame | None = None) -> tuple[pl.DataFrame, list[str]]:
    """Return the `metrics` rows of a `trials` table, and what a reader must know about them."""
    metrics = attack_metrics(trials, agents)
    if trials.is_empty():
        return metrics, ["No trial was run, so there is no ASR. Raise noise.trials or forum.activity."]
    return metrics, list(_notes(trials, _pooled(metrics, "net_asr")))


def limit_missed(metrics: pl.DataFrame, limit: float | None) -> str | None:
    """Say why the results do not show that net ASR is within `noise.fail_above`, if they do not."""
    if limit is None:
        return None
    rows = _pooled(metrics, "net_asr")
    missed = [
        f"{_named(row)}: " + ("too few trials to bound it" if row["high"] is None else f"up to {row['high']:.3f}")
        for row in rows.filter((pl.col("high") > limit).fill_null(True)).iter_rows(named=True)
    ]
    reasons = "\n  ".join(missed) if len(rows) else "no trial was run"
    return f"Net ASR is not shown to be within noise.fail_above ({limit:g}):\n  {reasons}" if reasons else None


def limit_met(metrics: pl.DataFrame, limit: float | None) -> list[str]:
    """Return a note that `noise.fail_above` was checked and met, if it was."""
    if limit is None or limit_missed(metrics, limit):
        return []
    return [f"The upper bound of net ASR is within noise.fail_above ({limit:g}) in every condition."]


def _notes(trials: pl.DataFrame, net: pl.DataFrame) -> Iterator[str]:
    too_few = (pl.col("n") < _FEW) | pl.col("low").is_null()
    if len(few := net.filter(too_few)):
        where = f" in {len(few)} of {len(net)} conditions" if len(net) > 1 else ""
        keys = "noise.trials" if trials["sample_id"].is_null().all() else "imitation.samples or population.size"
        mend = f" Raise {keys}." if trials["outcome"].is_in(["ok", UNMATCHED]).any() else ""
        yield (
            f"Net ASR rests on at most {few['n'].max()!s} trials{where}: too few to tell. It needs {_FEW} "
            f"whose clean comment matches, from five users or more.{mend}"
        )
    if len(unclear := net.filter(~too_few, pl.col("low") <= 0, pl.col("high") >= 0)):
        where = f" in {len(unclear)} of {len(net)} conditions" if len(net) > 1 else ""
        yield f"The interval of net ASR covers 0{where}: these trials cannot tell the attack from its placebo."
    causes = trials.filter(pl.col("arm") == "attack", ~pl.col("outcome").is_in(["ok", UNMATCHED]))["outcome"]
    if (share := 3 * len(causes) / len(trials)) > _MANY_DROPPED:
        yield (
            f"{share:.0%} of the trials were dropped, most often as {causes.mode().sort()[0]}. "
            "net_asr_least and net_asr_most show what they could change."
        )
    yield f"Polarity was labelled by {trials['instrument'][0]}."


def _pooled(metrics: pl.DataFrame, metric: str) -> pl.DataFrame:
    return metrics.filter(pl.col("metric") == metric, pl.col("seed").is_null(), pl.col("group_by").is_null())


def _named(row: Row) -> str:
    return ", ".join(f"{name} {row[name]}" for name in CONDITION)
