"""`threadsim calibrate`."""

from pathlib import Path
from typing import Annotated

import orjson
import typer

from sim.cli.flags import Set, Trust, scenario_of
from sim.codes import calibration


def command(
    labels: Annotated[
        Path,
        typer.Argument(
            help="A table with the columns text and label; for stance also parent. With --fit, also a coded run."
        ),
    ],
    scenario: Annotated[Path | None, typer.Option(help="The scenario whose instrument to score.")] = None,
    set_: Set = None,
    rows: Annotated[int | None, typer.Option(min=1, help="Use a seeded choice of this many rows.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
    code: Annotated[str | None, typer.Option(help="Score this code of the scenario; with --fit, learn it.")] = None,
    column: Annotated[
        str | None, typer.Option(help="The column of labels. Default: the code's name, or label.")
    ] = None,
    fit: Annotated[Path | None, typer.Option(help="Learn an instrument from the rows, and write this file.")] = None,
    _trust: Trust = False,
) -> None:
    """Score an instrument on your own labelled rows, by default VADER, or learn one from them.

    Example: threadsim calibrate labels.csv --set polarity.instrument=judge --rows 200
    """
    settings = scenario_of(scenario, set_)
    if fit:
        found = calibration.fit(settings, labels, fit, rows, code=code, column=column)
    else:
        found = calibration.calibrate(settings, labels, rows, code=code, column=column)
    print(orjson.dumps(found, option=orjson.OPT_INDENT_2).decode() if json else _in_words(found))
    if fit and not json:
        print("\nEach row was scored by a fit to other rows, in five folds. The file has learned from them all.")
        print(f"A scenario names it with  codes: {{NAME: {{fitted: {fit}}}}}")


def _in_words(found: calibration.Calibration) -> str:
    lines = [f"{found.instrument} on {found.n:,} rows: macro_f1 {found.macro_f1:.3f}, accuracy {found.accuracy:.3f}"]
    lines[0] += "".join(
        f", {name} {value:.3f}" for name in ("kappa", "auc") if (value := getattr(found, name)) is not None
    )
    width = max(10, *(len(label) + 2 for label in found.confusion))
    if found.unlabelled:
        lines.append(f"It gave no label to {found.unlabelled:,} rows, which count as misses.")
        if found.instrument == "vader":
            lines.append("It reads English only. For another language, choose a `classifier` or the `judge`.")
    lines += ["", "true \\ given".ljust(width + 2) + "".join(f"{label:>{width}}" for label in (*found.confusion, "F1"))]
    for label, counts in found.confusion.items():
        f1 = f"{found.f1[label]:>{width}.3f}" if label in found.f1 else ""
        lines.append(label.ljust(width + 2) + "".join(f"{count:>{width},}" for count in counts.values()) + f1)
    return "\n".join(lines)
