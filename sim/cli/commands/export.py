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
    JSONL = "jsonl"


def command(
    run: Annotated[
        Path, typer.Argument(help="A run's folder; for jsonl also a scenario, or a folder that train wrote.")
    ],
    form: Annotated[Form, typer.Option("--format", help="What to write.", case_sensitive=False)] = Form.CSV,
    out: Annotated[Path | None, typer.Option(help="The folder to write into. Default: export/ in the run.")] = None,
) -> None:
    """Write a run as CSV for spreadsheets, as a reply network in GraphML, or as a ConvoKit corpus.

    With jsonl, write the SFT and preference sets. That asks the model for each rejected answer.

    Example: threadsim export runs/demo --format graphml --out networks
    """
    folder = out or (run if run.is_dir() else Path()) / "export"
    for path in _written(run, form, folder):
        print(path)


def _written(run: Path, form: Form, folder: Path) -> list[Path]:
    if form is Form.JSONL:
        from sim.training.export import export_sets

        return export_sets(run, folder)
    from sim.workflows import export
    from storage.files import register_run
    from storage.run import load_run

    writers = {
        Form.CSV: export.write_csv,
        Form.GRAPHML: export.write_graphml,
        Form.CONVOKIT: export.write_convokit,
    }
    opened = load_run(run)
    folder.mkdir(parents=True, exist_ok=True)
    written = writers[form](opened, folder)
    for path in written:
        if not path.is_relative_to(run):  # `forget` searches the run already.
            register_run(path)
    return written
