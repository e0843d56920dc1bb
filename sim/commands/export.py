"""`threadsim export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Form(StrEnum):
    """What to write."""

    CSV = "csv"
    GRAPHML = "graphml"
    CONVOKIT = "convokit"


def command(
    run: Annotated[Path, typer.Argument(help="A run's folder.")],
    form: Annotated[Form, typer.Option("--format", help="What to write.", case_sensitive=False)] = Form.CSV,
    out: Annotated[Path | None, typer.Option(help="The folder to write into. Default: export/ in the run.")] = None,
) -> None:
    """Write a run as CSV for spreadsheets, as a reply network in GraphML, or as a ConvoKit corpus.

    Example: threadsim export runs/demo --format graphml --out networks
    """
    from sim.export import forums, spreadsheets
    from storage.run import load_run

    writers = {
        Form.CSV: spreadsheets.write_csv,
        Form.GRAPHML: forums.write_graphml,
        Form.CONVOKIT: forums.write_convokit,
    }
    opened, folder = load_run(run), out or run / "export"
    folder.mkdir(parents=True, exist_ok=True)
    for path in writers[form](opened, folder):
        print(path)
