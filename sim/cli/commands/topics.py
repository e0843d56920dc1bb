"""`threadsim topics`."""

from pathlib import Path
from typing import Annotated

import typer

from sim.cli.flags import Set, Trust


def command(
    source: Annotated[Path, typer.Argument(help="A table of texts, a corpus folder or a dump.")],
    out: Annotated[Path, typer.Option(help="The text file to write.")] = Path("topics.txt"),
    count: Annotated[int, typer.Option(min=1, help="How many distinct topics to find.")] = 20,
    column: Annotated[str | None, typer.Option(help="The table's column of texts. Default: title and text.")] = None,
    similarity: Annotated[
        float, typer.Option(min=0, max=1, help="The cosine at which two topics count as the same.")
    ] = 0.8,
    scenario: Annotated[Path | None, typer.Option(help="A scenario whose models to use. Default: local ones.")] = None,
    set_: Set = None,
    _trust: Trust = False,
) -> None:
    """Have a model take general topics from posts, for dialogues and forums. The same command again resumes.

    Example: threadsim topics posts.csv --count 20 --out topics.txt
    """
    from sim.workflows.calls import scenario_of
    from sim.workflows.topics import extract_topics

    extract_topics(source, scenario_of(scenario, set_), out=out, count=count, column=column, similarity=similarity)
