"""`threadsim report` writes a run's report again."""

from pathlib import Path
from typing import Annotated

import typer

from sim.report import write_report
from storage.files import register_run
from storage.run import load_run


def command(
    run: Annotated[Path, typer.Argument(help="A finished run's folder.")],
    out: Annotated[Path | None, typer.Option(help="The file to write. Default: report.html in the folder.")] = None,
) -> None:
    """Write a run's report again. Every run ends by writing one.

    Example: threadsim report runs/demo --out demo.html
    """
    print(f"Report: {write_report(load_run(run), out)}")
    if out:
        register_run(out)
