"""A scenario's variants, prepared and ready to run on one engine."""

from collections.abc import Collection, Mapping
from importlib import import_module

from sim.engine.host import ReplicateId
from sim.engine.inputs import StudyInputs
from sim.engine.plugins import Plugins
from sim.engine.start import Workload
from sim.engine.study import Study
from sim.forum.setup import arms_of
from sim.forum.study import ForumStudy
from sim.scenario.metrics import check_analysis
from sim.scenario.schema import Scenario
from storage.schemas.run import CALLS

_VISIT_SECONDS = 0.0001
_TURN_SECONDS = 0.002
_TURNS_OF_AN_AGENT = 10
_STUDIES = {"forum": "sim.forum.study", "audit": "sim.audit.study", "backtest": "sim.studies.dialogue.backtest"}


def prepare(inputs: StudyInputs[Scenario]) -> Study:
    """Prepare the scenario's study, such as a `ForumStudy`. All bad input is refused here, before Ray starts."""
    name = inputs.scenario.study
    module = import_module(_STUDIES.get(name, f"sim.studies.{name}.study"))
    study: Study = getattr(module, f"{name.capitalize()}Study")(inputs)
    return study


class RunPlan:
    """Prepares each variant's study, which refuses all bad input. The first variant sets `engine` and `budget`.

    With `only`, that variant alone is prepared and run.
    """

    def __init__(self, inputs_by_variant: Mapping[str, StudyInputs[Scenario]], only: str | None = None) -> None:
        self.scenario = next(iter(inputs_by_variant.values())).scenario
        if self.scenario.study == "forum":
            variants = {variant: inputs.scenario for variant, inputs in inputs_by_variant.items()}
            check_analysis(variants, arms_of(self.scenario))
        if only is not None:
            inputs_by_variant = {only: inputs_by_variant[only]}
        self.studies = {variant: prepare(inputs) for variant, inputs in inputs_by_variant.items()}
        self.tables = list(dict.fromkeys(table for study in self.studies.values() for table in (*study.tables, CALLS)))
        self.workload = self._workload(inputs_by_variant.values())

    def _workload(self, inputs: Collection[StudyInputs[Scenario]]) -> Workload:
        """A seed's variants follow each other, since they share their answers."""
        replicates = [ReplicateId(variant, seed) for variant, study in self.studies.items() for seed in study.seeds]
        place = {seed: number for number, seed in enumerate(dict.fromkeys(key.seed for key in replicates))}
        replicates.sort(key=lambda key: place[key.seed])
        runners = {variant: study.run for variant, study in self.studies.items()}
        specs = [spec for own in inputs for spec in own.specs]
        plugins = Plugins.load(dict.fromkeys(file for own in inputs for file in own.scenario.plugins))
        if forums := [study for study in self.studies.values() if isinstance(study, ForumStudy)]:
            seconds = sum(forum.visits for forum in forums) * (_TURN_SECONDS if specs else _VISIT_SECONDS)
        else:
            turns = sum(len(spec.cast) for spec in specs) * len(self.scenario.seeds) * _TURNS_OF_AN_AGENT
            seconds = turns * _TURN_SECONDS
        return Workload(runners, replicates, specs, plugins, seconds)
