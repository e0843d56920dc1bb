"""What several commands share: flags, progress bars, tables and last words.

The commands that make a corpus need no scenario, so what scenarios need is imported on use.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich import box
from rich.console import Console
from rich.progress import TaskID
from rich.table import Column, Table
from rich.text import Text

from sim.engine.tasks import progress_bars
from storage.errors import InputError
from storage.inputs.encodings import read_text

if TYPE_CHECKING:
    from sim.scenario.schema import Scenario


Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key. May be repeated.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The live page's port. With 0, a free one.")]
CorpusOut = Annotated[
    Path, typer.Option(help="The corpus folder. An earlier corpus there is replaced once all went well.")
]
SplitBy = Annotated[
    Literal["time", "depth"],
    typer.Option(help="Train on each author's earliest 60%, or as in the paper the shallowest."),
]
TextPostsOnly = Annotated[
    bool, typer.Option("--text-posts-only", help="Make no samples under links, images and videos.")
]
KeepNames = Annotated[bool, typer.Option("--keep-names", help="Keep account names, and give no pseudonyms.")]


def _trust(context: typer.Context, given: bool) -> None:
    from sim.engine.keys import trusting

    context.with_resource(trusting(given))


Trust = Annotated[
    bool,
    typer.Option(
        "--trust", callback=_trust, help="Allow the scenario's pairs of key and host, and a package's plugins."
    ),
]
"""It takes effect by being declared, for as long as the command runs."""


def listed(values: list[str] | None) -> list[str]:
    """Return a flag's values, with the lines of the file in place of each `@FILE`."""
    return [line for value in values or () for line in (_lines(Path(value[1:])) if value.startswith("@") else [value])]


def _lines(path: Path) -> list[str]:
    if found := [line for line in map(str.strip, read_text(path).splitlines()) if line and not line.startswith("#")]:
        return found
    raise InputError(f"{path} is empty. It should have one name a line.")


@contextmanager
def showing_progress(if_interrupted: str) -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function that moves the bar of a named task. The bars of finished tasks make way for new ones."""
    tasks: dict[str, TaskID] = {}

    def show(task: str, done: int, total: int) -> None:
        if task not in tasks:
            if len(tasks) == 5:
                bars.remove_task(tasks.pop(next(iter(tasks))))
            tasks[task] = bars.add_task(task, visible=False)
        bars.update(tasks[task], completed=done, total=total, visible=total > 1)

    with interruptible(if_interrupted), progress_bars() as bars:
        yield show


@contextmanager
def interruptible(advice: str = "") -> Iterator[None]:
    """End the command on Ctrl-C with status 130, and say what has become of its work."""
    try:
        yield
    except KeyboardInterrupt:
        print(f"Interrupted. {advice}".strip(), file=sys.stderr)
        raise typer.Exit(130) from None


def scenario_of(file: Path | None, assignments: Iterable[str] | None, **population: object) -> "Scenario":
    """Return the scenario that `--scenario`, `--set` and flags for `population` describe. Without a file, no Ray."""
    from sim.scenario.loading import load_scenario, parse_assignments

    flags = {f"population.{key}": value for key, value in population.items() if value is not None}
    return load_scenario(file or {"engine": {"shards": 0}}, parse_assignments(assignments or ()) | flags)


def print_table(columns: Iterable[str | Column], rows: Iterable[Iterable[object]]) -> None:
    """Print a table. A cell that is None is empty."""
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(Text("" if cell is None else str(cell)) for cell in row))
    Console(markup=False, highlight=False).print(table)


def printable(text: str) -> str:
    """Spell out the control characters in a model's text, since a terminal would obey them."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def refuse_to_overwrite(out: Path) -> None:
    """Protect a file that its user may have edited."""
    if out.exists():
        raise InputError(f"{out} exists, and may hold your edits. Delete it, or name another file with --out.")


def tally(counts: Mapping[str, int]) -> str:
    """Return counts of outcomes in words."""
    return ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(counts.items()))
