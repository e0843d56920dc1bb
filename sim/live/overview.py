"""The first page of an unfinished run: progress, time left, cost, failures, the curves so far, the newest threads."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from agents.settings.model import Price
from sim.live.progress import RunProgress
from sim.live.tally import RunningCount
from sim.report import blocks, wording
from sim.report.address import Address
from sim.report.blocks import Block
from sim.report.reader import Place, RunReader
from sim.report.views.charts import MOST_LINES, MOST_POINTS

_NEWEST = 10
_COUNTS = {"comments": "Comments so far", "votes": "Votes so far", "utterances": "Utterances so far"}
_MEANS = ("mean_polarity", "affect")


def overview(reader: RunReader, progress: RunProgress, tally: RunningCount) -> Iterator[Block | None]:
    """Yield the page."""
    going = reader.info["status"] == "running" and not progress.abandoned
    yield blocks.title(_state(progress, going), "finding")
    yield (
        {"type": "progress", "done": progress.done, "total": progress.done + progress.left} if progress.plans else None
    )
    if not going:
        yield blocks.text("Run the same command again to go on from here. This page will follow.", style="note")
    if unread := len(progress.parts) - len(tally.read):
        yield blocks.text(f"The figures below are still catching up: {unread:,} parts are left to read.", style="note")
    yield blocks.columns(_spending(reader, tally.totals.get("calls")), "tiles")
    yield blocks.section("So far", [blocks.columns(_curves(reader, tally, progress.common_tick), "wide")])
    yield blocks.section("Newest threads", [_newest(reader, tally)])


def _state(progress: RunProgress, going: bool) -> str:
    of = f" of {progress.done + progress.left:,}" if progress.plans else ""
    ticks = f"{progress.done:,}{of} ticks are done, over all seeds and arms"
    if not going:
        return f"The run has stopped: {ticks}."
    if not progress.streams:
        return "The run is starting."
    if progress.plans and not progress.left:
        return f"The run is working out its results: {ticks}."
    seconds = progress.seconds_left()
    return f"The run is going on: {ticks}" + ("." if seconds is None else f", with {_duration(seconds)} left.")


def _duration(seconds: float) -> str:
    if seconds < 60:
        return "less than a minute"
    return (
        f"about {wording.counted(round(seconds / 60), 'minutes')}"
        if seconds < 5400
        else f"about {seconds / 3600:.1f} hours"
    )


def _spending(reader: RunReader, calls: pl.DataFrame | None) -> Iterator[Block]:
    if calls is None:
        return
    failed = calls.filter(pl.col("outcome") != "ok").group_by("outcome").agg(pl.sum("count")).sort("outcome")
    causes = ", ".join(f"{count:,} {outcome}" for outcome, count in failed.iter_rows())
    yield blocks.figure(f"{calls['count'].sum():,}", "model calls")
    yield blocks.figure(f"{failed['count'].sum():,}", f"failed: {causes}" if causes else "failed")
    yield blocks.figure(f"{calls['read'].sum():,}", "tokens read")
    yield blocks.figure(f"{calls['written'].sum():,}", "tokens written")
    prices = dict(_prices(reader.scenario))
    if priced := [
        prices[row["model"]].of(row["read"], row["written"]) for row in calls.to_dicts() if row["model"] in prices
    ]:
        unpriced = "" if len(priced) == len(calls) else ", without the models that have none"
        yield blocks.figure(f"{sum(priced):,.2f}", f"cost at the scenario's prices{unpriced}")


def _prices(section: Any) -> Iterator[tuple[str, Price]]:
    """Yield the price of each model that the scenario names, wherever it does."""
    if isinstance(section, Mapping) and section.get("price") and "name" in section:
        yield section["name"], Price(**section["price"])
    for inner in section.values() if isinstance(section, Mapping) else section if isinstance(section, list) else ():
        yield from _prices(inner)


def _curves(reader: RunReader, tally: RunningCount, last_tick: int) -> Iterator[Block | None]:
    """Lines end at the tick that all seeds have reached, since a mean over the quicker ones alone would jump."""
    for name in (name for name in (*_COUNTS, *_MEANS) if name in tally.totals):
        rows = tally.totals[name].filter(pl.col("tick").is_between(0, last_tick), pl.col("count") > 0)
        windows = rows.group_by("variant", "arm", pl.col("tick") // (last_tick // MOST_POINTS + 1))
        sums = windows.agg(pl.col("^(sum|count)$").sum(), x=pl.max("tick")).sort("x", "variant", "arm")
        if name in _COUNTS:
            value = pl.col("count").cum_sum().over("variant", "arm") / len(reader.scenario["seeds"])
            yield _lines(reader, _COUNTS[name], f"{name} in a seed", sums.with_columns(value=value))
        else:
            definition = reader.define(name)
            means = sums.with_columns(value=pl.col("sum") / pl.col("count"))
            yield _lines(reader, definition.title, wording.axis(definition.unit), means)


def _lines(reader: RunReader, heading: str, unit: str, rows: pl.DataFrame) -> Block | None:
    swept = len(reader.info["variants"]) > 1
    points = [
        {"label": f"{variant}, " * swept + reader.arm_name(arm or ""), "x": x, "value": round(value, 4)}
        for variant, arm, x, value in rows.select("variant", "arm", "x", "value").iter_rows()
    ]
    labels = sorted({point["label"] for point in points})
    cut = f"The first {MOST_LINES} of {len(labels)} lines are drawn." if len(labels) > MOST_LINES else None
    kept = [point for point in points if point["label"] in labels[:MOST_LINES]]
    order = labels[:MOST_LINES] if swept or not reader.arms else list(map(reader.arm_name, reader.arms))
    return blocks.chart("lines", heading, kept, x="tick", y=unit, order=order, caption=cut)


def _newest(reader: RunReader, tally: RunningCount) -> Block | None:
    if (threads := tally.totals.get("posts")) is None:
        return None
    keys = ["variant", "seed", "post_id"]
    answers = tally.totals.get("answers", threads.select(*keys, "tick", count=0).clear())
    threads = threads.join(answers, on=keys, how="left", suffix="_answered").with_columns(pl.col("count").fill_null(0))
    threads = threads.with_columns(last=pl.max_horizontal("tick", "tick_answered"))

    def cells(row: dict[str, Any]) -> list[blocks.Inline]:
        place = reader.places.index(Place(row["variant"], row["seed"]))
        title = blocks.link((row["title"] or row["post_id"])[:160], Address("threads", place, row["post_id"]))
        return [title, reader.place_name(place), f"{row['count']:,}", str(max(row["last"], 0))]

    newest = threads.sort("last", "count", *keys, descending=True).head(_NEWEST)
    numbers = ["agents' comments", "latest tick"]
    return blocks.table(["thread", "in", *numbers], map(cells, newest.iter_rows(named=True)), numbers)
