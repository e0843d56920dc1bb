"""A run as the report reads it. Any table or key may be absent, since releases add both."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from sim.report import blocks
from sim.report.blocks import Address
from sim.scenario.metrics import Metric, define
from storage.run import Run
from storage.tables import Row

_USUAL_ARMS = ("clean", "control", "static", "state", "full", "placebo", "attack", "resample")


@dataclass(frozen=True)
class Extent:
    """How much one page shows."""

    rows: int
    """Of a table, or of what an agent did in one arm."""
    comments: int
    """Of a thread, in one arm."""
    characters: int
    """Of one text."""
    arms: int


IN_A_FILE = Extent(rows=12, comments=150, characters=900, arms=6)
ON_A_SERVER = Extent(rows=50, comments=500, characters=50_000, arms=100)


class Place(NamedTuple):
    """One variant in one seed. Ids are unique within a place and an arm."""

    variant: str
    seed: int


class RunReader:
    """One state of a run's tables."""

    def __init__(self, run: Run, limits: Extent = IN_A_FILE) -> None:
        self.run = run
        self.limits = limits
        self.info = run.info
        self.scenario: dict[str, Any] = run.info["scenario"]
        self.study: str = self.scenario["study"]
        self.places = [Place(variant, seed) for variant in run.info["variants"] for seed in self.scenario["seeds"]]
        self._scans: dict[str, pl.LazyFrame] = {}

    @cached_property
    def tables(self) -> list[str]:
        """The tables that have rows."""
        return [name for name in self.run.tables if self.scan(name).select(pl.len()).collect().item()]

    def scan(self, table: str) -> pl.LazyFrame:
        """Return a table that the run has."""
        if table not in self._scans:
            self._scans[table] = self._open(table)
        return self._scans[table]

    def _open(self, table: str) -> pl.LazyFrame:
        return self.run.scan(table)

    def has(self, table: str, *columns: str) -> bool:
        """Say whether a table has rows, and these columns."""
        return table in self.tables and (not columns or set(columns) <= set(self.scan(table).collect_schema()))

    def at(self, table: str, place: int) -> pl.LazyFrame:
        """Return a table's rows in one place."""
        rows = self.scan(table)
        return rows.filter(**{k: v for k, v in self.places[place]._asdict().items() if k in rows.collect_schema()})

    def rows(self, table: str, place: int, *conditions: pl.Expr) -> list[Row]:
        """Return the rows of one place that meet conditions, with long texts cut; none if there is no such table."""
        return self.read(self.at(table, place).filter(*conditions or [True])) if self.has(table) else []

    def read(self, frame: pl.LazyFrame) -> list[Row]:
        """Return a frame's rows, with long texts cut."""
        return clipped(frame, self.limits.characters).collect().to_dicts()

    def define(self, metric: str) -> Metric:
        """Return a metric's definition in this run's study."""
        return define(metric, self.study)

    def setting(self, key: str, place: int = 0) -> Any:
        """Return a dotted key's value in a place's variant; None if it has its default."""
        identity = self.info["identity"]
        return identity.get(key, identity.get(f"{key} in [{self.places[place].variant}]"))

    @cached_property
    def arms(self) -> list[str]:
        """The arms that the scenario names, the control first."""
        if self.study != "forum":
            return []
        return list(self.scenario["arms"] or (("clean", "placebo", "attack") if self.scenario["noise"] else ("clean",)))

    def in_order(self, arms: Iterable[str]) -> list[str]:
        """Return arms without repeats, the control and other untreated ones first."""
        known = [*self.arms, *_USUAL_ARMS]
        return sorted(dict.fromkeys(arms), key=lambda arm: known.index(arm) if arm in known else len(known))

    def arm_name(self, arm: str) -> str:
        """Name an arm, and mark the control."""
        return f"{arm} (control)" if len(self.arms) > 1 and arm == self.arms[0] and arm != "control" else arm

    def place_name(self, place: int) -> str:
        """Name a place by its seed, and in a sweep by its variant."""
        variant, seed = self.places[place]
        return f"{variant}, seed {seed}" if len(self.info["variants"]) > 1 else f"seed {seed}"

    def place_picker(self, at: Address) -> blocks.Block | None:
        """Return the choice of the same view in another place."""
        here = Address(at.view, at.place)
        options = [(self.place_name(place), replace(here, place=place)) for place in range(len(self.places))]
        return blocks.picker("Variant and seed" if len(self.info["variants"]) > 1 else "Seed", options, here)

    def names(self, place: int, ids: Iterable[str | None]) -> dict[str, str]:
        """Return how to name those of some ids that are agents'. An unfinished run knows no names yet."""
        if not self.has("agents"):
            return {}
        found = self.at("agents", place).filter(among("agent_id", set(ids) - {None})).select("agent_id", "name")
        return {agent: f"{name[:60]} ({agent})" if name else agent for agent, name in found.collect().iter_rows()}


def among(column: str, keys: Iterable[str | None]) -> pl.Expr:
    """Whether a column holds one of some keys."""
    return pl.col(column).is_in(pl.Series(list(keys), dtype=pl.String).implode())


def grouped(rows: Iterable[Row], *keys: str) -> defaultdict[Any, list[Row]]:
    """Return rows by their value in one column, or by their values in several."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys) if len(keys) > 1 else row[keys[0]]].append(row)
    return groups


def paged(frame: pl.LazyFrame, by: Sequence[str], start: int, size: int) -> pl.LazyFrame:
    """Return some rows of each group, with the group's size in the column `total`."""
    counted = frame.with_columns(total=pl.len().over(by))
    return counted.filter(pl.int_range(pl.len()).over(by).is_between(start, start + size, closed="left"))


def clipped(frame: pl.LazyFrame, characters: int) -> pl.LazyFrame:
    """Shorten every text of a frame, and mark where."""
    text = pl.col(pl.String)
    return frame.with_columns(
        pl.when(text.str.len_chars() > characters).then(text.str.head(characters) + "…").otherwise(text)
    )
