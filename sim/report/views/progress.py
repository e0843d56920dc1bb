"""The first page of an unfinished run: progress, time left, cost, failures, the curves so far, the newest threads.

Progress comes from the names and times of the committed parts. Each is read once, so a refresh costs only what is new.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from agents.settings.model import Price
from sim.analysis import wording
from sim.report import blocks
from sim.report.blocks import Address, Block
from sim.report.reader import PageReader, Place
from sim.report.views.results import MOST_LINES, MOST_POINTS
from storage.parts import PARTS, Plan, parts_of, read_plan
from storage.run_folder import JOURNAL

_PARTS_AT_ONCE = 32
_LINE = ("variant", "arm")
_TICK = (*_LINE, "seed", "tick")
_THREAD = ("variant", "seed", "post_id")
_NEWEST, _QUIET_SECONDS = 10, 30
_ENDED = {"interrupted": "It was interrupted.", "running": "Its process was killed, or ran out of memory."}
_COUNTS = {"comments": "Comments so far", "votes": "Votes so far", "utterances": "Utterances so far"}
_MEANS = ("mean_polarity", "affect")


@dataclass(frozen=True)
class _StreamState:
    """One sequence of ticks, such as one arm of one seed."""

    parts: list[Path]
    plan: Plan | None
    """None in a run of release 0.1."""

    @property
    def done(self) -> int:
        """How many ticks are committed."""
        return int(self.parts[-1].name) + 1 if self.parts else 0

    @property
    def left(self) -> int:
        """How many are still to come, as far as is known."""
        return max(0, self.plan.ticks - self.done) if self.plan else 0


class RunProgress:
    """The state of all streams at one moment."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        names = sorted(path.name for path in (folder / PARTS).glob("[!.]*/"))
        self.streams = [_StreamState(parts_of(folder, name), read_plan(folder, name)) for name in names]
        self.parts = [part for stream in self.streams for part in stream.parts]
        self.done = sum(stream.done for stream in self.streams)
        self.left = sum(stream.left for stream in self.streams)
        self.plans = [stream.plan for stream in self.streams if stream.plan]
        if begun := len({plan.replicate for plan in self.plans}):
            waiting = max(plan.replicates for plan in self.plans) - begun
            self.left += max(0, waiting) * (self.done + self.left) // begun

    @property
    def abandoned(self) -> bool:
        """Whether the streams' process is gone. The folder's lock is not tried, since that could bar a start."""
        return bool(self.plans) and not max(self.plans, key=lambda plan: plan.began).alive

    def seconds_quiet(self) -> float:
        """Return how long it is since a stream began, a tick was committed or a model's answer was stored."""
        files = [*self._folder.glob(f"{JOURNAL}*"), *(stream.parts[-1] for stream in self.streams if stream.parts)]
        return time.time() - max([0, *(file.stat().st_mtime for file in files), *(plan.began for plan in self.plans)])

    def seconds_left(self) -> float | None:
        """Estimate the time left from the pace since the latest start; None before that has committed a tick."""
        moved = [stream for stream in self.streams if stream.plan and stream.done > stream.plan.committed]
        if not moved:
            return None
        gained = sum(stream.done - stream.plan.committed for stream in moved if stream.plan)
        began = min(stream.plan.began for stream in moved if stream.plan)
        latest = max(stream.parts[-1].stat().st_mtime for stream in moved)
        return max(0.0, self.left * (latest - began) / gained - (time.time() - latest))


