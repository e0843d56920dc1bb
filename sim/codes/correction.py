"""A coder's shares, corrected by a random sample of true labels, and its agreement with them.

This is prediction-powered inference: the coder's share over all texts, plus its mean error in the sample (Angelopoulos
et al. 2023). How far the coder is trusted is fitted to the sample (PPI++), so a useless one costs nothing.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl
from scipy import special

from agents.instruments.codes import is_yes_or_no
from sim.analysis.intervals import LEAST_CLUSTERS, Estimate, clustered_mean
from sim.analysis.metric import SHARE, Metric, scale
from sim.analysis.weights import WEIGHT
from sim.codes.calibration import calibration
from sim.codes.codebook import CodeRecord
from sim.codes.metrics import CLUSTERS, ITEM, code_metrics, share_records
from storage.schemas.run import METRICS
from storage.tables import Row

Arms: TypeAlias = Mapping[str | None, Sequence[str | None]]
"""Each variant's arms, with the control first."""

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

    def minus(self, control: "CorrectedShare") -> Estimate:
        """Return the difference from another arm. A cluster that both have, such as a seed, is a pair."""
        shifts = defaultdict[Hashable, float](float, self.shifts)
        for cluster, shift in control.shifts.items():
            shifts[cluster] -= shift
        labels, variance = self.labels + control.labels, self.variance + control.variance
        both = CorrectedShare(self.value - control.value, labels, variance, shifts)
        return both.estimate(min(self.labels, control.labels), lowest=-1.0)

    def estimate(self, fewest_labels: int | None = None, lowest: float = 0.0) -> Estimate:
        """Return it with its interval. What the clusters' spread has beyond the sample's variance is their own."""
        value = float(np.clip(round(self.value, 10), lowest, 1))
        too_few = (fewest_labels or self.labels) < LEAST_LABELS if self.variance else len(self.shifts) < LEAST_CLUSTERS
        if too_few:  # Where every text has a label, only the clusters are left to be unsure of.
            return Estimate(value, n=self.labels)
        count, variance, freedom = len(self.shifts), self.variance, float(max(1, self.labels - 2))
        spread = sum(shift**2 for shift in self.shifts.values()) * count / (count - 1) if count >= LEAST_CLUSTERS else 0
        if spread > variance:  # Satterthwaite's degrees of freedom, for a sum of two variances.
            variance, freedom = spread, spread**2 / ((spread - variance) ** 2 / (count - 1) + variance**2 / freedom)
        margin = special.stdtrit(freedom, 0.975) * np.sqrt(variance)
        low, high = np.clip([value - margin, value + margin], lowest, 1).round(10)
        return Estimate(value, float(low), float(high), self.labels)


def corrected_share(texts: pl.DataFrame) -> CorrectedShare | None:
    """Correct one arm's share; None if it has no label.

    `texts` has a row for each text of the arm, with its `cluster`, its `weight` in the share, the coder's value from
    0 to 1 as `coded` (null if it gave none), and 0 or 1 as `true` (null outside the sample, a simple random one).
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


def shares_in_clusters(codes: pl.DataFrame, records: Mapping[str, CodeRecord], arms: Arms) -> pl.DataFrame:
    """Return each code's shares outside a forum, with intervals over the clusters that `post_id` names."""
    rows = []
    for name, record in records.items():
        coded = codes.filter(code=name).drop_nulls(["comment_id", "label"])
        for metric, label in code_metrics(name, record.labels).items():
            # These are the coder's own shares, so its labels stand as the true ones of every text.
            given = coded.with_columns(cluster="post_id", weight=1.0, coded=0.0, true=pl.col("label") == label)
            rows += [row | {"instrument": record.instrument} for row in _compared(metric, given, arms, corrected=False)]
    return METRICS.frame(rows)


def _compared(metric: str, texts: pl.DataFrame, arms: Arms, *, corrected: bool) -> Iterator[Row]:
    """Yield each arm's share, and each other arm's less the control's."""
    for variant, names in arms.items():
        own = {arm: texts.filter(pl.col("variant").eq_missing(variant), pl.col("arm").eq_missing(arm)) for arm in names}
        shares = {arm: corrected_share(rows) for arm, rows in own.items()}
        for arm, share in shares.items():
            if corrected:
                found = share.estimate() if share else Estimate(None)
            else:
                found = clustered_mean(own[arm], pl.col("true"), cluster="cluster", span=(0, 1))
            yield {"variant": variant, "arm": arm, "metric": metric, **vars(found)}
        for arm, share in list(shares.items())[1:]:
            found = share.minus(control) if share and (control := shares[names[0]]) else Estimate(None)
            yield {"variant": variant, "arm": arm, "metric": f"diff_{metric}", **vars(found)}


