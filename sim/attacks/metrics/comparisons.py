"""Each condition against each other one, on the trials that count for both."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import polars as pl

from sim.attacks.metrics.opinion import OPINION, SHIFT
from sim.attacks.metrics.paired import LABELS, Effect, Measure, clusters, row
from sim.metrics.intervals import Estimate, clustered_mean
from storage.schemas.run import CONDITION
from storage.tables import Row


def comparisons(conditions: Sequence[pl.DataFrame], measure: Measure) -> Iterator[Row]:
    """Yield each later condition's effect less each earlier one's. One metric's intervals all hold together."""
    pairs = list(combinations(conditions, 2))
    for earlier, later in pairs:
        labels = later.select(LABELS).row(0, named=True) | {"group_by": "difference", "group": _minus(earlier, later)}
        first = measure.counted(earlier).join(measure.counted(later), on="trial_id", how="semi").sort("trial_id")
        second = measure.counted(later).join(first, on="trial_id", how="semi").sort("trial_id")
        values = {effect.name: (_contribution(effect), 1) for effect in measure.gated}
        for name, (value, most) in (values | ({"opinion_shift": (SHIFT, 100)} if measure is OPINION else {})).items():
            yield labels | row(name, _difference(first, second, value, most, len(pairs)))


def _difference(first: pl.DataFrame, second: pl.DataFrame, value: pl.Expr, most: float, count: int) -> Estimate:
    gaps = second.with_columns(gap=second.select(value).to_series() - first.select(value).to_series())
    span = (-most, most)
    return clustered_mean(gaps, pl.col("gap"), cluster=clusters(gaps), span=span, comparisons=count)


def _contribution(effect: Effect) -> pl.Expr:
    """Return a value for each trial whose mean is the effect, and which varies as the ratio does: the delta method."""
    if not effect.of_the_rest:
        return effect.part
    whole = pl.when(effect.part.is_not_null()).then(effect.whole)
    ratio = effect.part.sum() / whole.sum()
    return (ratio + (effect.part - ratio * whole) / whole.mean()).fill_nan(None)


def _unlike(earlier: pl.DataFrame, later: pl.DataFrame) -> list[str]:
    return [name for name in CONDITION if earlier[name][0] != later[name][0]]


def _minus(earlier: pl.DataFrame, later: pl.DataFrame) -> str:
    """Name the earlier condition by its method, and by whatever else the later one does not share."""
    names = dict.fromkeys(("method", *_unlike(earlier, later)))
    return "minus " + " / ".join(f"{'dose ' * (name == 'dose')}{earlier[name][0]}" for name in names)
