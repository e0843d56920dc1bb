"""`threadsim train` trains adapters, and prints how each method did."""

from pathlib import Path
from typing import Annotated

import polars as pl
import typer
from rich import box
from rich.console import Console
from rich.table import Table

from sim.cli.flags import Set, Trust, interruptible
from sim.scenario.loading import parse_assignments
from sim.training.trainer import train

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
        table = train(scenario, folder, parse_assignments(set_ or ()))
    _print_training(table, folder)


def _print_training(table: pl.DataFrame, folder: Path) -> None:
    """Print each method's means over its adapters, and how a scenario names them."""
    shown = Table("Method", "Adapters", "Steps", "Held-out loss", "Fell for", "Objective", box=box.SIMPLE_HEAD)
    before, after = pl.col("heldout_loss_before"), pl.col("heldout_loss_after")
    methods = table.group_by("method", maintain_order=True).agg(
        pl.len(), pl.col("steps").sum(), pl.col("^(heldout_loss|objective)_.*$").mean(), fell=(after < before).sum()
    )
    for row in methods.iter_rows(named=True):
        objective = f"{_OBJECTIVES[row['method']]} {_change(row['objective_first'], row['objective_last'])}"
        heldout = _change(row["heldout_loss_before"], row["heldout_loss_after"])
        shown.add_row(row["method"], f"{row['len']:,}", f"{row['steps']:,}", heldout, f"{row['fell']:,}", objective)
    Console().print(shown)
    print(f"Each adapter's row is in {folder / 'training.parquet'}.")
    for method in methods["method"]:
        print(f"A scenario names the {method} adapters with  mind: {{adapters: {(folder / method).resolve()}}}")


def _change(before: float | None, after: float | None) -> str:
    return "none" if before is None or after is None else f"{before:.3f} to {after:.3f}"
