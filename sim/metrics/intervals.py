"""The two ways in which Threadsim computes a 95% interval."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

LEAST_CLUSTERS = 5
_RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    """A value, its interval, and how many observations it rests on: four columns of `metrics`."""

    value: float | None
    low: float | None = None
    high: float | None = None
    n: int = 0


def clustered_mean(
    frame: pl.DataFrame, value: pl.Expr, *, cluster: str, span: tuple[float, float] | None = None
) -> Estimate:
    """Return the mean over rows, with a bootstrap over clusters such as source authors.

    Null values are left out. With fewer than five clusters the interval is null. The percentiles are
    widened for the number of clusters (Hesterberg 2015), since plain ones cover too seldom with few.
    Clusters that all agree leave a bootstrap nothing to vary. Given the `span` of possible values, the
    interval then allows for the share of other clusters that could have been missed.
    """
    rows = frame.select(cluster=pl.col(cluster), value=value.cast(pl.Float64)).drop_nulls("value")
    sums = rows.sort("cluster", "value").group_by("cluster", maintain_order=True).agg(pl.sum("value"), pl.len())
    if sums.is_empty():
        return Estimate(None)
    totals = sums["value"].to_numpy()
    sizes = sums["len"].to_numpy()
    count = len(sums)
    mean = float(totals.sum() / sizes.sum())
    if count < LEAST_CLUSTERS:
        return Estimate(mean, n=len(rows))
    if span and np.allclose(totals / sizes, mean):
        missed = 1 - 0.025 ** (1 / count)
        return Estimate(mean, mean + missed * (span[0] - mean), mean + missed * (span[1] - mean), len(rows))
    rng = np.random.default_rng(0)
    picks = (rng.integers(count, size=(100, count)) for _ in range(_RESAMPLES // 100))
    means = np.concatenate([totals[pick].sum(axis=1) / sizes[pick].sum(axis=1) for pick in picks])
    tail = special.ndtr(special.stdtrit(count - 1, 0.025) * np.sqrt(count / (count - 1)))
    low, high = np.quantile(means, [tail, 1 - tail])
    return Estimate(mean, float(low), float(high), len(rows))


def mean_over_seeds(values: pl.Series) -> Estimate:
    """Return the mean of one value per seed, with Student's interval; null below five seeds.

    Agents of one run influence each other, so whole runs are the only independent observations.
    """
    sample = np.sort(values.drop_nulls().cast(pl.Float64).to_numpy())
    if len(sample) < LEAST_CLUSTERS:
        return Estimate(float(sample.mean()) if len(sample) else None, n=len(sample))
    mean, margin = sample.mean(), special.stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / np.sqrt(len(sample))
    return Estimate(float(mean), float(mean - margin), float(mean + margin), len(sample))
