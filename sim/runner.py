"""Takes a scenario to a finished run folder."""

import logging
import platform
from collections.abc import Mapping
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl
from rich.progress import Progress

from agents.draws import digest
from agents.settings.identity import differences, identity
from sim import __version__, studies
from sim.engine.engine import Engine
from sim.engine.start import check_models, with_engine
from sim.scenario.loading import load_scenario
from sim.session import Session
from sim.workshop import Workshop
from storage.errors import InputError, RunStoppedError
from storage.run import Run, load_run
from storage.run_folder import JOURNAL, MANIFEST, RunFolder, claim
from storage.schemas.run import CALLS

BEHAVIOUR_VERSION = 1
"""Goes up when a release would make other calls or draws for the same scenario."""

BASE_VARIANT = "base"
SMALL_MODEL_NOTE = "A model this small shows the machinery. It is no basis for findings."

log = logging.getLogger("threadsim")


def simulate(
    scenario: str | PathLike[str] | Mapping[str, Any],
    *,
    out: str | PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    replay: bool = False,
) -> Run:
    """Run a scenario, or resume it, and return the finished run. It also works inside a notebook.

    Args:
        scenario: A YAML file, or its keys as a mapping.
        out: The run folder. By default `runs/` and the file's name.
        overrides: New values by dotted key, such as `{"forum.ticks": 12}`.
        replay: Take every answer from the folder's journal, and fail if one is missing.

    Raises:
        InputError: The scenario cannot be run, or `out` holds a run of another.
        RunStoppedError: The run stopped early. The same call resumes it.
    """
    settings = load_scenario(scenario, overrides)
    path = Path(out or Path("runs", "run" if isinstance(scenario, Mapping) else Path(scenario).stem))
    earlier = load_run(path).info if (path / MANIFEST).exists() else {}
    if replay and not (path / JOURNAL).exists():
        raise InputError(f"Cannot replay: {path} holds no journal. Name the folder of an earlier run with --out.")
    workshop = Workshop(settings, earlier.get("tokenizers"))
    description = _describe(workshop)
    _check_same_run(path, earlier, description)
    if earlier.get("status") == "finished" and earlier["scenario"] == description["scenario"] and not replay:
        log.info("This run is finished already.")
        return load_run(path)
    study = studies.prepare(workshop)
    if not replay:
        check_models(workshop.stages)
    with claim(path) as folder:
        _check_same_run(path, folder.manifest, description)
        _run(study, workshop, folder, description, replay=replay)
    return load_run(path)


def _describe(workshop: Workshop) -> dict[str, Any]:
    libraries = {name: metadata.version(name) for name in ("ray", "polars", "numpy")}
    return {
        "behaviour_version": BEHAVIOUR_VERSION,
        "scenario": workshop.scenario.model_dump(mode="json"),
        "identity": identity(workshop.scenario),
        "templates": workshop.prompts.hashes(),
        "tokenizers": workshop.tokenizers,
        "versions": {"threadsim": __version__, "python": platform.python_version(), **libraries},
    }


def _check_same_run(path: Path, earlier: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    if not earlier:
        return
    if earlier["behaviour_version"] != BEHAVIOUR_VERSION:
        raise InputError(
            f"{path} was made by Threadsim {earlier['versions']['threadsim']}, whose agents behave differently. "
            "It can be read, but only that version can resume or replay it. For a new run, name another --out."
        )
    changed = differences(earlier["identity"], now["identity"])
    changed += [
        f"the prompt '{n}' has changed"
        for n, old in earlier["templates"].items()
        if now["templates"].get(n, old) != old
    ]
    if changed:
        raise InputError(
            f"{path} holds a run of another scenario: {'; '.join(changed[:5])}. Name a new folder with --out."
        )


def _run(
    study: studies.Study, workshop: Workshop, folder: RunFolder, description: dict[str, Any], *, replay: bool
) -> None:
    written = [*study.tables, CALLS]
    # A finished run that is gone through again stays as it is until the new tables are whole.
    again = folder.manifest.get("status") == "finished"
    if again:
        folder.drop_parts()
    else:
        folder.describe(status="running", tables=[table.name for table in written], **description)

    async def work(engine: Engine, bars: Progress) -> None:
        session = Session(engine, folder, bars, BASE_VARIANT)
        try:
            await study.run(session)
        finally:
            for stream in session.streams:
                stream.commit()

    collection = f"threadsim_{digest(repr(description['identity'])):x}"
    try:
        with_engine(work, workshop.scenario.engine, folder.path / JOURNAL, replay=replay, collection=collection)
    except (RunStoppedError, KeyboardInterrupt) as error:
        if not again:
            folder.describe(status="stopped" if isinstance(error, RunStoppedError) else "interrupted")
        raise
    committed = {table: folder.committed(table) for table in written}
    findings = study.conclude(committed)
    small = any("SmolLM" in model.name for stage in workshop.stages for model in stage.models.values())
    folder.finish(
        {t: f.with_columns(variant=pl.lit(BASE_VARIANT)) for t, f in {**committed, **findings.tables}.items()},
        headline=list(findings.headline),
        notes=[*findings.notes, *([SMALL_MODEL_NOTE] if small else [])],
        limit_missed=findings.limit_missed,
        **description,
    )
