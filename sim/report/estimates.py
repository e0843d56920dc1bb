"""The `metrics` table, pooled over seeds and arranged for reading."""

import polars as pl

from sim.analysis.metric import labels_of
from sim.report.reader import RunReader, clipped
from sim.scenario.metrics import Metric
from storage.schemas.run import METRICS
from storage.tables import Row

_BETWEEN_CONDITIONS = "difference"


class Estimates:
    """A finished run's results, the most important first."""

    def __init__(self, reader: RunReader) -> None:
        self.reader = reader
        order = list(dict.fromkeys(reader.info["headline"]))
        place = pl.col("metric").replace_strict(order, range(len(order)), default=len(order))
        pooled = all_metrics(reader).filter(pl.col("seed").is_null()).sort(place, maintain_order=True)
        self.pooled = clipped(pooled, 200).collect()
        self.whole = self.pooled.filter(pl.col("group_by").is_null())
        defined = set(self.whole.drop_nulls("value")["metric"])
        self.headline = [metric for metric in order if metric in defined]

    def of(self, metric: str, group_by: str | None = None) -> list[Row]:
        """Return a metric's rows, each with a `label` that tells it from the others."""
        rows = self.pooled.filter(pl.col("metric") == metric, pl.col("group_by").eq_missing(group_by))
        variants = rows["variant"].unique(maintain_order=True).to_list()
        arms = self.reader.in_order(rows["arm"])
        return sorted(self.labelled(rows), key=lambda row: (variants.index(row["variant"]), arms.index(row["arm"])))

    def broken_down(self, group_by: str) -> list[str]:
        """Return the metrics that have values in a breakdown."""
        rows = self.pooled.filter(pl.col("value").is_not_null(), group_by=group_by)
        return rows["metric"].unique(maintain_order=True).to_list()

    def labelled(self, rows: pl.DataFrame) -> list[Row]:
        """Return rows with a `label` each. Where a forum has several arms, it always names the arm."""
        labels = labels_of(rows) if len(rows) else []
        return [row | {"label": self._label(row, labels)} for row in rows.iter_rows(named=True)]

    def definition(self, row: Row) -> Metric:
        """Return the definition that holds for one row."""
        definition = self.reader.define(row["metric"])
        return definition.as_difference() if row["group_by"] == _BETWEEN_CONDITIONS else definition

    def _label(self, row: Row, labels: list[str]) -> str:
        if "arm" not in labels and len(self.reader.arms) > 1:
            labels = [*labels, "arm"]
        words = {"dose": lambda dose: f"dose {dose}", "arm": self.reader.arm_name}
        return ", ".join(words.get(name, str)(row[name]) for name in labels if row[name] is not None)


def all_metrics(reader: RunReader) -> pl.LazyFrame:
    """Return the run's own results, and those that `threadsim code` has added."""
    tables = (reader.scan(name) for name in ("metrics", "code_metrics") if reader.has(name))
    return pl.concat([METRICS.frame().lazy(), *map(METRICS.conform, tables)])


def has_interval(row: Row) -> bool:
    """Say whether a row has both ends of an interval."""
    return row["low"] is not None and row["high"] is not None


def is_clear(row: Row) -> bool:
    """Say whether an effect's interval lies wholly on one side of 0."""
    return has_interval(row) and (row["low"] > 0 or row["high"] < 0)
