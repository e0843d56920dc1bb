"""Goes through a run without a model, and keeps no file: to estimate its cost, or to find a comment's prompts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from agents.models import Message, Request
from sim.engine.budget import prices_of
from sim.engine.host import ReplicateId
from sim.engine.inputs import inputs_of
from sim.engine.settings import EngineSettings
from sim.engine.start import Workload, open_journal, running
from sim.scenario.loading import ScenarioSource, load_variants
from sim.simulation.plan import (
    RunPlan,
    borrow,
    describe,
    earlier_runs,
    frozen_plan,
    inputs_as_run,
    settle,
    tokenizers_of,
)
from storage.errors import InputError, suggest
from storage.files import scratch_folder
from storage.journal import Call
from storage.run import Run, load_run
from storage.run_folder import JOURNAL, RunFolder
from storage.schemas.run import CALLS
from storage.tables import INTEGER, NUMBER, TEXT

_COUNTS = ("calls", "read", "written")
_PLACE = ("variant", "seed", "arm", "tick")


@dataclass(frozen=True)
class CostEstimate:
    """What a whole run would use, apart from the answers that it reuses."""

    usage: pl.DataFrame
    """For each `model` and `purpose`: `calls`, the tokens `read` and `written`, and the `cost` if it is known."""
    notes: list[str]
    plan: Mapping[str, Any]
    """What the run would freeze at its start."""


def estimate(
    scenario: ScenarioSource, overrides: Mapping[str, Any] | None, answer_tokens: int, reuse: Sequence[Path] = ()
) -> CostEstimate:
    """Rehearse a scenario, with answers of some length or else as long as `max_tokens` allows."""
    lenders = earlier_runs(reuse)
    inputs = inputs_of(load_variants(scenario, overrides), tokenizers_of(lenders))
    plan = RunPlan(inputs)
    with _gone_through(plan.workload, lenders, math.inf, rehearsal=answer_tokens, faithful=bool(lenders)) as folder:
        reused = settle(folder.path / JOURNAL, folder.committed(CALLS))
        with open_journal(folder.path / JOURNAL) as journal:
            used = journal.usage()
    prices = prices_of(plan.workload.models)
    rows = [
        (*u, price.of(u.read, u.written) if (price := prices.get(u.model)) else None if u.read else 0) for u in used
    ]
    schema = {"model": TEXT, "purpose": TEXT, **dict.fromkeys(_COUNTS, INTEGER), "cost": NUMBER}
    # A purpose stands between the names of its forks and of its question or round.
    purpose = pl.col("purpose").str.extract(r"([^/:\d]*[^/:\d\s_-])[^/]*$").fill_null(pl.col("purpose"))
    usage = pl.DataFrame(rows, schema, orient="row").group_by("model", purpose).agg(totals())
    notes = [f"{reused:,} answers would be reused. The table counts only the other calls."] if lenders else []
    notes += _notes(plan, usage, answer_tokens)
    return CostEstimate(usage.sort("model", "purpose"), notes, frozen_plan(describe(inputs), lenders))


def totals() -> list[pl.Expr]:
    """Return the sums of a usage's columns. A cost is unknown if any part of it is."""
    return [*(pl.sum(name) for name in _COUNTS), pl.when(~pl.col("cost").has_nulls()).then(pl.sum("cost"))]


def _notes(plan: RunPlan, usage: pl.DataFrame, answer_tokens: int) -> list[str]:
    notes = [
        f"This assumes answers of {answer_tokens:,} tokens, or of max_tokens where that is less; --answer-tokens "
        "changes it. Reasoning, and second tries after unusable answers, come on top."
    ]
    unpriced = usage.filter(pl.col("cost").is_null(), pl.col("read") > 0)["model"].unique().sort()
    notes += [f"For the cost of '{name}', give that model a `price`." for name in unpriced]
    calls, read, written, cost = usage.select(totals()).row(0)
    for key, needed in (("calls", calls), ("tokens", read + written), ("cost", cost or 0)):
        if (limit := getattr(plan.scenario.budget, key)) and needed > limit:
            notes.append(f"budget.{key} would stop the run after about {limit / needed:.0%} of this.")
    return notes


@dataclass(frozen=True)
class ExplainedCall:
    """One call of a model: the messages that it was sent, and its answer without any reasoning."""

    purpose: str
    model: str
    messages: list[Message]
    outcome: str
    answer: str


def explain(
    run: Run | str | Path, item_id: str, *, arm: str | None = None, seed: int | None = None, variant: str | None = None
) -> list[ExplainedCall]:
    """Return the calls that the author of a comment or post made in its tick, in order. No model is called.

    Args:
        run: A forum's run, or its folder.
        item_id: A `comment_id`, or a `post_id`.
        arm: The arm; by default, as for `seed` and `variant`, the first that has the item.
        seed: The seed.
        variant: The point of the sweep.

    Raises:
        InputError: No model wrote such an item, or the run's inputs have changed.
    """
    run = load_run(run.path if isinstance(run, Run) else run)
    item = find_item(run, item_id, arm=arm, seed=seed, variant=variant)
    calls = run.scan("calls").filter(**{name: item[name] for name in _PLACE})
    author = item["author_id"] or ""
    # An attacker's further accounts are named after it.
    own = calls.filter(pl.col("agent_id").is_in([author, author.rpartition("_")[0]]))
    wanted = set(own.collect()["call_id"])
    if not wanted:
        raise InputError(f"No model wrote '{item_id}': its origin is `{item['origin']}`.")
    # The journal holds only the prompts' hashes, so the run is replayed up to the tick.
    workload = RunPlan(inputs_as_run(run), only=item["variant"]).workload
    workload = replace(workload, replicates=[ReplicateId(item["variant"], item["seed"])])
    heard: dict[str, ExplainedCall] = {}

    def overhear(call: Call, request: Request) -> None:
        if call.call_id in wanted:
            outcome, text = call.answer.outcome.value, call.answer.text
            heard[call.call_id] = ExplainedCall(call.purpose, call.model, request.messages, outcome, text)

    with _gone_through(workload, [run], item["tick"] + 1, overhear=overhear):
        return list(heard.values())


def find_item(run: Run, item_id: str, **place: str | int | None) -> dict[str, Any]:
    """Return the first row of a comment or a post with some values of `arm`, `seed` or `variant`."""
    given = {name: value for name, value in place.items() if value is not None}
    for table, column in (("comments", "comment_id"), ("posts", "post_id")):
        if len(found := run.scan(table).filter(**{column: item_id}, **given).head(1).collect()):
            return found.row(0, named=True)
    where = "".join(f", {name} {value}" for name, value in given.items())
    written = run.scan("comments").filter(origin="agent").select("comment_id").head(1000).collect()["comment_id"]
    hint = suggest(item_id, set(written), most=3) if len(written) and not given else ""
    raise InputError(f"There is no comment or post '{item_id}' in {run.path}{where}. {hint}".strip())


@contextmanager
def _gone_through(workload: Workload, lenders: Sequence[Run], before: float, **options: Any) -> Iterator[RunFolder]:
    """Yield a scratch folder in which the ticks before one have run, with the answers of earlier runs."""
    with scratch_folder() as scratch:
        folder = RunFolder(scratch)
        borrow(lenders, scratch / JOURNAL)
        with running(workload, EngineSettings(shards=0), folder, replay=True, **options) as driver:
            driver.advance(before)
        yield folder
