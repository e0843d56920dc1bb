"""The metrics of all studies together, and the check that a scenario's `analysis` names only what its run will have."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType

from sim.analysis.metric import DIFFERENCE, Metric, record_of
from sim.scenario.schema import Scenario
from storage.errors import InputError, suggest

_SUBJECTS = (
    *(f"forum.metrics.{name}" for name in ("arms", "beliefs_and_rumours", "groups", "lots", "realism", "attack")),
    *("audit.metrics.tone", "audit.metrics.opinion", "codes.metrics", "codes.correction"),
    *(f"studies.{name}.metrics" for name in ("character", "coherence", "dialogue", "imitation", "replication")),
)


@cache
def subject_modules() -> list[ModuleType]:
    """Return the modules that define metrics, each in a tuple `DEFINITIONS`."""
    return [import_module(f"sim.{name}") for name in _SUBJECTS]


@lru_cache(maxsize=4096)
def define(metric: str, study: str | None = None) -> Metric:
    """Return the record of any study's metric."""
    return record_of(metric, (record for module in subject_modules() for record in module.DEFINITIONS), study)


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
            hint = suggest(primary, set(known), most=60)
            raise InputError(f"analysis.primary: this study has no metric '{primary}'. {hint}")


def _metric_names(scenario: Scenario) -> Iterator[str]:
    """Yield the metrics that a forum can have, with the scenario's own words in those of families."""
    has = {"lots": any(step.lots or step.first_vote for _, step in scenario.steps()), "realism": scenario.corpus}
    has |= {"attack": scenario.noise, "audit": scenario.noise, "codes": scenario.codes, "studies": False}
    questions = [name for survey in scenario.surveys for name in survey.questions]
    for module in subject_modules():
        if all(has.get(part, True) for part in module.__name__.split(".")):
            for name in (record.name.partition("=")[0] for record in module.DEFINITIONS):
                own = questions if "survey_" in name else scenario.codes if "code_" in name else scenario.claims
                yield from (name.replace("NAME", word) for word in (own if "NAME" in name else [""]))
