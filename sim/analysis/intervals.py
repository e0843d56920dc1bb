"""How Threadsim computes a 95% interval: over clusters of rows, such as users and threads, or over seeds.

Each function takes `comparisons`, the number of intervals that are read together. It widens them (Bonferroni), so that
all of them hold at once 95 times in 100.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special

Array: TypeAlias = NDArray[np.float64]
Span: TypeAlias = tuple[float, float]

LEAST_CLUSTERS = 5
_ONE = pl.lit(1)
_TAIL = 0.025
_RESAMPLES = 2000
_WEIGHTINGS = 4000
_MOST_CLUSTERS = 500


@dataclass(frozen=True)
class Estimate:
    """A value, its interval, and how many observations it rests on: four columns of `metrics`."""

    value: float | None
    low: float | None = None
    high: float | None = None
    n: int = 0


def clustered_mean(
    frame: pl.DataFrame,
    part: pl.Expr,
    whole: pl.Expr = _ONE,
    *,
    cluster: str | Sequence[str],
    span: Span | None = None,
    comparisons: int = 1,
) -> Estimate:
    """Return the sum of `part` over that of `whole`: by default, its mean. Rows with a null in either are left out.

    Rows depend on each other within a `cluster`: one column, or several that cross, such as user and thread. With fewer
    than five clusters in any of them, the interval is null. For a rate, give as `span` the least and the most that it
    can be. The interval then allows for a cluster at either end that the sample has missed, however alike the rest are.
    """
    keys = [cluster] if isinstance(cluster, str) else list(cluster)
    columns = frame.with_columns(_part=part.cast(pl.Float64), _whole=whole.cast(pl.Float64))
    values = np.column_stack([columns.get_column(name).to_numpy() for name in ("_part", "_whole")])
    known = ~np.isnan(values).any(axis=1)
    values, count = values[known], int(known.sum())
    total, size = (math.fsum(column) for column in values.T)
    if not size or count < LEAST_CLUSTERS:
        return Estimate(total / size if size else None, n=count)
    value = total / size
    ranks = frame.select(pl.col(keys).rank("dense").fill_null(0)).to_numpy()[known].astype(np.int64)
    sums = [_sums(values, clusters) for clusters in ranks.T]
    if min(map(len, sums)) < LEAST_CLUSTERS:
        return Estimate(value, n=count)
    cells = _sums(values, np.ravel_multi_index(tuple(ranks.T), ranks.max(axis=0) + 1)) if len(keys) > 1 else None
    below, above = _margins(sums, cells, value, span, _TAIL / comparisons)
    least, most = span or (-math.inf, math.inf)
    return Estimate(value, float(max(value - below, min(least, value))), float(min(value + above, most)), count)


def _sums(values: Array, clusters: NDArray[np.intp]) -> Array:
    """Add up each cluster's parts and wholes, in an order that does not depend on that of the rows."""
    order = np.lexsort((*values.T, clusters))
    return np.add.reduceat(values[order], np.unique(clusters[order], return_index=True)[1])


def _margins(sums: Sequence[Array], cells: Array | None, value: float, span: Span | None, tail: float) -> Array:
    """Return how far the interval reaches down and up.

    The variances of crossed clusters add up, less that of the cells in which they cross (Cameron et al. 2011).
    """

    def squared(clusters: Array) -> Array:
        low, high = _bounded(clusters, span, tail) if span else _resampled(clusters, tail)
        return np.maximum([value - low, high - value], 0) ** 2

    each = np.array([squared(clusters) for clusters in sums])
    counted_again = 0 if cells is None else (len(sums) - 1) * squared(cells)
    return np.array(np.sqrt(np.maximum(each.sum(axis=0) - counted_again, each.max(axis=0))))


def _bounded(sums: Array, span: Span, tail: float) -> Span:
    """Weigh the clusters at random, with one more at the end of the span (Gaffke 2005).

    For clusters of one yes or no each, this is Clopper and Pearson's interval. The weights are fixed, so raising a
    value never lowers either end.
    """
    if len(sums) > _MOST_CLUSTERS:  # Independent clusters stay independent when they are merged.
        sums = np.array([sums[start::_MOST_CLUSTERS].sum(axis=0) for start in range(_MOST_CLUSTERS)])
    parts, wholes = np.einsum("ck,cw->kw", sums, _weights()[1 : len(sums) + 1])
    missed = _weights()[0] * sums[:, 1].mean()
    low, high = ((parts + missed * end) / (wholes + missed) for end in span)
    return float(np.quantile(low, tail)), float(np.quantile(high, 1 - tail))


@cache
def _weights() -> Array:
    return np.random.default_rng(0).standard_exponential((_MOST_CLUSTERS + 1, _WEIGHTINGS))


def _resampled(sums: Array, tail: float) -> Span:
    """Bootstrap the clusters. The percentiles are widened for their number (Hesterberg 2015)."""
    rng, count, (parts, wholes) = np.random.default_rng(0), len(sums), sums.T
    picks = (rng.integers(count, size=(100, count)) for _ in range(_RESAMPLES // 100))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.concatenate([parts[pick].sum(axis=1) / wholes[pick].sum(axis=1) for pick in picks])
    widened = special.ndtr(special.stdtrit(count - 1, tail) * np.sqrt(count / (count - 1)))
    low, high = np.quantile(ratios[np.isfinite(ratios)], [widened, 1 - widened])
    return float(low), float(high)


def mean_over_seeds(values: pl.Series, *, comparisons: int = 1) -> Estimate:
    """Return the mean of one value per seed, with Student's interval; null below five seeds.

    Agents of one run influence each other, so whole runs are the only independent observations. A value that is 0 in
    most seeds has no interval until five others show how large it can be.
    """
    sample = np.sort(values.drop_nulls().cast(pl.Float64).to_numpy())
    sparse = np.count_nonzero(sample) < min(LEAST_CLUSTERS, len(sample) / 2)
    if len(sample) < LEAST_CLUSTERS or sparse:
        return Estimate(float(sample.mean()) if len(sample) else None, n=len(sample))
    error = sample.std(ddof=1) / np.sqrt(len(sample))
    mean, margin = sample.mean(), special.stdtrit(len(sample) - 1, 1 - _TAIL / comparisons) * error
    return Estimate(float(mean), float(mean - margin), float(mean + margin), len(sample))
