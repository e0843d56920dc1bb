"""`threadsim train`."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def command(
    scenario: Annotated[Path, typer.Argument(help="The scenario's YAML file. Its `training` section says what to do.")],
    out: Annotated[
        Path | None, typer.Option(help="The adapters' folder. Default: adapters/ and the scenario's name.")
    ] = None,
    set_: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key. May be repeated.")
    ] = None,
) -> None:
    """Train LoRA adapters on a corpus's users, by SFT, DPO or GRPO. The same command again resumes.

    Example: threadsim train scenarios/train.yaml --set training.methods=sft --out adapters/first
    """
    folder = out or Path("adapters", scenario.stem)
    try:
        from sim.scenario.loading import parse_assignments
        from sim.training.summary import print_training
        from sim.training.trainer import train

        table = train(scenario, folder, parse_assignments(set_ or ()))
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        raise typer.Exit(130) from None
    print_training(table, folder)
