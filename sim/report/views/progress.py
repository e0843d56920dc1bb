"""The first page of an unfinished run: progress, time left, cost, failures, the curves so far, the newest threads.

Progress comes from the names and times of the committed parts. Each is read once, so a refresh costs only what is new.
"""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs

from agents.settings.model import Price
from sim.analysis import wording
from sim.analysis.reader import SCHEMAS
from sim.report import blocks
from sim.report.blocks import Address, Block
from sim.report.reader import FAILED, PageReader
from sim.report.views.results import MOST_LINES, MOST_POINTS
from sim.scenario.loading import texts_in
from storage.parts import PARTS, parts_of, read_plan
from storage.run_folder import JOURNAL, MANIFEST

_PARTS_AT_ONCE = 32
_LINE = ("variant", "arm")
_TICK = (*_LINE, "seed", "tick")
_THREAD = ("variant", "seed", "post_id")
_NEWEST, _QUIET_SECONDS = 10, 30
_ENDED = {"interrupted": "It was interrupted.", "running": "Its process was killed, or ran out of memory."}
_COUNTS = {"comments": "Comments so far", "votes": "Votes so far", "utterances": "Utterances so far"}
_MEANS = ("mean_polarity", "affect")


class RunProgress:
    """The state of all streams at one moment. A stream is one sequence of ticks, such as one arm of one seed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        streams = {path.name: parts_of(folder, path.name) for path in (folder / PARTS).glob("[!.]*/")}
        self.parts = [part for parts in streams.values() for part in parts]
        self.plans = {name: plan for name in streams if (plan := read_plan(folder, name))}
        """Release 0.1 wrote none."""
        starts = filter(None, (read_plan(folder, ""), *self.plans.values()))  # A start's own plan comes first.
        self._newest = max(starts, key=lambda plan: plan.began, default=None)
        self._last_part = {name: parts[-1] for name, parts in streams.items() if parts}
        self._done = Counter({name: int(part.name) + 1 for name, part in self._last_part.items()})
        self.done = self._done.total()
        self.left = sum(max(0, plan.ticks - self._done[name]) for name, plan in self.plans.items())
        if begun := len({plan.replicate for plan in self.plans.values()}):
            waiting = max(plan.replicates for plan in self.plans.values()) - begun
            self.left += max(0, waiting) * (self.done + self.left) // begun

    @property
    def abandoned(self) -> bool:
        """Whether the run's process is gone. Without a plan, the run has only just begun, or is of release 0.1."""
        return not self._newest.alive if self._newest else self.seconds_quiet() > _QUIET_SECONDS

    def seconds_quiet(self) -> float:
        """Return how long it is since the run or a stream began, a tick was committed or an answer was stored."""
        files = (self._folder / MANIFEST, *self._folder.glob(f"{JOURNAL}*"), *self._last_part.values())
        return time.time() - max(self._newest.began if self._newest else 0, *(file.stat().st_mtime for file in files))

    def seconds_left(self) -> float | None:
        """Estimate the time left from the pace since the latest start; None before that has committed a tick."""
        moved = {name: plan for name, plan in self.plans.items() if plan.alive and self._done[name] > plan.committed}
        if not moved:
            return None
        gained = sum(self._done[name] - plan.committed for name, plan in moved.items())
        began = min(plan.began for plan in moved.values())
        latest = max(self._last_part[name].stat().st_mtime for name in moved)
        return max(0.0, self.left * (latest - began) / gained - (time.time() - latest))


def _terms(tables: Mapping[str, pl.LazyFrame]) -> dict[str, pl.LazyFrame]:
    """Return the rows that each total adds up."""
    comments = tables["comments"].filter(origin="agent")
    posts = tables["posts"].select(*_THREAD, "title", last="tick", count=0)
    return {
        "comments": comments.select(*_TICK, count=1),
        "votes": tables["votes"].select(*_TICK, count=1),
        "utterances": tables["utterances"].select(*_TICK, count=1),
        "mean_polarity": comments.select(*_TICK, sum="polarity_score", count=pl.col("polarity_score").is_not_null()),
        "affect": tables["states"].select(*_TICK, sum="affect", count=pl.col("affect").is_not_null()),
        "threads": pl.concat([posts, comments.select(*_THREAD, last="tick", count=1)], how="diagonal"),
        "calls": tables["calls"].select("model", "outcome", "prompt_tokens", "completion_tokens", count=1),
    }


