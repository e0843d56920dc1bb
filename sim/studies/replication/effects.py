"""Effects with their errors, their ratio, and how well two sets of them can agree."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from sim.metrics.intervals import LEAST_CLUSTERS, Estimate

_NORMAL = float(special.ndtri(0.975))


@dataclass(frozen=True)
class Mean:
    """A mean over participants, and its variance."""

    value: float | None
    variance: float
    n: int

    @classmethod
    def of(cls, values: pl.Series, shared: float = 0) -> "Mean":
        """Average some values. `shared` is the variance of an error that they all have in common."""
        sample = np.sort(values.drop_nulls().to_numpy())
        variance = float(sample.var(ddof=1)) / len(sample) + shared if len(sample) > 1 else math.inf
        return cls(round(float(sample.mean()), 10) + 0.0 if len(sample) else None, variance, len(sample))

    @property
    def margin(self) -> float:
        """Half the width of Student's interval; infinite with too few participants."""
        enough = self.n >= LEAST_CLUSTERS
        return float(special.stdtrit(self.n - 1, 0.975)) * math.sqrt(self.variance) if enough else math.inf

    def estimate(self) -> Estimate:
        """Return it with its interval."""
        if self.value is None or math.isinf(self.margin):
            return Estimate(self.value, n=self.n)
        return Estimate(self.value, self.value - self.margin, self.value + self.margin, self.n)


def gains_over_controls(people: pl.DataFrame, control: str, within: list[str]) -> pl.DataFrame:
    """Give each treated person a `gain` over the mean of the controls who are alike in some columns.

    `stratum` numbers those controls, and `shared` is the variance of their mean. Fewer than two are no basis.
    """
    controls = people.filter(arm=control).group_by(within, maintain_order=True)
    means = controls.agg(base=pl.mean("value"), shared=pl.var("value") / pl.len()).drop_nulls("shared")
    treated = people.filter(pl.col("arm") != control)
    joined = treated.join(means.with_row_index("stratum"), on=within, nulls_equal=True, maintain_order="left")
    return joined.with_columns(gain=pl.col("value") - pl.col("base"))


def effect(gains: pl.DataFrame) -> Mean:
    """Return the mean gain. The error of the controls' means counts too, where there are any."""
    shared = "shared" in gains.columns and len(gains)
    return Mean.of(gains["gain"], _shared(gains, pl.lit(1 / len(gains))) if shared else 0)


def _shared(gains: pl.DataFrame, weight: pl.Expr) -> float:
    """Return the variance that the controls give to a weighted sum of gains."""
    strata = gains.with_columns(weight=weight).group_by("stratum").agg(pl.sum("weight") ** 2 * pl.first("shared"))
    return math.fsum(strata["weight"])


def ratio(part: Mean, whole: Mean) -> Estimate:
    """Divide two independent means, with Fieller's interval. A divisor that may be 0 gives no ratio."""
    if part.value is None or whole.value is None or abs(whole.value) <= whole.margin:
        return Estimate(None, n=part.n)
    if math.isinf(part.margin):
        return Estimate(part.value / whole.value, n=part.n)
    clear = whole.value**2 - whole.margin**2
    reach = math.sqrt(part.value**2 * whole.margin**2 + clear * part.margin**2)
    middle = part.value * whole.value
    return Estimate(part.value / whole.value, (middle - reach) / clear, (middle + reach) / clear, part.n)


def agreement(people: pl.DataFrame, agents: pl.DataFrame) -> tuple[Estimate, Estimate]:
    """Return the correlation of the effects over cells, and the most that the people's noise lets anyone expect.

    Both frames have a `gain`, a `cell`, and the `family` of cells that it is compared within.
    """
    keys = ["family", "cell"]
    people = people.join(agents, on=keys, how="semi", maintain_order="left")
    human, agent = (gains.group_by(keys).agg(pl.mean("gain")) for gains in (people, agents))
    cells = human.join(agent, on=keys).sort(keys).filter(pl.len().over("family") > 1)
    # Each label divides the same participants again, and may divide them alike.
    divisions = max(1, agents["label"].n_unique()) if "label" in agents.columns else 1
    freedom = (len(cells) - cells["family"].n_unique()) // divisions
    if freedom + 1 < LEAST_CLUSTERS:
        return Estimate(None, n=len(cells)), Estimate(None, n=len(cells))
    gains = pl.col("gain", "gain_right")
    theirs, ours = cells.select((gains - gains.mean().over("family")).round(9)).to_numpy().T
    noise = _noise(people.join(cells, on=keys, how="semi", maintain_order="left"))
    ceiling = math.sqrt(max(0, 1 - noise / (theirs @ theirs))) if noise is not None and theirs.any() else None
    if not (theirs.any() and ours.any()):
        return Estimate(None, n=len(cells)), Estimate(ceiling, n=len(cells))
    value = float(np.clip(theirs @ ours / math.sqrt((theirs @ theirs) * (ours @ ours)), -1, 1))
    middle, margin = math.atanh(value * (1 - 1e-12)), _NORMAL / math.sqrt(freedom - 2)
    ends = math.tanh(middle - margin), max(math.tanh(middle + margin), value)
    return Estimate(value, *ends, len(cells)), Estimate(ceiling, n=len(cells))


def _noise(people: pl.DataFrame) -> float | None:
    """Return the sum of squares that chance alone would give the cells' effects, about their families' means."""
    keys = ["family", "cell"]
    people = people.with_columns(size=pl.len().over(keys), cells=pl.col("cell").n_unique().over("family"))
    freedom = len(people) - people.n_unique(keys)
    if not freedom:
        return None
    residuals = people.select((pl.col("gain") - pl.mean("gain").over(keys)) ** 2)["gain"]
    own = people.select((1 - 1 / pl.col("cells")) / pl.col("size") ** 2).to_series()
    loadings = people.group_by(*keys, "stratum").agg(pl.first("shared", "cells"), weight=(1 / pl.col("size")).sum())
    unequal = (pl.col("weight") ** 2).sum() - pl.sum("weight") ** 2 / pl.first("cells")
    controls = loadings.group_by("family", "stratum").agg(part=unequal * pl.first("shared"))["part"]
    return math.fsum(residuals) / freedom * math.fsum(own) + math.fsum(controls)
