"""`threadsim package` packs a run for a journal."""

from pathlib import Path
from typing import Annotated

import typer

from sim.cli.flags import Trust, interruptible
from sim.simulation.package import COMMAND, write_package


def command(
    run: Annotated[Path, typer.Argument(help="A finished run's folder.")],
    out: Annotated[Path | None, typer.Option(help="The zip archive to write. Default: beside the run.")] = None,
    with_corpus: Annotated[
        bool, typer.Option("--with-corpus", help="Include the corpus, which is other people's text.")
    ] = False,
    _trust: Trust = False,
) -> None:
    """Pack a run for a journal: its scenario, inputs, answers and tables, and a command that replays it.

    Example: threadsim package runs/demo --out replication.zip
    """
    archive = out or Path(f"{run if run.name not in ('', '..') else run.resolve()}.zip")
    with interruptible("No package was written."):
        note = write_package(run, archive, with_corpus=with_corpus)
    print(f"Wrote {archive} ({archive.stat().st_size / 1e6:,.1f} MB). Unpacked, it makes its tables again with:")
    print(f"  {COMMAND}\n{note}")
