"""`threadsim explain` prints the prompts and answers behind a comment."""

from pathlib import Path
from typing import Annotated

import typer

from sim.cli.flags import Trust, interruptible, printable
from sim.simulation.dry_run import explain, find_item
from storage.run import load_run


def command(
    run: Annotated[Path, typer.Argument(help="A forum's run folder.")],
    item: Annotated[str, typer.Argument(help="The id of a comment, or of a post.")],
    arm: Annotated[str | None, typer.Option(help="The arm. Default: the first that has the item.")] = None,
    seed: Annotated[int | None, typer.Option(help="The seed. Default: the first that has the item.")] = None,
    variant: Annotated[str | None, typer.Option(help="The point of a sweep. Default: the first that has it.")] = None,
    _trust: Trust = False,
) -> None:
    """Print the exact prompts and answers behind a comment. No model is called.

    Example: threadsim explain runs/demo s3_a7 --arm attack
    """
    with interruptible():
        row = find_item(load_run(run), item, arm=arm, seed=seed, variant=variant)
        exchanges = explain(run, item, arm=arm, seed=seed, variant=variant)
    print(f"{item}: by {row['author_id']} in tick {row['tick']} of seed {row['seed']}, arm {row['arm']}")
    for number, exchange in enumerate(exchanges, 1):
        print(f"\n=== Call {number} of {len(exchanges)}: {exchange.purpose}, to {exchange.model}")
        for message in exchange.messages:
            print(f"--- {message['role']}\n{printable(message['content'])}")
        print(f"--- answer ({exchange.outcome})\n{printable(exchange.answer)}")
