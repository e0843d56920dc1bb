"""`threadsim chat`."""

from pathlib import Path
from typing import Annotated

import typer

from sim.cli.flags import Set, Trust


def command(
    profile: Annotated[Path, typer.Argument(help="A profile, a file of cards, or a run folder.")],
    agent: Annotated[
        str | None, typer.Option(help="Whom to talk with, by id or name, where there are several.")
    ] = None,
    tick: Annotated[int | None, typer.Option(min=-1, help="In a run: the tick. Default: the last.")] = None,
    arm: Annotated[str | None, typer.Option(help="In a run: the arm. Default: the control, or the first.")] = None,
    seed: Annotated[int | None, typer.Option(help="In a run: the seed. Default: the first.")] = None,
    variant: Annotated[str | None, typer.Option(help="In a run: the point of its sweep. Default: the first.")] = None,
    scenario: Annotated[Path | None, typer.Option(help="A scenario whose model and mind a profile is to use.")] = None,
    set_: Set = None,
    _trust: Trust = False,
) -> None:
    """Talk with a persona, or with an agent of a run as it was at a tick.

    Type /state for its state, /stages for how its last answer came about, and /quit or Ctrl-D to leave.

    Example: threadsim chat elizabeth.yaml --set mind.ttm.until=0.5
    """
    from sim.workflows import chat
    from storage.errors import InputError

    if profile.is_dir():
        if scenario:
            raise InputError("--scenario: a run has its own. Change its keys with --set.")
        partner = chat.from_run(profile, agent, chat.Moment(variant, seed, arm, tick), set_ or ())
    elif (tick, arm, seed, variant) != (None,) * 4:
        raise InputError(f"--tick, --arm, --seed and --variant need a run folder, and {profile} is none.")
    else:
        partner = chat.from_cards(profile, agent, scenario, set_ or ())
    try:
        chat.chat(partner)
    except KeyboardInterrupt:
        raise typer.Exit(130) from None
