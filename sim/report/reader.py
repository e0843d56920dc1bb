"""Reads as much of a run as one page shows, from one variant and seed at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from sim.analysis.reader import RunReader, clipped
from sim.report import blocks
from sim.report.blocks import Address
from sim.scenario.metrics import define
from storage.run import Run
from storage.tables import Row

CODE_TABLES = ("codes", "added_codes")
FAILED = ~pl.col("outcome").is_in(["ok", "truncated"])
"""Whether a call failed. An answer that was cut off is used up to its last full stop."""


@dataclass(frozen=True)
class PageSize:
    """How much one page shows."""

    rows: int
    """Of a table, or of what an agent did in one arm."""
    comments: int
    """Of a thread, in one arm."""
    characters: int
    """Of one text."""


IN_A_FILE = PageSize(rows=12, comments=150, characters=900)
ON_A_SERVER = PageSize(rows=50, comments=500, characters=50_000)


class PageReader(RunReader):
    """A run's reader that knows the size of a page."""

    def __init__(self, run: Run, limits: PageSize = IN_A_FILE) -> None:
        super().__init__(run, define)
        self.limits = limits
        self.places = [(variant, seed) for variant in run.info["variants"] for seed in self.scenario["seeds"]]
        """Ids are unique within a place and an arm."""

    def at(self, table: str, place: int) -> pl.LazyFrame:
        """Return a table's rows in one place."""
        rows = self.scan(table)
        labels = zip(("variant", "seed"), self.places[place], strict=True)
        return rows.filter(**{name: value for name, value in labels if name in rows.collect_schema()})

    def rows(self, table: str, place: int, *conditions: pl.Expr) -> list[Row]:
        """Return the rows of one place that meet conditions, with long texts cut."""
        return self.read(self.at(table, place).filter(*conditions or [True]))

    def read(self, frame: pl.LazyFrame) -> list[Row]:
        """Return a frame's rows, with long texts cut."""
        return clipped(frame, self.limits.characters).collect().to_dicts()

    def setting(self, key: str, place: int = 0) -> Any:
        """Return a dotted key's value in a place's variant; None if it has its default."""
        identity, (variant, _) = self.info["identity"], self.places[place]
        return identity.get(key, identity.get(f"{key} in [{variant}]"))

    def in_each_arm(self, most: int) -> int:
        """Return how many things each arm may show. Beyond six arms, they share the room of six."""
        return max(1, most * 6 // max(6, len(self.arms)))

    def place_name(self, place: int) -> str:
        """Name a place by its seed, and in a sweep by its variant."""
        variant, seed = self.places[place]
        return f"{variant}, seed {seed}" if self.swept else f"seed {seed}"

    def place_picker(self, at: Address) -> blocks.Block | None:
        """Return the choice of the same view in another place."""
        here = Address(at.view, at.place)
        options = [(self.place_name(place), replace(here, place=place)) for place in range(len(self.places))]
        return blocks.picker("Variant and seed" if self.swept else "Seed", options, here)

    def names(self, place: int, ids: Iterable[str | None]) -> dict[str, str]:
        """Return how to name those of some ids that are agents'. An unfinished run knows no names yet."""
        found = self.at("agents", place).filter(among("agent_id", set(ids) - {None})).select("agent_id", "name")
        return {agent: f"{name[:60]} ({agent})" if name else agent for agent, name in found.collect().iter_rows()}


def among(column: str, keys: Iterable[str | None]) -> pl.Expr:
    """Whether a column holds one of some keys."""
    return pl.col(column).is_in(pl.Series(list(keys), dtype=pl.String).implode())


def paged(frame: pl.LazyFrame, by: Sequence[str], start: int, size: int) -> pl.LazyFrame:
    """Return some rows of each group, with the group's size in the column `total`."""
    counted = frame.with_columns(total=pl.len().over(by))
    return counted.filter(pl.int_range(pl.len()).over(by).is_between(start, start + size, closed="left"))
