"""`threadsim cast`."""

from pathlib import Path
from typing import Annotated

import typer

from sim.cli.flags import Set, Trust


def command(
    source: Annotated[
        Path | None, typer.Argument(help="A table of Big Five scores, or a book or corpus. Default: sampled scores.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The YAML file to write. Default: cards.yaml, or the name's.")
    ] = None,
    size: Annotated[int | None, typer.Option(min=1, help="The most cards. Default: every row, or 100.")] = None,
    scale: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="The table's scale. Default: 1 7.")
    ] = None,
    character: Annotated[str | None, typer.Option(help="The book's character, or the corpus's author.")] = None,
    chunks: Annotated[
        int | None, typer.Option(min=0, help="With --character: the most chunks that the model reads.")
    ] = None,
    until: Annotated[float, typer.Option(min=0, max=1, help="With --character: the share of the text to use.")] = 1,
    scenario: Annotated[Path | None, typer.Option(help="A scenario whose model and population to use.")] = None,
    set_: Set = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the input, and call and write nothing.")] = False,
    _trust: Trust = False,
) -> None:
    """Write persona cards from Big Five scores, or a character's profile from a book.

    A model writes the cards' lives if --scenario or --set names one. The same command again resumes.

    Example: threadsim cast scores.csv --out cards.yaml --set model.provider=local

    Example: threadsim cast novel.txt --character "Elizabeth Bennet"
    """
    from sim.scenario.keys import calling_no_model
    from sim.workflows.calls import scenario_of
    from storage.errors import InputError

    if source and not source.exists():
        raise InputError(f"{source} does not exist. Name a table of scores, a book or a corpus.")
    if character is not None or (source and (source.is_dir() or source.suffix.lower() == ".txt") and not scale):
        from sim.workflows.characters import cast_character

        if source is None:
            raise InputError("--character needs a book or a corpus, as in `cast novel.txt --character NAME`.")
        with calling_no_model(dry_run):
            settings = scenario_of(scenario, set_)
        cast_character(source, character or "", settings, out=out, chunks=chunks, until=until, dry_run=dry_run)
    elif chunks is not None or until != 1:
        raise InputError("--chunks and --until are for a book. Name its character with --character.")
    else:
        from sim.workflows.cards import cast_scores

        scores = source and source.resolve()
        with calling_no_model(dry_run):
            settings = scenario_of(scenario, set_, source="big_five", cards=(), scores=scores, size=size, scale=scale)
        cast_scores(settings, out or Path("cards.yaml"), dry_run=dry_run)
