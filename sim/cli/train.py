"""`threadsim train`."""

from pathlib import Path
from typing import Annotated

import typer

from sim.cli.flags import Set, Trust, interruptible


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
        from sim.cli.run import print_training
        from sim.scenario.loading import parse_assignments
        from sim.training.trainer import train

        table = train(scenario, folder, parse_assignments(set_ or ()))
    print_training(table, folder)
