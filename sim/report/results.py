"""The `metrics` and `calls` tables, arranged for reading."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from sim.metrics.names import labels_of, number, title
from sim.report.budget import clipped, within
from storage.run import Run
from storage.tables import Row

_MOST_ROWS, _MOST_TABLES, _MOST_CHART_ROWS, _MOST_LINES, _MOST_POINTS = 200, 24, 24, 10, 200


@dataclass(frozen=True)
class Grid:
    """A table that is ready to print. Its last `numbers` columns are numeric."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers: int
    total: int


def metric_grid(caption: str, metrics: pl.DataFrame, size: int = 60_000) -> Grid:
    """Lay rows of `metrics` out, with only the labels that tell them apart."""
    labels = labels_of(metrics)

    def cells(row: Row) -> list[str]:
        interval = "" if row["low"] is None else f"{number(row['low'])} to {number(row['high'])}"
        counted = "" if row["n"] is None else f"{row['n']:,}"
        named = ["" if row[label] is None else str(row[label]) for label in labels]
        return [title(row["metric"]), *named, number(row["value"], row["metric"]), interval, counted]

    rows = within(map(cells, metrics.head(_MOST_ROWS).iter_rows(named=True)), size)
    return Grid(caption, ["measure", *labels, "value", "95% interval", "n"], rows, 3, len(metrics))


class Results:
    """A run's results, pooled over seeds."""

    def __init__(self, metrics: pl.DataFrame, headline: Sequence[str]) -> None:
        place = pl.col("metric").replace_strict(headline, range(len(headline)), default=len(headline))
        pooled = metrics.lazy().filter(pl.col("seed").is_null()).sort(place, maintain_order=True)
        self._pooled = clipped(pooled, 120).collect()
        self._whole = self._pooled.filter(pl.col("group_by").is_null())
        self.headline = self._whole.filter(pl.col("metric").is_in(headline))

    @cached_property
    def main(self) -> Grid:
        """The headline results."""
        return metric_grid("Results", self.headline)

    @cached_property
    def further(self) -> list[Grid]:
        """The other results, and each breakdown."""
        rest = self._whole.join(self.headline, on="metric", how="anti", maintain_order="left")
        broken_down = self._pooled.filter(pl.col("group_by") != "tick").group_by("group_by", maintain_order=True)
        parts = [("All other measures", rest), *((f"By {name}", part) for (name,), part in broken_down)]
        return [metric_grid(caption, part) for caption, part in parts[:_MOST_TABLES] if len(part)]

    def intervals(self) -> list[dict[str, Any]]:
        """Return a chart's points for each headline metric that has something to compare."""
        charts = []
        for (metric,), part in self.headline.drop_nulls("value").group_by("metric", maintain_order=True):
            if len(part) > 1:
                points = _labelled(part).head(_MOST_CHART_ROWS).select("label", "value", "low", "high")
                charts.append({"title": title(metric), "points": points.to_dicts()})
        return within(charts, 200_000)

    def series(self) -> list[dict[str, Any]]:
        """Return a chart's points for each measure over time, thinned where the run is long."""
        charts = []
        over_time = self._pooled.filter(group_by="tick").with_columns(tick=pl.col("group").cast(pl.Int64), group=None)
        for (metric,), part in over_time.drop_nulls("value").group_by("metric", maintain_order=True):
            points = _labelled(part).filter(
                (pl.col("tick").rank("dense") - 1) % (pl.col("tick").n_unique() // _MOST_POINTS + 1) == 0,
                pl.col("label").rank("dense") <= _MOST_LINES,
            )
            rounded = points.select("label", "tick", pl.col("value", "low", "high").round_sig_figs(4))
            charts.append({"title": title(metric), "points": rounded.to_dicts()})
        return within(charts, 1_500_000)


def realism(run: Run) -> Grid | None:
    """Return how far the simulated threads are from the real ones, where the run has both."""
    if "realism" not in run.tables or (table := run["realism"]).is_empty():
        return None
    labels = ["measure", *(name for name in ("variant", "arm") if table[name].n_unique() > 1), "basis"]
    numbers = {
        "ks": "KS, simulated",
        "floor": "KS, real against real",
        "simulated": "mean, simulated",
        "real": "mean, real",
    }
    rows = [
        [*(str(row[name]).replace("_", " ") for name in labels), *(number(row[name]) for name in numbers)]
        for row in table.head(_MOST_ROWS).iter_rows(named=True)
    ]
    return Grid("Realism", [*labels, *numbers.values()], within(rows, 60_000), len(numbers), len(table))


def cost(run: Run) -> Grid:
    """Return the calls that were paid for, by model and purpose."""
    purpose = pl.col("purpose").str.split("/").list.last().str.split(":").list.first()
    paid = run.scan("calls").unique("call_id").group_by("model", purpose)
    totals = paid.agg(
        pl.len(), (pl.col("outcome") != "ok").sum(), pl.sum("prompt_tokens"), pl.sum("completion_tokens")
    ).sort("model", "purpose")
    rows = [[*row[:2], *(f"{count:,}" for count in row[2:])] for row in clipped(totals, 120).collect().rows()]
    header = ["model", "purpose", "calls", "not ok", "tokens read", "tokens written"]
    return Grid("Cost", header, within(rows, 60_000), 4, len(rows))


def _labelled(metrics: pl.DataFrame) -> pl.DataFrame:
    labels = [pl.format("dose {}", name) if name == "dose" else pl.col(name) for name in labels_of(metrics)]
    return metrics.with_columns(label=pl.concat_str(labels or pl.lit("all"), separator=" · ", ignore_nulls=True))
