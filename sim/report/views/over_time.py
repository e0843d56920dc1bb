"""Each measure over time."""

from collections.abc import Iterator

import polars as pl

from sim.report import blocks, wording
from sim.report.address import Address
from sim.report.blocks import Block
from sim.report.estimates import Estimates, all_metrics, has_interval
from sim.report.reader import Reader
from sim.report.views.results import point

MOST_LINES, MOST_POINTS = 10, 200
_IN_VIEW = 6


def exists(reader: Reader) -> bool:
    """Say whether the run has a measure over time."""
    return len(all_metrics(reader).filter(group_by="tick").head(1).collect()) > 0


def page(reader: Reader, _: Address) -> Iterator[Block | None]:
    """Yield the charts, each main measure beside its difference, and the others folded away."""
    estimates = Estimates(reader)
    by_tick = estimates.pooled.filter(pl.col("value").is_not_null(), group_by="tick")
    series = {metric: rows for (metric,), rows in by_tick.group_by("metric", maintain_order=True)}
    paired = (name for metric in series for name in (metric.removeprefix("diff_"), metric) if name in series)
    charts = [_chart(estimates, metric, series[metric]) for metric in dict.fromkeys(paired)]
    yield blocks.title("Over time")
    yield blocks.aside(
        "A tick is one step of simulated time. A line is the mean over seeds, and a band its 95% interval."
    )
    yield blocks.columns(charts[:_IN_VIEW], "wide")
    yield blocks.section("More measures", [blocks.columns(charts[_IN_VIEW:], "wide")], "folded")


def _chart(estimates: Estimates, metric: str, rows: pl.DataFrame) -> Block | None:
    definition, reader = estimates.reader.define(metric), estimates.reader
    rows = rows.with_columns(tick=pl.col("group").cast(pl.Int64), group=None)
    every = rows["tick"].n_unique() // MOST_POINTS + 1
    labelled = estimates.labelled(rows.filter((pl.col("tick").rank("dense") - 1) % every == 0))
    labels = list(dict.fromkeys(row["label"] for row in labelled))
    kept = [row for row in labelled if row["label"] in labels[:MOST_LINES]]
    remarks = (
        definition.meaning,
        every > 1 and f"One tick in {every} is drawn.",
        len(labels) > MOST_LINES and f"The first {MOST_LINES} of {len(labels)} lines are drawn.",
    )
    return blocks.chart(
        "lines",
        definition.title,
        [point(row, definition) | {"x": row["tick"]} for row in kept],
        caption=" ".join(filter(None, remarks)),
        x="tick",
        y=wording.axis(definition.unit),
        zero=definition.effect,
        bands=any(map(has_interval, kept)),
        order=[reader.arm_name(arm) for arm in reader.arms],
    )
