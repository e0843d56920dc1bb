"""`threadsim calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sim.cli.flags import Set

if TYPE_CHECKING:
    from sim.metrics.calibration import Calibration


def command(
    labels: Annotated[Path, typer.Argument(help="A table with the columns text and label; for stance also parent.")],
    scenario: Annotated[Path | None, typer.Option(help="The scenario whose instrument to score.")] = None,
    set_: Set = None,
    rows: Annotated[int | None, typer.Option(min=1, help="Use a seeded choice of this many rows.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Score a polarity instrument on your own labelled rows. By default, VADER.

    Example: threadsim calibrate labels.csv --set polarity.instrument=judge --rows 200
    """
    import orjson

    from sim.workflows.calibration import calibrate
    from sim.workflows.calls import scenario_of

    found = calibrate(scenario_of(scenario, set_), labels, rows)
    print(orjson.dumps(found, option=orjson.OPT_INDENT_2).decode() if json else _in_words(found))


def _in_words(found: "Calibration") -> str:
    lines = [f"{found.instrument} on {found.n:,} rows: macro_f1 {found.macro_f1:.3f}, accuracy {found.accuracy:.3f}"]
    if found.unlabelled:
        lines.append(f"It gave no label to {found.unlabelled:,} rows, which count as misses.")
    lines += ["", "true \\ given" + "".join(f"{label:>10}" for label in (*found.confusion, "F1"))]
    for label, counts in found.confusion.items():
        f1 = f"{found.f1[label]:>10.3f}" if label in found.f1 else ""
        lines.append(f"{label:<12}" + "".join(f"{count:>10,}" for count in counts.values()) + f1)
    return "\n".join(lines)