@dataclass(frozen=True)
class _Total:
    """Sums over one table's rows, by some of its columns."""

    table: str
    by: Sequence[str]
    sums: Mapping[str, pl.Expr]
    where: pl.Expr | bool = True
    greatest: Sequence[str] = ()
    """Columns of which the greatest value is kept."""

    def of(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Return the total of some rows."""
        return rows.filter(self.where).group_by(self.by).agg(pl.col(self.greatest).max(), **self.sums)

    def joined(self, totals: Sequence[pl.DataFrame]) -> pl.DataFrame:
        """Return the total of several totals."""
        return pl.concat(totals).group_by(self.by).agg(pl.col(self.greatest).max(), pl.col(list(self.sums)).sum())


def _mean_of(column: str) -> dict[str, pl.Expr]:
    return {"sum": pl.sum(column), "count": pl.count(column)}


_BY_AGENTS = pl.col("origin") == "agent"
_TOKENS = {"read": pl.sum("prompt_tokens"), "written": pl.sum("completion_tokens")}
_TOTALS = {
    "comments": _Total("comments", _TICK, {"count": pl.len()}, _BY_AGENTS),
    "mean_polarity": _Total("comments", _TICK, _mean_of("polarity_score"), _BY_AGENTS),
    "affect": _Total("states", _TICK, _mean_of("affect")),
    "votes": _Total("votes", _TICK, {"count": pl.len()}),
    "utterances": _Total("utterances", _TICK, {"count": pl.len()}),
    "posts": _Total("posts", _THREAD, {}, greatest=["tick", "title"]),
    "answers": _Total("comments", _THREAD, {"count": pl.len()}, _BY_AGENTS, ["tick"]),
    "calls": _Total("calls", ("model", "outcome"), {"count": pl.len(), **_TOKENS}),
}


class RunningCount:
    """The totals of the parts that have been read so far."""

    def __init__(self) -> None:
        self.totals: dict[str, pl.DataFrame] = {}
        self.files: dict[str, list[Path]] = {}
        """Each table's files in those parts."""
        self.read: set[Path] = set()
        self._paid = pl.Series(dtype=pl.UInt64)

    def catch_up(self, parts: Sequence[Path], seconds: float) -> None:
        """Read parts that are new, the earliest ticks first, until the time is up."""
        new, until = sorted(set(parts) - self.read, key=lambda part: part.name), time.monotonic() + seconds
        for start in range(0, len(new), _PARTS_AT_ONCE):
            self._add(new[start : start + _PARTS_AT_ONCE])
            if time.monotonic() > until:
                break

    def _add(self, parts: Sequence[Path]) -> None:
        files: dict[str, list[Path]] = {}
        for file in (file for part in parts for file in part.iterdir()):
            files.setdefault(file.stem, []).append(file)
        tables = {table: pl.scan_parquet(paths, glob=False) for table, paths in files.items()}
        if "calls" in tables:
            tables["calls"] = self._newly_paid(tables["calls"])
        due = {name: total for name, total in _TOTALS.items() if total.table in tables}
        for name, more in zip(due, pl.collect_all(t.of(tables[t.table]) for t in due.values()), strict=True):
            self.totals[name] = due[name].joined([self.totals[name], more]) if name in self.totals else more
        for table, paths in files.items():
            self.files.setdefault(table, []).extend(paths)
        self.read.update(parts)

    def _newly_paid(self, calls: pl.LazyFrame) -> pl.LazyFrame:
        """Arms share answers that were paid for once. The hashes of those counted are kept sorted."""
        wanted = calls.select("model", "outcome", "prompt_tokens", "completion_tokens", id=pl.col("call_id").hash())
        new = wanted.unique("id").sort("id").collect()
        if len(self._paid):
            nearest = self._paid.search_sorted(new["id"]).clip(upper_bound=len(self._paid) - 1)
            new = new.filter(self._paid.gather(nearest) != new["id"])
        self._paid = self._paid.to_frame("id").merge_sorted(new.select("id"), "id")["id"]
        return new.lazy()


def overview(reader: PageReader, progress: RunProgress, tally: RunningCount) -> Iterator[Block | None]:
    """Yield the page."""
    going = reader.info["status"] == "running" and not progress.abandoned
    yield blocks.title(_state(progress, going), "finding going" if going else "finding")
    if progress.plans:
        yield {"type": "progress", "done": progress.done, "total": progress.done + progress.left}
    if not going:
        cause = reader.info.get("stopped_because") or _ENDED.get(reader.info["status"])
        yield blocks.text(cause, style="note")
        yield blocks.text(f"The same command resumes it, as does `threadsim run {reader.run.path}`.", style="lead")
    if unread := len(progress.parts) - len(tally.read):
        yield blocks.text(f"The figures below are still catching up: {unread:,} parts are left to read.", style="note")
    yield blocks.columns(_spending(reader, tally.totals.get("calls")), "tiles")
    yield blocks.section("So far", [blocks.columns(_curves(reader, tally), "wide")])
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
    if (quiet := progress.seconds_quiet()) > _QUIET_SECONDS:
        span = f"{quiet:.0f} seconds" if quiet < 60 else _duration(quiet)
        return f"The run may be stuck: for {span}, no model has answered and no tick has ended. {ticks}."
    seconds = progress.seconds_left()
    return f"The run is going on: {ticks}" + ("." if seconds is None else f", with {_duration(seconds)} left.")


def _duration(seconds: float) -> str:
    if seconds < 60:
        return "less than a minute"
    if seconds < 5400:
        return f"about {wording.counted(round(seconds / 60), 'minutes')}"
    return f"about {seconds / 3600:.1f} hours"


def _spending(reader: PageReader, calls: pl.DataFrame | None) -> Iterator[Block]:
    if calls is None:
        return
    failed = calls.filter(pl.col("outcome") != "ok").group_by("outcome").agg(pl.sum("count")).sort("outcome")
    causes = ", ".join(f"{count:,} {outcome}" for outcome, count in failed.iter_rows())
    yield blocks.figure(f"{calls['count'].sum():,}", "model calls")
    yield blocks.figure(f"{failed['count'].sum():,}", f"failed: {causes}" if causes else "failed")
    yield blocks.figure(f"{calls['read'].sum():,}", "tokens read")
    yield blocks.figure(f"{calls['written'].sum():,}", "tokens written")
    prices = dict(_prices(reader.scenario))
    tokens = calls.select("model", "read", "written").rows()
    priced = [prices[model].of(read, written) for model, read, written in tokens if model in prices]
    if priced:
        unpriced = "" if len(priced) == len(calls) else ", without the models that have none"
        yield blocks.figure(f"{sum(priced):,.2f}", f"cost at the scenario's prices{unpriced}")


def _prices(section: Any) -> Iterator[tuple[str, Price]]:
    """Yield the price of each model that the scenario names, wherever it does."""
    if isinstance(section, Mapping) and section.get("price") and "name" in section:
        yield section["name"], Price(**section["price"])
    for inner in section.values() if isinstance(section, Mapping) else section if isinstance(section, list) else ():
        yield from _prices(inner)


def _curves(reader: PageReader, tally: RunningCount) -> Iterator[Block | None]:
    """Each tick is averaged over the seeds that have reached it, so a seed that begins late takes no line back."""
    totals = {name: tally.totals[name] for name in (*_COUNTS, *_MEANS) if name in tally.totals}
    if not totals:
        return
    reached = (
        pl.concat(rows.select(_TICK) for rows in totals.values()).group_by(*_LINE, "seed").agg(last=pl.max("tick"))
    )
    width = max(0, *reached["last"]) // MOST_POINTS + 1
    for name, total in totals.items():
        rows = total.filter(pl.col("tick") >= 0, pl.col("count") > 0).group_by(*_LINE, "tick").sum()
        rows = rows.join(reached, on=_LINE, nulls_equal=True).filter(pl.col("last") >= pl.col("tick"))
        # A tick's row now stands once for each of those seeds.
        means = rows.group_by(*_LINE, "tick").agg(pl.col("^(sum|count)$").first() / pl.len())
        windows = means.group_by(*_LINE, pl.col("tick") // width)
        sums = windows.agg(pl.col("^(sum|count)$").sum(), x=pl.max("tick")).sort("x", *_LINE)
        if name in _COUNTS:
            value = pl.col("count").cum_sum().over(_LINE)
            yield _lines(reader, _COUNTS[name], f"{name} in a seed", sums.with_columns(value=value))
        else:
            definition = reader.define(name)
            means = sums.with_columns(value=pl.col("sum") / pl.col("count"))
            yield _lines(reader, definition.title, wording.axis(definition.unit), means)


def _lines(reader: PageReader, heading: str, unit: str, rows: pl.DataFrame) -> Block | None:
    points = [
        {"label": f"{variant}, " * reader.swept + reader.arm_name(arm or ""), "x": x, "value": round(value, 4)}
        for variant, arm, x, value in rows.select("variant", "arm", "x", "value").iter_rows()
    ]
    labels = sorted({point["label"] for point in points})
    cut = f"The first {MOST_LINES} of {len(labels)} lines are drawn." if len(labels) > MOST_LINES else None
    kept = [point for point in points if point["label"] in labels[:MOST_LINES]]
    order = labels[:MOST_LINES] if reader.swept or not reader.arms else list(map(reader.arm_name, reader.arms))
    return blocks.chart("lines", heading, kept, x="tick", y=unit, order=order, caption=cut)


def _newest(reader: PageReader, tally: RunningCount) -> Block | None:
    if (threads := tally.totals.get("posts")) is None:
        return None
    answers = tally.totals.get("answers", threads.select(*_THREAD, "tick", count=0).clear())
    threads = threads.join(answers, on=_THREAD, how="left", suffix="_answered").with_columns(
        pl.col("count").fill_null(0)
    )
    threads = threads.with_columns(last=pl.max_horizontal("tick", "tick_answered"))

    def cells(row: dict[str, Any]) -> list[blocks.Inline]:
        place = reader.places.index(Place(row["variant"], row["seed"]))
        title = blocks.link((row["title"] or row["post_id"])[:160], Address("threads", place, row["post_id"]))
        return [title, reader.place_name(place), f"{row['count']:,}", str(max(row["last"], 0))]

    newest = threads.sort("last", "count", *_THREAD, descending=True).head(_NEWEST)
    numbers = ["agents' comments", "latest tick"]
    return blocks.table(["thread", "in", *numbers], map(cells, newest.iter_rows(named=True)), numbers)
