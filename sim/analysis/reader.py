"""Reads a run's tables and results for the finding, the methods and the pages.

Any table or key may be absent, since releases add both.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import polars as pl

from sim.analysis.metric import Metric, labels_of
from storage.errors import InputError
from storage.run import Run, load_run
from storage.schemas import codes, forum, mind, studies, trials
from storage.schemas.run import AGENTS, CALLS, METRICS, STRESS
from storage.tables import Row, Table

_DEFINED = (value for module in (codes, forum, mind, studies, trials) for value in vars(module).values())
SCHEMAS = {table.name: table for table in (AGENTS, CALLS, METRICS, STRESS, *_DEFINED) if isinstance(table, Table)}
_USUAL_ARMS = ("clean", "control", "static", "state", "full", "placebo", "attack", "resample")


def finished_run(folder: Path, key: str = "", *, of_a_forum: bool = False) -> Run:
    """Open a run that must have reached its end. `key` starts an error's message."""
    run = load_run(folder)
    if of_a_forum and (study := run.info["scenario"]["study"]) != "forum":
        raise InputError(f"{key}{folder} is a run of the study `{study}`, and a forum's is needed.")
    if not run.finished:
        raise InputError(f"{key}{folder} is not finished. Finish it with `threadsim run {folder}`.")
    return run


class RunReader:
    """One state of a run. `define` gives the record of a metric in a study, by its stored name."""

    def __init__(self, run: Run, define: Callable[[str, str], Metric]) -> None:
        self.run = run
        self.info = run.info
        self.scenario: dict[str, Any] = run.info["scenario"]
        self.study: str = self.scenario["study"]
        self.swept = len(run.info["variants"]) > 1
        self.define: Callable[[str], Metric] = lambda metric: define(metric, self.study)
        self.stored: Callable[[str], pl.LazyFrame] = cache(run.scan)

    @cached_property
    def tables(self) -> list[str]:
        """The tables that have rows."""
        return [name for name in self.run.tables if self.stored(name).select(pl.len()).collect().item()]

    def scan(self, table: str) -> pl.LazyFrame:
        """Return a table. One that the run lacks is empty."""
        return self.stored(table) if self.has(table) else SCHEMAS[table].frame().lazy()

    def has(self, table: str) -> bool:
        """Say whether a table has rows."""
        return table in self.tables

    def count(self, table: str, *conditions: pl.Expr, **values: Any) -> int:
        """Count a table's rows that meet conditions, over all variants, seeds and arms."""
        return int(self.scan(table).filter(*conditions or [True], **values).select(pl.len()).collect().item())

    def distinct(self, table: str, column: str, *conditions: pl.Expr, **values: Any) -> list[Any]:
        """Return a column's values in the rows that meet conditions, sorted and without repeats."""
        rows = self.scan(table).filter(*conditions or [True], **values)
        return rows.select(pl.col(column).drop_nulls().unique().sort()).collect()[column].to_list()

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

    @cached_property
    def pooled(self) -> pl.DataFrame:
        """The results over all seeds, the most important first, with those that `threadsim code` has added."""
        tables = (METRICS.conform(self.scan(name)) for name in ("metrics", "code_metrics"))
        rows = pl.concat(tables).filter(pl.col("seed").is_null())
        order = list(dict.fromkeys(self.info.get("headline", ())))
        place = pl.col("metric").replace_strict(order, range(len(order)), default=len(order))
        return clipped(rows.sort(place, maintain_order=True), 200).collect()

    @cached_property
    def whole(self) -> pl.DataFrame:
        """The pooled results that are no breakdown."""
        return self.pooled.filter(pl.col("group_by").is_null())

    @cached_property
    def headline(self) -> list[str]:
        """The main metrics that have a value."""
        valued = set(self.whole.drop_nulls("value")["metric"])
        return [metric for metric in dict.fromkeys(self.info["headline"]) if metric in valued]

    @cached_property
    def unplanned(self) -> list[str]:
        """The keys of `analysis` that differ from the plan, which was frozen at the first start."""
        planned = self.info.get("plan", {}).get("analysis", {})
        return [key for key, value in planned.items() if self.scenario["analysis"][key] != value]

    @cached_property
    def exploratory(self) -> bool:
        """Whether the first result was chosen, or the run was changed, after the plan was frozen."""
        if self.info.get("plan", {}).get("amended") or {"primary", "contrasts"}.intersection(self.unplanned):
            return True
        if not (self.headline and self.has("code_metrics") and self.study == "forum"):
            return False
        _, coded, name = self.headline[0].partition("code_")
        return bool(coded) and name.partition("=")[0] not in (self.scenario.get("codes") or ())

    def estimates(self, metric: str, group_by: str | None = None) -> list[Row]:
        """Return a metric's pooled rows, each with a `label` that tells it from the others."""
        rows = self.pooled.filter(pl.col("metric") == metric, pl.col("group_by").eq_missing(group_by))
        variants = rows["variant"].unique(maintain_order=True).to_list()
        arms = self.in_order(rows["arm"])
        return sorted(self.labelled(rows), key=lambda row: (variants.index(row["variant"]), arms.index(row["arm"])))

    def values(self, metric: str, group_by: str | None = None) -> list[Row]:
        """Return those of a metric's estimates that have a value."""
        return [row for row in self.estimates(metric, group_by) if row["value"] is not None]

    def broken_down(self, group_by: str) -> list[str]:
        """Return the metrics that have values in a breakdown."""
        rows = self.pooled.filter(pl.col("value").is_not_null(), group_by=group_by)
        return rows["metric"].unique(maintain_order=True).to_list()

    def labelled(self, rows: pl.DataFrame) -> list[Row]:
        """Return rows with a `label` each. Where a forum has several arms, it always names the arm."""
        labels = labels_of(rows) if len(rows) else []
        if "arm" not in labels and len(self.arms) > 1:
            labels.append("arm")
        words = {"dose": lambda dose: f"dose {dose}", "arm": self.arm_name}
        return [
            row | {"label": ", ".join(words.get(name, str)(row[name]) for name in labels if row[name] is not None)}
            for row in rows.iter_rows(named=True)
        ]

    def measure_of(self, metric: str) -> str:
        """Name what a difference from the control is a difference in. Any other metric keeps its name."""
        definition = self.define(metric)
        return definition.of.name if definition.of and not definition.chosen else metric

    def definition(self, row: Row) -> Metric:
        """Return the definition that holds for one row."""
        definition = self.define(row["metric"])
        return definition.as_difference() if row["group_by"] == "difference" else definition


def grouped(rows: Iterable[Row], *keys: str) -> defaultdict[Any, list[Row]]:
    """Return rows by their value in one column, or by their values in several."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys) if len(keys) > 1 else row[keys[0]]].append(row)
    return groups


def clipped(frame: pl.LazyFrame, characters: int) -> pl.LazyFrame:
    """Shorten every text of a frame, and mark where."""
    text = pl.col(pl.String)
    return frame.with_columns(
        pl.when(text.str.len_chars() > characters).then(text.str.head(characters) + "…").otherwise(text)
    )
