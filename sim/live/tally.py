"""Running totals over a run's committed parts. Each part is read once, so a refresh costs only what is new."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

_PARTS_AT_ONCE = 32
_TICK = ("variant", "arm", "tick")
_THREAD = ("variant", "seed", "post_id")


@dataclass(frozen=True)
class Total:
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
TOTALS = {
    "comments": Total("comments", _TICK, {"count": pl.len()}, _BY_AGENTS),
    "mean_polarity": Total("comments", _TICK, _mean_of("polarity_score"), _BY_AGENTS),
    "affect": Total("states", _TICK, _mean_of("affect")),
    "votes": Total("votes", _TICK, {"count": pl.len()}),
    "utterances": Total("utterances", _TICK, {"count": pl.len()}),
    "posts": Total("posts", _THREAD, {}, greatest=["tick", "title"]),
    "answers": Total("comments", _THREAD, {"count": pl.len()}, _BY_AGENTS, ["tick"]),
    "calls": Total(
        "calls",
        ("model", "outcome"),
        {"count": pl.len(), "read": pl.sum("prompt_tokens"), "written": pl.sum("completion_tokens")},
    ),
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
        due = {name: total for name, total in TOTALS.items() if total.table in tables}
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
