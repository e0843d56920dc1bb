"""`threadsim train` trains adapters, and prints how each method did."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import polars as pl
import typer

from sim.cli.flags import Set, Trust, interruptible, print_table
from sim.scenario.loading import load_scenario, parse_assignments
from sim.scenario.schema import Scenario
from sim.training.trainer import train
from storage.errors import InputError

_OBJECTIVES = {"sft": "loss", "dpo": "margin", "grpo": "reward"}


def command(
    scenario: Annotated[Path, typer.Argument(help="The scenario's YAML file. Its `training` section says what to do.")],
    out: Annotated[
        Path | None, typer.Option(help="The adapters' folder. Default: adapters/ and the scenario's name.")
    ] = None,
    set_: Set = None,
    _trust: Trust = False,
) -> None:
    """Train LoRA adapters on a corpus's users, by SFT, DPO or GRPO. The same command again resumes.

    Example: threadsim train scenarios/train.yaml --set training.methods=sft --out adapters/first
    """
    folder = out or Path("adapters", scenario.stem)
    with interruptible("The same command goes on from here."):
        table = train(training_scenario(scenario, parse_assignments(set_ or ())), folder)
    before, after = pl.col("heldout_loss_before"), pl.col("heldout_loss_after")
    methods = table.group_by("method", maintain_order=True).agg(
        pl.len(), pl.col("steps").sum(), pl.col("^(heldout_loss|objective)_.*$").mean(), fell=(after < before).sum()
    )
    rows = []
    for row in methods.iter_rows(named=True):
        objective = f"{_OBJECTIVES[row['method']]} {_change(row['objective_first'], row['objective_last'])}"
        heldout = _change(row["heldout_loss_before"], row["heldout_loss_after"])
        rows.append([row["method"], f"{row['len']:,}", f"{row['steps']:,}", heldout, f"{row['fell']:,}", objective])
    print_table(["Method", "Adapters", "Steps", "Held-out loss", "Fell for", "Objective"], rows)
    print(f"Each adapter's row is in {folder / 'training.parquet'}.")
    for method in methods["method"]:
        print(f"A scenario names the {method} adapters with  mind: {{adapters: {(folder / method).resolve()}}}")


def training_scenario(source: Path | Mapping[str, Any], overrides: Mapping[str, Any] | None = None) -> Scenario:
    """Load a scenario that may already name the adapters which are yet to be trained."""
    scenario = load_scenario(source, {**(overrides or {}), "mind.adapters": None, "imitation.methods": "persona"})
    if scenario.population.source != "corpus":
        raise InputError("population.source: adapters learn from real comments, so it must be `corpus`.")
    if scenario.sweep:
        logging.getLogger("threadsim").info("Training uses only the first point of the sweep.")
    return scenario


def _change(before: float | None, after: float | None) -> str:
    return "none" if before is None or after is None else f"{before:.3f} to {after:.3f}"
