"""A run before it starts: its prepared variants, its description in `run.json`, and the earlier runs that it uses."""

import platform
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from hashlib import sha256
from importlib import import_module, metadata
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import orjson
import polars as pl

from sim.engine.host import ReplicateId
from sim.engine.inputs import StudyInputs, inputs_of
from sim.engine.plugins import Plugins
from sim.engine.start import Workload, open_journal
from sim.engine.study import Study
from sim.forum.setup import arms_of
from sim.forum.study import ForumStudy
from sim.installation import __version__
from sim.scenario.loading import BASE_VARIANT, ScenarioSource, read_keys
from sim.scenario.metrics import check_analysis
from sim.scenario.schema import Scenario
from storage.config.base import differences, identity
from storage.errors import InputError
from storage.files import scratch_folder
from storage.run import Run, load_run
from storage.run_folder import JOURNAL, MANIFEST, SCENARIO
from storage.schemas.run import CALLS

_VISIT_SECONDS = 0.0001
_TURN_SECONDS = 0.002
_TURNS_OF_AN_AGENT = 10
_STUDIES = {"forum": "sim.forum.study", "audit": "sim.audit.study", "backtest": "sim.studies.dialogue.study"}
BEHAVIOUR_VERSION = 3
"""Goes up when a release would make other calls or draws for the same scenario."""

Folder: TypeAlias = str | PathLike[str]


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


def folder_of(scenario: ScenarioSource, out: Folder | None) -> Path:
    """Return the folder that a scenario is to run in."""
    given = Path("run") if isinstance(scenario, Mapping) else Path(scenario)
    own = given.parent if given.name == SCENARIO else given
    is_run = not isinstance(scenario, Mapping) and (own / MANIFEST).is_file()
    if is_run and not (own / SCENARIO).is_file():
        raise InputError(f"{own} holds no {SCENARIO}. Name the scenario's file, and this folder with --out.")
    return Path(out or (own if is_run else Path("runs", given.stem)))


def describe(inputs_by_variant: Mapping[str, StudyInputs[Scenario]]) -> dict[str, Any]:
    """Return the fields of `run.json` that say what is run. Of `templates`, a run keeps those that it uses."""

    def of_all(part: Callable[[StudyInputs[Scenario]], Mapping[str, Any]]) -> dict[str, Any]:
        return {
            key if variant == BASE_VARIANT else f"{key} in [{variant}]": value
            for variant, inputs in inputs_by_variant.items()
            for key, value in part(inputs).items()
        }

    libraries = {name: metadata.version(name) for name in ("ray", "polars", "numpy")}
    return {
        "behaviour_version": BEHAVIOUR_VERSION,
        "scenario": next(iter(inputs_by_variant.values())).scenario.model_dump(mode="json"),
        "variants": list(inputs_by_variant),
        "identity": of_all(lambda inputs: identity(inputs.scenario.model_copy(update={"prompts": {}}))),
        "templates": of_all(lambda inputs: inputs.prompts.hashes()),
        "versions": {"threadsim": __version__, "python": platform.python_version(), **libraries},
    }


def frozen_plan(now: Mapping[str, Any], lenders: Sequence[Run]) -> dict[str, Any]:
    """Return what a run is to do and how it is to be analysed, with a hash of both.

    An earlier run of the same experiment has shown the results of its seeds. With any of them, its analysis stays the
    planned one.
    """
    analysis, seeds = now["scenario"]["analysis"], set(now["scenario"]["seeds"])
    for info in (run.info for run in reversed(lenders)):
        same = all(change.startswith(("seeds ", "corpus")) for change in changes(info, now))
        if same and "plan" in info and seeds.intersection(info["scenario"]["seeds"]):
            analysis = info["plan"]["analysis"]
    plan = {"analysis": analysis, "settings": now["identity"], "prompts": now["templates"]}
    return {"hash": sha256(orjson.dumps(plan, option=orjson.OPT_SORT_KEYS)).hexdigest(), **plan}


