"""Estimates a run by going through all of it with made-up answers. It calls no model, and keeps no file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sim.engine.budget import prices_of
from sim.engine.inputs import inputs_of
from sim.engine.settings import EngineSettings
from sim.engine.start import open_journal, running
from sim.scenario.loading import load_variants
from sim.simulation.plan import RunPlan
from sim.simulation.request import describe, frozen_plan
from sim.simulation.reuse import borrow, earlier_runs, settle, tokenizers_of
from storage.files import scratch_folder
from storage.run_folder import JOURNAL, RunFolder
from storage.schemas.run import CALLS
from storage.tables import INTEGER, NUMBER, TEXT

_COUNTS = ("calls", "read", "written")


@dataclass(frozen=True)
class CostEstimate:
    """What a whole run would use, apart from the answers that it reuses."""

    usage: pl.DataFrame
    """For each `model` and `purpose`: `calls`, the tokens `read` and `written`, and the `cost` if it is known."""
    notes: list[str]
    plan: Mapping[str, Any]
    """What the run would freeze at its start."""


def estimate(
    scenario: str | PathLike[str] | Mapping[str, Any],
    overrides: Mapping[str, Any] | None,
    answer_tokens: int,
    reuse: Sequence[Path] = (),
) -> CostEstimate:
    """Rehearse a scenario, with answers of some length or else as long as `max_tokens` allows."""
    lenders = earlier_runs(reuse)
    inputs = inputs_of(load_variants(scenario, overrides), tokenizers_of(lenders))
    plan = RunPlan(inputs)
    with scratch_folder() as scratch:
        folder = RunFolder(scratch)
        borrow(lenders, folder.path / JOURNAL)
        options = {"replay": True, "rehearsal": answer_tokens, "faithful": bool(lenders)}
        with running(plan.workload, EngineSettings(shards=0), folder, None, **options) as session:
            session.advance(math.inf)
        reused = settle(folder.path / JOURNAL, folder.committed(CALLS))
        with open_journal(folder.path / JOURNAL) as journal:
            used = journal.usage()
    prices = prices_of(plan.models)
    rows = [
        (*u, price.of(u.read, u.written) if (price := prices.get(u.model)) else None if u.read else 0) for u in used
    ]
    schema = {"model": TEXT, "purpose": TEXT, **dict.fromkeys(_COUNTS, INTEGER), "cost": NUMBER}
    # A purpose stands between the names of its forks and of its question or round.
    purpose = pl.col("purpose").str.extract(r"([^/:\d]*[^/:\d\s_-])[^/]*$").fill_null(pl.col("purpose"))
    usage = pl.DataFrame(rows, schema, orient="row").group_by("model", purpose).agg(_totals())
    notes = [f"{reused:,} answers would be reused. The table counts only the other calls."] if lenders else []
    notes += _notes(plan, usage, answer_tokens)
    return CostEstimate(usage.sort("model", "purpose"), notes, frozen_plan(describe(inputs), lenders))


def summed(usages: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Add up the usage of several runs."""
    return pl.concat(usages).group_by("model", "purpose", maintain_order=True).agg(_totals())


def _totals() -> list[pl.Expr]:
    return [*(pl.sum(name) for name in _COUNTS), pl.when(~pl.col("cost").has_nulls()).then(pl.sum("cost"))]


def _notes(plan: RunPlan, usage: pl.DataFrame, answer_tokens: int) -> list[str]:
    notes = [
        f"This assumes answers of {answer_tokens:,} tokens, or of max_tokens where that is less; --answer-tokens "
        "changes it. Reasoning, and second tries after unusable answers, come on top."
    ]
    unpriced = usage.filter(pl.col("cost").is_null(), pl.col("read") > 0)["model"].unique().sort()
    notes += [f"For the cost of '{name}', give that model a `price`." for name in unpriced]
    _, read, written, cost = usage.select(_totals()).row(0)
    budget = plan.scenario.budget
    for key, needed, limit in (("tokens", read + written, budget.tokens), ("cost", cost or 0, budget.cost)):
        if limit and needed > limit:
            notes.append(f"budget.{key} would stop the run after about {limit / needed:.0%} of this.")
    return notes


def print_estimate(usage: pl.DataFrame, notes: Sequence[str]) -> None:
    """Print an estimate as a table with a total."""
    table = Table("model", "purpose", box=box.SIMPLE_HEAD)
    for name in ("calls", "tokens read", "tokens written", "cost"):
        table.add_column(name, justify="right")
    for model, purpose, *counts, cost in [*usage.rows(), ("total", "", *usage.select(_totals()).row(0))]:
        money = "" if cost is None else f"{cost:,.{4 if 0 < cost < 1 else 2}f}"
        table.add_row(Text(model), Text(purpose), *(f"{count:,}" for count in counts), money)
    console = Console(markup=False, highlight=False)
    console.print(table)
    for note in notes:
        console.print(note, soft_wrap=True)
