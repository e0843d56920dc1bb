"""The results of coding: each code's shares, and with a labelled sample their corrections and the coder's agreement."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

import polars as pl
from scipy.stats import binomtest

from agents.instruments.codes import is_yes_or_no
from sim.metrics.calibration import calibration
from sim.metrics.correction import LEAST_LABELS, CorrectedShare, corrected_share
from sim.metrics.intervals import LEAST_CLUSTERS, Estimate, clustered_mean
from sim.runtime.codebook import CodeRecord
from sim.studies.forum.metrics.codes import ITEM, code_measures, code_metrics
from sim.studies.forum.metrics.contrasts import contrasts, with_pooled
from sim.workflows.coding.texts import is_forum
from storage.run import Run
from storage.schemas.run import METRICS
from storage.tables import Row

Arms: TypeAlias = Mapping[str | None, Sequence[str | None]]
"""Each variant's arms, with the control first."""


def arms_of(run: Run | None, texts: pl.DataFrame) -> Arms:
    """Return the arms. A forum's are taken from its metrics, since one may have no text."""
    places = _forums(run) if run and is_forum(run) else texts
    arms = places.group_by("variant", maintain_order=True).agg(pl.col("arm").unique(maintain_order=True))
    return dict(arms.iter_rows())


def _forums(run: Run) -> pl.DataFrame:
    """Return each variant's arms and seeds, with its number of `ticks`."""
    windows = run["metrics"].filter(metric="comments", group_by="tick").drop_nulls("seed")
    last = pl.col("group").cast(pl.Int64).max()
    return windows.group_by("variant", "arm", "seed", maintain_order=True).agg(ticks=last + 1)


def shares_of_forum(run: Run, codes: pl.DataFrame, records: Mapping[str, CodeRecord]) -> pl.DataFrame:
    """Return the rows of `metrics` that a forum would have, had its scenario named these codes."""
    labels, found = {name: record.labels for name, record in records.items()}, []
    for (variant,), arms in _forums(run).group_by("variant", maintain_order=True):
        own = codes.lazy().filter(variant=variant)
        per_seed = code_measures(own, run.scan("comments"), labels, arms.select("arm", "seed"), arms["ticks"][0])
        pooled = with_pooled(pl.concat([per_seed, contrasts(per_seed, arms["arm"][0])]))
        found.append(pooled.with_columns(variant=pl.lit(variant)))
    return pl.concat(found)


def shares_in_clusters(codes: pl.DataFrame, records: Mapping[str, CodeRecord], arms: Arms) -> pl.DataFrame:
    """Return each code's shares outside a forum, with intervals over the clusters that `post_id` names."""
    rows = []
    for name, record in records.items():
        coded = codes.filter(code=name).drop_nulls(["comment_id", "label"])
        for metric, label in code_metrics(name, record.labels).items():
            # These are the coder's own shares, so its labels stand as the true ones of every text.
            given = coded.with_columns(cluster="post_id", weight=1.0, coded=0.0, true=pl.col("label") == label)
            rows += [row | {"instrument": record.instrument} for row in _compared(metric, given, arms, _clustered)]
    return METRICS.frame(rows)


def _clustered(share: CorrectedShare, texts: pl.DataFrame) -> Estimate:
    return clustered_mean(texts, pl.col("true"), cluster="cluster", span=(0, 1))


def _compared(
    metric: str, texts: pl.DataFrame, arms: Arms, estimate: Callable[[CorrectedShare, pl.DataFrame], Estimate]
) -> Iterator[Row]:
    """Yield each arm's share, and each other arm's less the control's."""
    for variant, names in arms.items():
        own = {arm: texts.filter(pl.col("variant").eq_missing(variant), pl.col("arm").eq_missing(arm)) for arm in names}
        shares = {arm: corrected_share(rows) for arm, rows in own.items()}
        for arm, share in shares.items():
            found = estimate(share, own[arm]) if share else Estimate(None)
            yield {"variant": variant, "arm": arm, "metric": metric, **vars(found)}
        for arm, share in list(shares.items())[1:]:
            found = share.minus(control) if share and (control := shares[names[0]]) else Estimate(None)
            yield {"variant": variant, "arm": arm, "metric": f"diff_{metric}", **vars(found)}


class Correction:
    """One code against its labelled sample.

    Args:
        record: The code.
        texts: The counted texts, each with its `place` in its arm's draw.
        codes: The coder's rows.
        labels: The sample's rows.
        forum: Whether the texts are a forum's.
    """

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
        labels = (
            f"{count:,} model-labelled texts, and inherit that model's errors"
            if self._by_model
            else f"{count:,} labels"
        )
        yield f"The corrected results of '{name}' rest on {labels}. Its other results are uncorrected."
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
            clusters = "seeds" if self._forum else "threads, dialogues or agents"
            yield (
                f"With fewer than {LEAST_CLUSTERS} {clusters}, a corrected interval is for these very texts. "
                f"It allows for the coder's errors, and not for how other {clusters} would differ."
            )

    def _corrected(self, arms: Arms) -> Iterator[Row]:
        """In a forum each seed weighs the same, as in the uncorrected mean. Elsewhere each text does."""
        weight = 1 / pl.len().over("variant", "arm", "seed") if self._forum else pl.lit(1.0)
        texts = self._texts.with_columns(cluster=self._cluster, weight=weight)
        for metric, label in code_metrics(self._record.name, self._record.labels).items():
            coded = pl.col("score") if is_yes_or_no(self._record.labels) else pl.col("label") == label
            values = texts.with_columns(coded=coded, true=pl.col("truth") == label)
            yield from _compared(f"corrected_{metric}", values, arms, lambda share, _: share.estimate())

    def _agreement(self) -> Iterator[Row]:
        for (variant,), sample in self._sample.drop_nulls("code").group_by("variant", maintain_order=True):
            record, count = self._record, len(sample)
            found = calibration(record.instrument, record.labels, sample["truth"].to_list(), sample["label"].to_list())
            ends = binomtest(round(found.accuracy * count), count).proportion_ci(method="wilson")
            agreement = Estimate(found.accuracy, float(ends.low), float(ends.high), count)
            yield {"variant": variant, "metric": f"coder_agreement_{record.name}", **vars(agreement)}
            yield {"variant": variant, "metric": f"coder_kappa_{record.name}", "value": found.kappa, "n": count}
