"""The one definition of every metric, for the report, the codebook and the manual.

Each module of `subjects/` has a tuple `DEFINITIONS`, and is found without being listed.

Refuses, before the run, an `analysis` that names what the run will not have.
"""

from collections.abc import Collection, Iterable, Mapping
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType

from sim.analysis.metric import DIFFERENCE, OVER_SEEDS, Metric, record_of
from sim.scenario.schema import Scenario
from storage.errors import InputError, suggest

__all__ = ["DIFFERENCE", "Metric", "define", "definitions_table", "metrics_codebook", "subject_modules"]


@cache
def subject_modules() -> list[ModuleType]:
    """Return the modules that define metrics, in order of name."""
    names = (
        "audit.metrics.tone audit.metrics.opinion forum.metrics.beliefs studies.character.metrics codes.metrics "
        "studies.coherence.metrics studies.dialogue.metrics forum.metrics.arms studies.imitation.metrics "
        "forum.metrics.lots forum.metrics.realism studies.replication.metrics forum.surveys"
    )
    return [import_module(f"sim.{name}") for name in names.split()]


@lru_cache(maxsize=4096)
def define(metric: str, study: str | None = None) -> Metric:
    """Return a metric's definition. One that this release does not know gets its name as a title."""
    known = [one for module in subject_modules() for one in module.DEFINITIONS if one.study in (None, study)]
    return record_of(metric, known)


def definitions_table(definitions: Iterable[Metric]) -> str:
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


def check_analysis(variants: Mapping[str, Scenario], arms: Collection[str]) -> None:
    """Check the contrasts and the primary outcome of a forum with some arms."""
    scenario = next(iter(variants.values()))
    for pair in scenario.analysis.contrasts:
        for name in pair:
            if name not in arms and name not in variants:
                known = [*arms, *(variants if len(variants) > 1 else ())]
                raise InputError(f"analysis.contrasts: '{name}' is no arm or variant. {suggest(name, known)}")
        if not (set(pair) <= set(arms) or set(pair) <= variants.keys()):
            raise InputError(f"analysis.contrasts: {list(pair)} holds an arm and a variant. Pair two of one kind.")
    if primary := scenario.analysis.primary:
        known = [name for own in variants.values() for name in _metric_names(own)]
        if primary.removeprefix(DIFFERENCE).partition("=")[0] not in known:
            raise InputError(f"analysis.primary: there is no metric '{primary}'. {suggest(primary, set(known))}")


def _metric_names(scenario: Scenario) -> list[str]:
    """Return the names of all metrics, with the scenario's own words in those of families."""
    own = [*scenario.claims, *scenario.codes, *(name for survey in scenario.surveys for name in survey.questions)]
    names = [one.name.partition("=")[0] for module in subject_modules() for one in module.DEFINITIONS]
    return [name.replace("NAME", word) for name in names for word in (own if "NAME" in name else [""])]