def template_of(key: str) -> str:
    """Return a template's name, given its key in `templates`."""
    return key.partition(" in [")[0]


def changes(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Describe all that would make a run another than an earlier one."""
    prompts = [name for name, old in earlier["templates"].items() if now["templates"].get(name, old) != old]
    return differences(earlier["identity"], now["identity"]) + [f"the prompt '{n}' has changed" for n in prompts]


def check_behaviour(path: Path, earlier: Mapping[str, Any]) -> None:
    """Refuse a run whose release would make other calls or draws."""
    if earlier["behaviour_version"] != BEHAVIOUR_VERSION:
        release = f"Threadsim {earlier['versions']['threadsim']}"
        raise InputError(
            f"{path} was made by {release}, whose agents behave differently. To resume it, replay it or use its "
            f"answers, install {release}. For a new run, name another --out, and leave it out of --from. Its tables "
            "can be read with any later release."
        )


def earlier_runs(folders: Folder | Sequence[Folder]) -> list[Run]:
    """Open the runs whose answers are to be reused, and refuse one that has none to give."""
    runs = [load_run(folder) for folder in ([folders] if isinstance(folders, str | PathLike) else folders)]
    for run in runs:
        check_behaviour(run.path, run.info)
        if not (run.path / JOURNAL).is_file():
            raise InputError(f"{run.path} has lost its {JOURNAL}, with its answers. Restore it, or use another run.")
    return runs


def inputs_as_run(run: Run, overrides: Mapping[str, Any] | None = None) -> dict[str, StudyInputs[Scenario]]:
    """Load the scenario in a run's folder, and refuse it if its files are no longer what the run had."""
    tokenizers = tokenizers_of(earlier_runs(run.path))
    inputs = inputs_of(read_keys(run.path, overrides).variants(), tokenizers)
    if changed := changes(run.info, describe(inputs)):
        raise InputError(f"{run.path} was made from other inputs: {'; '.join(changed[:5])}. Restore them first.")
    return inputs


def tokenizers_of(runs: Sequence[Run]) -> dict[str, str]:
    """Return the tokenizer that the runs chose for each model. Another would cut the prompts differently."""
    return {key: name for run in reversed(runs) for key, name in run.info.get("tokenizers", {}).items()}


def borrow(runs: Sequence[Run], journal_path: Path) -> None:
    """Copy the answers of some runs into a journal. Where several have the same call, the first counts."""
    for run in runs:
        # Even to read a journal, SQLite writes to it.
        with scratch_folder(journal_path.parent, ".borrowing-") as scratch:
            for file in run.path.glob(f"{JOURNAL}*"):
                shutil.copyfile(file, scratch / file.name)
            with open_journal(scratch / JOURNAL, known_as=run.path / JOURNAL):
                pass  # That has checked it, and folded its log in.
            with open_journal(journal_path) as journal:
                journal.borrow(scratch / JOURNAL)


def settle(journal_path: Path, calls: pl.LazyFrame) -> int:
    """Drop the borrowed answers that a finished run has not used, and return how many it has used."""
    with open_journal(journal_path) as journal:
        if not (borrowed := journal.borrowed()):
            return 0
        unused = borrowed.difference(calls.select(pl.col("call_id").unique()).collect()["call_id"])
        journal.give_back(unused)
        return len(borrowed) - len(unused)


def original_of(runs: Sequence[Run], now: Mapping[str, Any]) -> Run:
    """Return the finished run that a replay must equal, and refuse a replay that would have none."""
    if not (finished := [run for run in runs if run.finished]):
        raise InputError(f"Cannot replay: {runs[0].path} is not finished, so it has no tables to compare. Resume it.")
    for run in finished:
        if all(change.startswith("corpus") for change in changes(run.info, now)):  # It may have been imported again.
            return run
    raise InputError(
        f"Cannot replay: {finished[0].path} was made from other inputs: {'; '.join(changes(finished[0].info, now))}. "
        "Restore them. For a new run from its answers, leave out --replay."
    )
