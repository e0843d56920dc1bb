"""Corrects a coder's shares by a random sample of true labels: prediction-powered inference.

The estimate is the coder's share over all texts, plus its mean error in the sample (Angelopoulos et al. 2023). How far
the coder is trusted is fitted to the sample (PPI++), so a useless coder costs nothing against the labels alone.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from sim.metrics.intervals import LEAST_CLUSTERS, Estimate

LEAST_LABELS = 10
"""With fewer in an arm, its share has no interval."""

_ROUNDING = 1e-9
_LEAST_SQUARES = (3 / 1.96) ** 2
"""A sample in which the coder made no error leaves room for 3 in n (the rule of three), and not for none."""


@dataclass(frozen=True)
class CorrectedShare:
    """One arm's share, and what its uncertainty is made of."""

    value: float
    labels: int
    variance: float
    """What comes from having labelled only a sample."""
    shifts: Mapping[Hashable, float]
    """How far each cluster moves the estimate. They add up to 0."""

    def estimate(self) -> Estimate:
        """Return the share with its interval."""
        return _estimate(self, self.labels, 0.0)

    def minus(self, control: "CorrectedShare") -> Estimate:
        """Return the difference from another arm. A cluster that both have, such as a seed, is a pair."""
        shifts = defaultdict[Hashable, float](float, self.shifts)
        for cluster, shift in control.shifts.items():
            shifts[cluster] -= shift
        both = CorrectedShare(
            self.value - control.value, self.labels + control.labels, self.variance + control.variance, shifts
        )
        return _estimate(both, min(self.labels, control.labels), -1.0)


def corrected_share(texts: pl.DataFrame) -> CorrectedShare | None:
    """Correct one arm's share; None if it has no label.

    Args:
        texts: A row for each text of the arm, with its `cluster`, its `weight` in the share, the coder's value from
            0 to 1 as `coded` (null if it gave none), and 0 or 1 as `true` (null outside the sample). The sample must
            be a simple random one of the rows.
    """
    sampled = texts["true"].is_not_null().to_numpy()
    if not (count := int(sampled.sum())):
        return None
    weights = (texts["weight"] / texts["weight"].sum()).to_numpy()
    coded = texts["coded"].cast(pl.Float64).fill_null(strategy="mean").fill_null(0).to_numpy()
    true, in_sample = texts["true"].drop_nulls().cast(pl.Float64).to_numpy(), weights[sampled] / weights[sampled].sum()
    predicted = _trust(coded, sampled, true) * coded
    errors = true - predicted[sampled]
    value = weights @ predicted + in_sample @ errors
    error_shifts = in_sample * (errors - in_sample @ errors)
    shifts = weights * (predicted - weights @ predicted)
    shifts[sampled] += error_shifts
    squares = max(error_shifts @ error_shifts, _LEAST_SQUARES / count**2)
    variance = (1 - count / len(texts)) * squares * count / max(1, count - 1)
    by_cluster = texts.select("cluster", shift=pl.Series(shifts)).group_by("cluster", maintain_order=True).sum()
    return CorrectedShare(float(value), count, float(variance), dict(by_cluster.iter_rows()))


def _trust(coded: np.ndarray, sampled: np.ndarray, true: np.ndarray) -> float:
    """Return the slope of the labels on the coder's values, held to where its predictions span 1 at most."""
    centred = coded[sampled] - coded[sampled].mean()
    if np.ptp(coded[sampled]) < _ROUNDING:
        return 0.0
    return float(np.clip(centred @ true / (centred @ centred), 0, 1 / np.ptp(coded)))


def _estimate(share: CorrectedShare, fewest_labels: int, lowest: float) -> Estimate:
    """The spread of the clusters holds the sample's variance too, so what exceeds that is the clusters' own."""
    value = float(np.clip(round(share.value, 10), lowest, 1))
    too_few = fewest_labels < LEAST_LABELS if share.variance else len(share.shifts) < LEAST_CLUSTERS
    if too_few:  # Where every text has a label, only the clusters are left to be unsure of.
        return Estimate(value, n=share.labels)
    count, variance, freedom = len(share.shifts), share.variance, float(max(1, share.labels - 2))
    spread = sum(shift**2 for shift in share.shifts.values()) * count / (count - 1) if count >= LEAST_CLUSTERS else 0
    if spread > variance:  # Satterthwaite's degrees of freedom, for a sum of two variances.
        variance, freedom = spread, spread**2 / ((spread - variance) ** 2 / (count - 1) + variance**2 / freedom)
    margin = special.stdtrit(freedom, 0.975) * np.sqrt(variance)
    low, high = np.clip([value - margin, value + margin], lowest, 1).round(10)
    return Estimate(value, float(low), float(high), share.labels)