def _total(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Add up the rows that agree in all other columns. Totals add up in the same way."""
    summed, greatest = cs.matches("^(count|sum|.*_tokens)$"), cs.matches("^(last|title)$")
    return rows.group_by(~summed & ~greatest).agg(summed.sum(), greatest.max())


class RunningCount:
    """The totals of the parts that have been read so far."""

    def __init__(self) -> None:
        self._no_rows = {name: table.frame().lazy() for name, table in SCHEMAS.items()}
        self.totals = {name: _total(rows).collect() for name, rows in _terms(self._no_rows).items()}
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
        tables = self._no_rows | {table: pl.scan_parquet(paths, glob=False) for table, paths in files.items()}
        terms = _terms(tables | {"calls": self._newly_paid(tables["calls"])})
        joined = (pl.concat([self.totals[name].lazy(), rows], how="diagonal_relaxed") for name, rows in terms.items())
        self.totals = dict(zip(terms, pl.collect_all(map(_total, joined)), strict=True))
        for table, paths in files.items():
            self.files.setdefault(table, []).extend(paths)
        self.read.update(parts)

    def _newly_paid(self, calls: pl.LazyFrame) -> pl.LazyFrame:
        """Arms share answers that were paid for once. The hashes of those counted are kept."""
        wanted = calls.select("model", "outcome", "prompt_tokens", "completion_tokens", id=pl.col("call_id").hash())
        found = wanted.unique("id").collect()
        again = self._paid.filter(self._paid.is_in(found["id"].implode()))  # So that only the few new ones are indexed.
        new = found.filter(~pl.col("id").is_in(again.implode()))
        self._paid.extend(new["id"])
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
    yield blocks.columns(_spending(reader, tally.totals["calls"]), "tiles")
    yield blocks.section("So far", [blocks.columns(_curves(reader, tally), "wide")])
    yield blocks.section("Newest threads", [_newest(reader, tally.totals["threads"])])


def _state(progress: RunProgress, going: bool) -> str:
    of = f" of {progress.done + progress.left:,}" if progress.plans else ""
    ticks = f"{progress.done:,}{of} ticks are done, over all seeds and arms"
    if not going:
        return f"The run has stopped: {ticks}."
    if not (progress.plans or progress.parts):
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


def _spending(reader: PageReader, calls: pl.DataFrame) -> Iterator[Block]:
    if calls.is_empty():
        return
    failed = calls.filter(FAILED).group_by("outcome").agg(pl.sum("count")).sort("outcome")
    causes = ", ".join(f"{count:,} {outcome}" for outcome, count in failed.iter_rows())
    yield blocks.figure(f"{calls['count'].sum():,}", "model calls")
    yield blocks.figure(f"{failed['count'].sum():,}", f"failed: {causes}" if causes else "failed")
    yield blocks.figure(f"{calls['prompt_tokens'].sum():,}", "tokens read")
    yield blocks.figure(f"{calls['completion_tokens'].sum():,}", "tokens written")
    models = (section for section, key, _ in texts_in(reader.scenario) if key == "name" and section.get("price"))
    prices = {model["name"]: Price(**model["price"]) for model in models}
    tokens = calls.select("model", "prompt_tokens", "completion_tokens").rows()
    priced = [prices[model].of(read, written) for model, read, written in tokens if model in prices]
    if priced:
        unpriced = "" if len(priced) == len(calls) else ", without the models that have none"
        yield blocks.figure(f"{sum(priced):,.2f}", f"cost at the scenario's prices{unpriced}")


def _curves(reader: PageReader, tally: RunningCount) -> Iterator[Block | None]:
    """Each tick is averaged over the seeds that have reached it, so a seed that begins late takes no line back."""
    totals = {name: tally.totals[name] for name in (*_COUNTS, *_MEANS)}
    ticks = pl.concat(rows.select(_TICK) for rows in totals.values())
    reached = ticks.group_by(*_LINE, "seed").agg(last=pl.max("tick"))
    width = max([0, *reached["last"]]) // MOST_POINTS + 1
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


def _newest(reader: PageReader, threads: pl.DataFrame) -> Block | None:
    def cells(row: dict[str, Any]) -> list[blocks.Inline]:
        place = reader.places.index((row["variant"], row["seed"]))
        title = blocks.link((row["title"] or row["post_id"])[:160], Address("threads", place, row["post_id"]))
        return [title, reader.place_name(place), f"{row['count']:,}", str(max(row["last"], 0))]

    newest = threads.sort("last", "count", *_THREAD, descending=True).head(_NEWEST)
    numbers = ["agents' comments", "latest tick"]
    return blocks.table(["thread", "in", *numbers], map(cells, newest.iter_rows(named=True)), numbers)
