"""The one definition of every metric, for the report, the codebook and the manual.

Each module of `subjects/` has a tuple `DEFINITIONS`, and is found without being listed.
"""

import pkgutil
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType

from sim.metrics.definitions import subjects
from sim.metrics.definitions.definition import OVER_SEEDS, Definition, Unit

__all__ = ["DIFFERENCE", "Definition", "define", "definitions_table", "metrics_codebook", "subject_modules"]

DIFFERENCE, CONTRAST = "diff_", "contrast_"
UNDEFINED = Unit("not stated")


@cache
def subject_modules() -> list[ModuleType]:
    """Return the modules that define metrics, in order of name."""
    return [import_module(f"{subjects.__name__}.{module.name}") for module in pkgutil.iter_modules(subjects.__path__)]


@lru_cache(maxsize=4096)
def define(metric: str, study: str | None = None) -> Definition:
    """Return a metric's definition. One that this release does not know gets its name as a title."""
    known = [one for module in subject_modules() for one in module.DEFINITIONS if one.study in (None, study)]
    for definition in sorted(known, key=lambda one: (one.name != metric, -len(one.name), one.study is None)):
        if fitted := definition.fitted_to(metric):
            return fitted  # type: ignore[no-any-return]
    if metric.startswith(CONTRAST):
        return _of_a_pair(define(metric.removeprefix(CONTRAST), study))
    if metric.startswith(DIFFERENCE):
        return _against_control(define(metric.removeprefix(DIFFERENCE), study))
    return Definition(metric, metric.replace("_", " ").capitalize(), "", UNDEFINED, "observations")


def _against_control(measure: Definition) -> Definition:
    return replace(
        measure.as_difference(),
        name=DIFFERENCE + measure.name,
        title=f"{measure.title}: difference from the control",
        meaning=f"{measure.meaning} The value is an arm's less the control's, in the same seed.",
        interval=OVER_SEEDS,
    )


def _of_a_pair(measure: Definition) -> Definition:
    return replace(
        measure.as_difference(),
        name=CONTRAST + measure.name,
        title=f"{measure.title}: chosen contrast",
        meaning=f"{measure.meaning} The value is one arm's or variant's less another's, in the same seed.",
        interval=OVER_SEEDS,
    )


def definitions_table(definitions: Iterable[Definition]) -> str:
    """Return a Markdown table of definitions."""
    lines = ["| Metric | Title | Meaning | Unit | `n` counts | 95% interval |", "|---|---|---|---|---|---|"]
    for one in definitions:
        counts = f"seeds; in one seed's row, {one.counts}" if one.interval == OVER_SEEDS else one.counts
        cells = (f"`{one.name}`", one.title, one.meaning, one.unit.words, counts, one.interval or "none")
        lines.append("| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


def metrics_codebook(metrics: Iterable[str], study: str) -> str:
    """Return the codebook's section on the metrics of a run."""
    return "\n## The metrics of this run\n\n" + definitions_table(define(name, study) for name in metrics)
