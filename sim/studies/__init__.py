"""The studies. Each is a folder, named as in the scenario, whose module `study` has a class such as `ForumStudy`."""

from importlib import import_module

from sim.runtime.inputs import StudyInputs
from sim.runtime.study import Study


def prepare(inputs: StudyInputs) -> Study:
    """Prepare the scenario's study. All bad input is refused here, before Ray starts."""
    name = inputs.scenario.study
    study: Study = getattr(import_module(f"sim.studies.{name}.study"), f"{name.capitalize()}Study")(inputs)
    return study
