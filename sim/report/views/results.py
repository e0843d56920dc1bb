"""The first page: the finding, and each result with its definition.

Charts of rows of `metrics`.
"""

from collections.abc import Iterator

import polars as pl

from sim.analysis import wording
from sim.report import blocks
from sim.report.blocks import Address, Block
from sim.report.estimates import Estimates, has_interval
from sim.report.prose.finding import finding
from sim.report.reader import RunReader
from sim.scenario.metrics import Metric
from storage.tables import Row

MOST_LINES, MOST_POINTS, MOST_INTERVALS = 10, 200, 24


def _point(row: Row, definition: Metric) -> Row:
    """Return a row's label, value and interval, in the unit that readers are shown."""
    ends = {name: row[name] for name in ("value", "low", "high")}
    shown = {name: None if end is None else round(wording.shown(end, definition.unit), 5) for name, end in ends.items()}
    return {"label": row["label"], **shown}


def intervals(rows: list[Row], definition: Metric) -> Block | None:
    """Return a chart of one metric's rows, for a card that has the title already."""
    points = [_point(row, definition) for row in rows if row["value"] is not None]
    unit = wording.axis(definition.unit)
    return blocks.chart("intervals", definition.title, points, x=unit, zero=definition.effect, heading="")


def side_by_side(heading: str, series: dict[str, list[Row]], definition: Metric, caption: str) -> Block | None:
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


_MOST_CARDS, _MOST_ROWS, _MOST_NOTES = 8, 200, 20
_BESIDE_PEOPLE = {"people": "human_effect", "agents": "agent_effect"}
_NUMBERS = ("value", "95% interval", "n")


def page(reader: RunReader, _: Address) -> Iterator[Block | None]:
    """Yield the finding, what a reader must know, the main results, and all others folded away."""
    estimates = Estimates(reader)
    found = finding(estimates)
    yield blocks.title(found.sentence, "finding")
    yield blocks.text(found.basis, style="lead")
    yield from _notes(reader)
    main = estimates.headline[:_MOST_CARDS]
    yield _beside_people(estimates)
    yield blocks.section("Main results", [blocks.columns((_card(estimates, metric) for metric in main), "wide")])
    yield _by_round(estimates)
    yield _realism(reader)
    rest = estimates.whole.filter(~pl.col("metric").is_in(main))
    yield _folded(estimates, "All other measures", rest)
    for (name,), rows in estimates.pooled.filter(pl.col("group_by") != "tick").group_by(
        "group_by", maintain_order=True
    ):
        yield _folded(estimates, f"By {name}", rows)
    yield _meanings(estimates)


def _notes(reader: RunReader) -> Iterator[Block]:
    notes = [*filter(None, [reader.info.get("limit_missed")]), *reader.info["notes"]]
    yield from (blocks.text(note[:2000], style="note") for note in notes[:_MOST_NOTES])
    if len(notes) > _MOST_NOTES:
        yield blocks.aside(f"run.json has {len(notes) - _MOST_NOTES:,} more notes.")


def _card(estimates: Estimates, metric: str) -> Block | None:
    definition, rows = estimates.reader.define(metric), estimates.of(metric)
    some = rows[:MOST_INTERVALS]
    body = (
        [_lone(rows[0], definition)] if len(rows) == 1 else [intervals(some, definition), _compared(some, definition)]
    )
    cut = blocks.aside(f"The first {len(some)} of {len(rows):,} rows; the table `metrics` has all.")
    inner = [blocks.aside(definition.meaning), *body, cut if len(rows) > len(some) else None]
    return blocks.section(definition.title, inner, "card")


def _lone(row: Row, definition: Metric) -> Block:
    interval = f"95% interval {wording.span(row, definition.unit)}" if has_interval(row) else "no interval"
    scale = "" if definition.unit.suffix else definition.unit.words
    remark = " · ".join(filter(None, (row["label"], scale, interval, _rests_on(row, definition))))
    return blocks.figure(wording.amount(row["value"], definition.unit, signed=definition.effect), remark)


def _compared(rows: list[Row], definition: Metric) -> Block | None:
    return blocks.table(["", *_NUMBERS], ([row["label"], *_numbers(row, definition)] for row in rows), _NUMBERS)


def _numbers(row: Row, definition: Metric) -> list[str]:
    value = wording.cell(row["value"], definition.unit, signed=definition.effect)
    return [value, wording.span(row, definition.unit), _rests_on(row, definition)]


def _rests_on(row: Row, definition: Metric) -> str:
    return "" if row["n"] is None else wording.counted(row["n"], definition.pooled_counts)


def _by_round(estimates: Estimates) -> Block | None:
    pictures = (course(estimates, metric, "round") for metric in estimates.broken_down("round")[:_MOST_CARDS])
    return blocks.section("The effect, round by round", [blocks.columns(pictures, "wide")])


def _beside_people(estimates: Estimates) -> Block | None:
    def picture(group_by: str | None) -> Block | None:
        series = {who: estimates.of(metric, group_by) for who, metric in _BESIDE_PEOPLE.items()}
        heading = "The effect on people and on agents" + (f", by {group_by}" if group_by else "")
        return side_by_side(heading, series, estimates.reader.define("human_effect"), "Lines are 95% intervals.")

    groupings = estimates.pooled.filter(metric="human_effect")["group_by"].unique(maintain_order=True)
    return blocks.section("Agents beside people", [blocks.columns(map(picture, groupings), "wide")])


def _folded(estimates: Estimates, heading: str, metrics: pl.DataFrame) -> Block | None:
    def cells(row: Row) -> list[str]:
        definition = estimates.definition(row)
        points = " (percentage points)" if definition.unit.percent and definition.unit.suffix != "%" else ""
        return [definition.title + points, row["label"], *_numbers(row, definition)]

    table = blocks.table(
        ["measure", "for", *_NUMBERS], map(cells, estimates.labelled(metrics.head(_MOST_ROWS))), _NUMBERS
    )
    cut = blocks.aside(f"The first {_MOST_ROWS} of {len(metrics):,} rows; the table `metrics` has all.")
    return blocks.section(heading, [table, cut if len(metrics) > _MOST_ROWS else None], "folded")


def _meanings(estimates: Estimates) -> Block | None:
    definitions = map(estimates.reader.define, estimates.pooled["metric"].unique(maintain_order=True))
    rows = ([d.title, d.name, d.meaning, wording.axis(d.unit), d.pooled_counts] for d in definitions)
    table = blocks.table(["measure", "name", "meaning", "unit", "n counts"], rows)
    return blocks.section("What the measures mean", [table], "folded")


def _realism(reader: RunReader) -> Block | None:
    if not reader.has("realism"):
        return None
    table = reader.scan("realism").head(_MOST_ROWS).collect()
    labels = ["measure", *(name for name in ("variant", "arm") if table[name].n_unique() > 1), "basis"]
    numbers = {"ks": "distance", "floor": "floor", "simulated": "simulated mean", "real": "real mean"}
    rows = (
        [
            *(row[name].replace("_", " ") if name == "measure" else row[name] for name in labels),
            *("undefined" if row[name] is None else f"{row[name]:,.2f}" for name in numbers),
        ]
        for row in table.iter_rows(named=True)
    )
    meaning = blocks.aside(
        "The distance is Kolmogorov-Smirnov's, from the real threads: 0 is the same distribution. Two real spans "
        "differ too, which is the floor. The basis says whether a measure is fitted, emerges, or comes from the model."
    )
    inner = [meaning, blocks.table([*labels, *numbers.values()], rows, numbers.values())]
    return blocks.section("Beside the real threads", inner, "folded")