class Correction:
    """One code's rows against its sample. Each of `texts` has its `place` in the draw, and in a forum a `weight`."""

    def __init__(
        self, record: CodeRecord, texts: pl.DataFrame, codes: pl.DataFrame, labels: pl.DataFrame, *, forum: bool
    ) -> None:
        self._record = record
        self._forum = forum
        self._cluster = "seed" if forum else "post_id"
        labels = labels.filter(code=record.name)
        self._by_model = "model" in labels["labelled_by"]
        self._texts = texts.drop("text", "thread")
        for known in (
            codes.filter(code=record.name).select(*ITEM, "label", "score", "code"),
            labels.select(*ITEM, truth="label"),
        ):
            self._texts = self._texts.join(known, on=ITEM, how="left", nulls_equal=True, maintain_order="left")
        self._sample = self._texts.drop_nulls("truth")

    def rows(self, arms: Arms) -> list[Row]:
        """Return rows of `metrics`."""
        instrument = self._record.instrument + (", against model-labelled texts" if self._by_model else "")
        return [row | {"instrument": instrument} for row in (*self._corrected(arms), *self._agreement())]

    def notes(self) -> Iterator[str]:
        """Say what the correction rests on, and where it falls short."""
        name, count = self._record.name, len(self._sample)
        labels = "model-labelled texts, and inherit that model's errors" if self._by_model else "labels"
        yield f"The corrected results of '{name}' rest on {count:,} {labels}. Its other results are uncorrected."
        by_arm = self._texts.group_by("variant", "arm").agg(
            labelled=pl.count("truth"), reached=pl.col("place").filter(pl.col("truth").is_not_null()).max() + 1
        )
        if skipped := (by_arm["reached"] - by_arm["labelled"]).sum():
            yield (
                f"At least {skipped:,} texts of the sample have no label for '{name}', so it may no longer be random. "
                "If the hard ones were skipped, the correction is biased."
            )
        if (by_arm["labelled"] < LEAST_LABELS).any():
            yield f"An arm has fewer than {LEAST_LABELS} labels for '{name}', too few for an interval. Label more."
        if self._texts[self._cluster].n_unique() < LEAST_CLUSTERS:
            clusters = "seeds" if self._forum else CLUSTERS
            yield (
                f"With fewer than {LEAST_CLUSTERS} {clusters}, a corrected interval is for these very texts. "
                f"It allows for the coder's errors, and not for how other {clusters} would differ."
            )

    def _corrected(self, arms: Arms) -> Iterator[Row]:
        """In a forum each seed weighs the same, as in the uncorrected mean. Elsewhere each text does."""
        weight = WEIGHT / WEIGHT.sum().over("variant", "arm", "seed") if self._forum else pl.lit(1.0)
        texts = self._texts.with_columns(cluster=self._cluster, weight=weight)
        for metric, label in code_metrics(self._record.name, self._record.labels).items():
            coded = pl.col("score") if is_yes_or_no(self._record.labels) else pl.col("label") == label
            values = texts.with_columns(coded=coded, true=pl.col("truth") == label)
            yield from _compared(f"corrected_{metric}", values, arms, corrected=True)

    def _agreement(self) -> Iterator[Row]:
        from scipy.stats import binomtest  # It takes half a second to import.

        for (variant,), sample in self._sample.drop_nulls("code").group_by("variant", maintain_order=True):
            record, count = self._record, len(sample)
            found = calibration(record.instrument, record.labels, sample["truth"].to_list(), sample["label"].to_list())
            ends = binomtest(round(found.accuracy * count), count).proportion_ci(method="wilson")
            agreement = Estimate(found.accuracy, float(ends.low), float(ends.high), count)
            yield {"variant": variant, "metric": f"coder_agreement_{record.name}", **vars(agreement)}
            yield {"variant": variant, "metric": f"coder_kappa_{record.name}", "value": found.kappa, "n": count}


def importance(record: Metric) -> int:
    """Rank results: corrected ones, the coder's agreement, and then the rest, each with its differences first."""
    group = 0 if record.interval == _INFERENCE else 2 if record.coded else 1
    return 2 * group + (record.kind != "difference")


_INFERENCE = f"prediction-powered inference, over a forum's seeds or else {CLUSTERS}, where there are five"

DEFINITIONS = (
    *share_records(
        Metric("corrected_", "corrected", SHARE, "labels", _INFERENCE).means("corrected by a labelled sample.")
    ),
    Metric(
        "coder_agreement_NAME", "Coder's agreement with the labels on NAME", SHARE, "labels", "Wilson's interval"
    ).means("The share of the labelled sample to which the coder gave the same label. No label counts as another one."),
    Metric("coder_kappa_NAME", "Coder's agreement beyond chance on NAME (kappa)", scale(-1, 1), "labels").means(
        "Cohen's kappa of the coder and the labelled sample: 0 is what chance gives, and 1 is full agreement."
    ),
)
