"""Charts of rows of `metrics`."""

import polars as pl

from sim.metrics.definitions import Definition
from sim.report import blocks, wording
from sim.report.blocks import Block
from sim.report.estimates import Estimates, has_interval
from storage.tables import Row

MOST_LINES, MOST_POINTS, MOST_INTERVALS = 10, 200, 24


def _point(row: Row, definition: Definition) -> Row:
    """Return a row's label, value and interval, in the unit that readers are shown."""
    ends = {name: row[name] for name in ("value", "low", "high")}
    shown = {name: None if end is None else round(wording.shown(end, definition.unit), 5) for name, end in ends.items()}
    return {"label": row["label"], **shown}


def intervals(rows: list[Row], definition: Definition) -> Block | None:
    """Return a chart of one metric's rows, for a card that has the title already."""
    points = [_point(row, definition) for row in rows if row["value"] is not None]
    unit = wording.axis(definition.unit)
    return blocks.chart("intervals", definition.title, points, x=unit, zero=definition.effect, heading="")


def side_by_side(heading: str, series: dict[str, list[Row]], definition: Definition, caption: str) -> Block | None:
    """Return a chart of several metrics of one unit, in which rows of one label stand together."""
    labels = list(dict.fromkeys(row["label"] for rows in series.values() for row in rows))
    points = [
        _point(row, definition) | {"series": name}
        for name, rows in series.items()
        for row in rows
        if row["value"] is not None and row["label"] in labels[:MOST_INTERVALS]
    ]
    cut = f" The first {MOST_INTERVALS} of {len(labels):,} are drawn." if len(labels) > MOST_INTERVALS else ""
    unit = wording.axis(definition.unit)
    return blocks.chart("intervals", heading, points, x=unit, zero=definition.effect, caption=caption + cut)


def course(estimates: Estimates, metric: str, along: str) -> Block | None:
    """Return a chart of a metric that is broken down by `tick` or by `round`; None if it is not."""
    definition, reader = estimates.reader.define(metric), estimates.reader
    rows = estimates.pooled.filter(pl.col("value").is_not_null(), metric=metric, group_by=along)
    rows = rows.with_columns(step=pl.col("group").cast(pl.Int64), group=None)
    every = rows["step"].n_unique() // MOST_POINTS + 1
    labelled = estimates.labelled(rows.filter((pl.col("step").rank("dense") - 1) % every == 0))
    labels = list(dict.fromkeys(row["label"] for row in labelled))
    kept = [row for row in labelled if row["label"] in labels[:MOST_LINES]]
    remarks = (
        definition.meaning,
        every > 1 and f"One {along} in {every} is drawn.",
        len(labels) > MOST_LINES and f"The first {MOST_LINES} of {len(labels)} lines are drawn.",
    )
    return blocks.chart(
        "lines",
        definition.title,
        [_point(row, definition) | {"x": row["step"]} for row in kept],
        caption=" ".join(remark for remark in remarks if remark),
        x=along,
        y=wording.axis(definition.unit),
        zero=definition.effect,
        bands=any(map(has_interval, kept)),
        order=[reader.arm_name(arm) for arm in reader.arms],
    )
