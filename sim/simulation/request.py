"""What a user asks for, how `run.json` describes that, and whether a folder holds the same run."""

import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import orjson

from sim.engine.inputs import StudyInputs
from sim.installation import __version__
from sim.scenario.loading import BASE_VARIANT, ScenarioKeys, read_keys
from sim.scenario.schema import Scenario
from storage.config.base import differences, identity
from storage.errors import InputError
from storage.parts import DIGESTS, part_files
from storage.run import Run
from storage.run_folder import MANIFEST, SCENARIO, mend

BEHAVIOUR_VERSION = 3
"""Goes up when a release would make other calls or draws for the same scenario."""

Folder: TypeAlias = str | PathLike[str]
ScenarioSource: TypeAlias = str | PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class RunRequest:
    """A scenario, the folder that it is to run in, and where its answers may come from."""

    keys: ScenarioKeys
    path: Path
    replay: bool = False
    reuse: tuple[Path, ...] = ()

    @classmethod
    def of(
        cls,
        scenario: ScenarioSource,
        out: Folder | None,
        overrides: Mapping[str, Any] | None,
        *,
        replay: bool = False,
        reuse: Folder | Sequence[Folder] = (),
    ) -> "RunRequest":
        """Read the arguments of `simulate`."""
        given = Path("run") if isinstance(scenario, Mapping) else Path(scenario)
        own = given.parent if given.name == SCENARIO else given
        is_run = not isinstance(scenario, Mapping) and (own / MANIFEST).is_file()
        if is_run and not (own / SCENARIO).is_file():
            raise InputError(f"{own} holds no {SCENARIO}. Name the scenario's file, and this folder with --out.")
        path = Path(out or (own if is_run else Path("runs", given.stem)))
        return cls(read_keys(scenario, overrides), path, replay, folders_of(reuse))


def folders_of(given: Folder | Sequence[Folder]) -> tuple[Path, ...]:
    """Return one folder or several as absolute paths."""
    return tuple(Path(folder).absolute() for folder in ([given] if isinstance(given, str | PathLike) else given))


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


def same_experiment(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    """Tell whether two runs differ in nothing but their corpus's files, as when someone has imported it again."""
    return all(change.startswith("corpus") for change in changes(earlier, now))


def check_behaviour(path: Path, earlier: Mapping[str, Any], consequence: str) -> None:
    """Refuse a run of another behaviour version, or one whose description is not whole."""
    if not {"behaviour_version", "versions", "identity", "templates", "scenario", "status"} <= earlier.keys():
        raise InputError(f"{path / MANIFEST} is damaged, or was not written by Threadsim.")
    if earlier["behaviour_version"] != BEHAVIOUR_VERSION:
        release = f"Threadsim {earlier['versions']['threadsim']}"
        raise InputError(
            f"{path} was made by {release}, whose agents behave differently, {consequence} "
            f"To use its answers, install {release}. Its tables can be read with any later release."
        )


def check_same_run(path: Path, earlier: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse a folder that holds another run. One that stopped before its first tick has nothing to mix."""
    if not earlier:
        return
    check_behaviour(path, earlier, "so only that version can resume or replay it. For a new run, name another --out.")
    has_ticks = earlier["status"] == "finished" or part_files(path, DIGESTS)
    if has_ticks and (changed := changes(earlier, now)):
        raise InputError(
            f"{path} holds a run of another scenario: {'; '.join(changed[:5])}. For a new run that pays only for what "
            f"is new, {mend(path)} To go on with the old run, give its folder in place of the scenario."
        )
