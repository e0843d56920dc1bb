"""Finds the exact prompts behind a comment. The journal holds only their hashes, so the run is replayed up to it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from agents.models.chat import Message, Request
from sim.engine.host import ReplicateId
from sim.engine.settings import EngineSettings
from sim.engine.start import running
from sim.simulation.plan import RunPlan
from sim.simulation.reuse import borrow, inputs_as_run
from storage.errors import InputError, suggest
from storage.files import scratch_folder
from storage.journal import Call
from storage.run import Run, load_run
from storage.run_folder import JOURNAL, RunFolder

_PLACE = ("variant", "seed", "arm", "tick")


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
    return _overheard(run, item["variant"], item["seed"], item["tick"], wanted)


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


def _overheard(run: Run, variant: str, seed: int, tick: int, wanted: set[str]) -> list[ExplainedCall]:
    workload = replace(RunPlan(inputs_as_run(run), only=variant).workload, replicates=[ReplicateId(variant, seed)])
    heard: dict[str, ExplainedCall] = {}

    def overhear(call: Call, request: Request) -> None:
        if call.call_id in wanted:
            answer = call.answer
            heard[call.call_id] = ExplainedCall(
                call.purpose, call.model, request.messages, answer.outcome.value, answer.text
            )

    with scratch_folder() as scratch:
        borrow([run], scratch / JOURNAL)
        with running(workload, EngineSettings(shards=0), RunFolder(scratch), replay=True, overhear=overhear) as session:
            session.advance(tick + 1)
    return list(heard.values())
