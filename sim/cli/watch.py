"""`threadsim watch` serves a run's report."""

from pathlib import Path
from typing import Annotated

import typer

from sim.cli.flags import Port
from sim.report.live import announced, serve
from storage.run import load_run


def command(run: Annotated[Path, typer.Argument(help="A run's folder, finished or not.")], port: Port = 0) -> None:
    """Serve a run's report on this machine. It follows a run that goes on, and shows all of one that has finished.

    Example: threadsim watch runs/demo --port 8765
    """
    load_run(run)
    listener = announced(run, port)
    print("Ctrl-C ends this, and leaves the run alone.", flush=True)
    serve(run, listener)
