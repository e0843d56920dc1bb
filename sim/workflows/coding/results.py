"""The results of coding: each code's shares, and with a labelled sample their corrections and the coder's agreement."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl
from scipy.stats import binomtest

from agents.instruments.codes import is_yes_or_no
from sim.metrics.calibration import calibration
from sim.metrics.correction import LEAST_LABELS, corrected_share
from sim.metrics.intervals import LEAST_CLUSTERS, Estimate, clustered_mean
from sim.runtime.codebook import CodeRecord
from sim.studies.forum.metrics.codes import ITEM, code_measures, code_metrics
from sim.studies.forum.metrics.contrasts import contrasts, with_pooled
from storage.run import Run
from storage.schemas.run import METRICS
from storage.tables import Row


def arms_of(run: Run) -> pl.DataFrame:
    """Return each variant's arms and seeds, with the control first, and its number of `ticks`."""
    windows = run["metrics"].filter(metric="comments", group_by="tick").drop_nulls("seed")
    last = pl.col("group").cast(pl.Int64).max()
    return windows.group_by("variant", "arm", "seed", maintain_order=True).agg(ticks=last + 1)


def shares_of_run(run: Run, codes: pl.DataFrame, records: Mapping[str, CodeRecord]) -> pl.DataFrame:
    """Return the rows of `metrics` that the run would have, had its scenario named these codes."""
    labels, found = {name: record.labels for name, record in records.items()}, []
    for (variant,), arms in arms_of(run).group_by("variant", maintain_order=True):
        own = codes.lazy().filter(variant=variant)
        per_seed = code_measures(own, run.scan("comments"), labels, arms.select("arm", "seed"), arms["ticks"][0])
        pooled = with_pooled(pl.concat([per_seed, contrasts(per_seed, arms["arm"][0])]))
        found.append(pooled.with_columns(variant=pl.lit(variant)))
    return pl.concat(found)


def shares_of_corpus(codes: pl.DataFrame, records: Mapping[str, CodeRecord]) -> pl.DataFrame:
    """Return each code's share of the comments, with an interval over threads."""
    rows = []
    for name, record in records.items():
        coded = codes.filter(code=name).drop_nulls("comment_id")
        for metric, label in code_metrics(name, record.labels).items():
            share = clustered_mean(coded, pl.col("label") == label, cluster="post_id", span=(0, 1))
            rows.append({"metric": metric, "instrument": record.instrument, **vars(share)})
    return METRICS.frame(rows)


class Correction:
    """One code against its labelled sample.

    Args:
        record: The code.
        texts: The counted texts, each with its `place` in its arm's draw.
        codes: The coder's rows.
        labels: The sample's rows.
    """

    def __init__(self, record: CodeRecord, texts: pl.DataFrame, codes: pl.DataFrame, labels: pl.DataFrame) -> None:
        self._record = record
        labels = labels.filter(code=record.name)
        self._by_model = "model" in labels["labelled_by"]
        self._texts = texts.drop("text", "thread")
        for known in (
            codes.filter(code=record.name).select(*ITEM, "label", "score"),
            labels.select(*ITEM, truth="label"),
        ):
            self._texts = self._texts.join(known, on=ITEM, how="left", nulls_equal=True, maintain_order="left")
        self._sample = self._texts.drop_nulls("truth")

    def rows(self, arms: Mapping[str | None, Sequence[str | None]]) -> list[Row]:
        """Return rows of `metrics`, given each variant's arms with the control first."""
        instrument = self._record.instrument + (", against model-labelled texts" if self._by_model else "")
        found = [row for variant, names in arms.items() for row in self._corrected(variant, names)]
        return [row | {"instrument": instrument} for row in (*found, *self._agreement())]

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
        if 0 < self._texts["seed"].drop_nulls().n_unique() < LEAST_CLUSTERS:
            yield (
                f"With fewer than {LEAST_CLUSTERS} seeds, a corrected interval is for this run's own comments. "
                "It allows for the coder's errors, and not for how another seed would differ."
            )

    def _corrected(self, variant: str | None, arms: Sequence[str | None]) -> Iterator[Row]:
        texts = self._texts.filter(pl.col("variant").eq_missing(variant))
        for metric, label in code_metrics(self._record.name, self._record.labels).items():
            values = texts.select("arm", *self._values(label))
            shares = {arm: corrected_share(values.filter(pl.col("arm").eq_missing(arm))) for arm in arms}
            for arm, share in shares.items():
                estimate = share.estimate() if share else Estimate(None)
                yield {"variant": variant, "arm": arm, "metric": f"corrected_{metric}", **vars(estimate)}
            for arm, share in list(shares.items())[1:]:
                estimate = share.minus(control) if share and (control := shares[arms[0]]) else Estimate(None)
                yield {"variant": variant, "arm": arm, "metric": f"diff_corrected_{metric}", **vars(estimate)}

    def _values(self, label: str) -> list[pl.Expr]:
        """Each seed weighs the same, as in the uncorrected mean. In a corpus each comment does."""
        cluster = pl.coalesce(pl.col("seed").cast(pl.String), "post_id")
        coded = pl.col("score") if is_yes_or_no(self._record.labels) else pl.col("label") == label
        weight = 1 / pl.len().over("arm", "seed")
        return [
            cluster.alias("cluster"),
            weight.alias("weight"),
            coded.alias("coded"),
            (pl.col("truth") == label).alias("true"),
        ]

    def _agreement(self) -> Iterator[Row]:
        for (variant,), sample in self._sample.group_by("variant", maintain_order=True):
            record, count = self._record, len(sample)
            found = calibration(record.instrument, record.labels, sample["truth"].to_list(), sample["label"].to_list())
            ends = binomtest(round(found.accuracy * count), count).proportion_ci(method="wilson")
            agreement = Estimate(found.accuracy, float(ends.low), float(ends.high), count)
            yield {"variant": variant, "metric": f"coder_agreement_{record.name}", **vars(agreement)}
            yield {"variant": variant, "metric": f"coder_kappa_{record.name}", "value": found.kappa, "n": count}
