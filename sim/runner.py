"""Takes a scenario to a finished run folder."""

import logging
import platform
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

from rich.progress import Progress

from agents.draws import digest
from agents.settings.identity import differences, identity
from sim import __version__, studies
from sim.engine.engine import Engine
from sim.engine.start import check_models, with_engine
from sim.engine.tasks import together
from sim.scenario.loading import load_variants
from sim.scenario.sweep import BASE_VARIANT
from sim.session import Session
from sim.workshop import Workshop
from storage.errors import InputError, RunStoppedError
from storage.files import replacing
from storage.registry import register_run
from storage.run import Run, load_run
from storage.run_folder import JOURNAL, MANIFEST, RunFolder, claim
from storage.schemas.run import CALLS

BEHAVIOUR_VERSION = 1
"""Goes up when a release would make other calls or draws for the same scenario."""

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
    variants = load_variants(scenario, overrides)
    path = Path(out or Path("runs", "run" if isinstance(scenario, Mapping) else Path(scenario).stem))
    earlier = load_run(path).info if (path / MANIFEST).exists() else {}
    if replay and not (path / JOURNAL).exists():
        raise InputError(f"Cannot replay: {path} holds no journal. Name the folder of an earlier run with --out.")
    workshops = {variant: Workshop(settings, earlier.get("tokenizers")) for variant, settings in variants.items()}
    description = _describe(workshops)
    _check_same_run(path, earlier, description)
    if earlier.get("status") == "finished" and earlier["scenario"] == description["scenario"] and not replay:
        log.info("This run is finished already.")
        return load_run(path) if (path / "report.html").exists() else _reported(path)
    prepared = {variant: studies.prepare(workshop) for variant, workshop in workshops.items()}
    description["tokenizers"] = {key: name for w in workshops.values() for key, name in w.tokenizers.items()}
    if not replay:
        check_models([stage for workshop in workshops.values() for stage in workshop.stages])
    with claim(path) as folder:
        register_run(path)
        _check_same_run(path, folder.manifest, description)
        _run(prepared, workshops, folder, description, replay=replay)
    return _reported(path)


def _reported(path: Path) -> Run:
    from sim.report import write_report

    write_report(run := load_run(path))
    return run


def _describe(workshops: Mapping[str, Workshop]) -> dict[str, Any]:
    def of_all(part: Callable[[Workshop], Mapping[str, Any]]) -> dict[str, Any]:
        return {
            key if variant == BASE_VARIANT else f"{key} in [{variant}]": value
            for variant, workshop in workshops.items()
            for key, value in part(workshop).items()
        }

    libraries = {name: metadata.version(name) for name in ("ray", "polars", "numpy")}
    return {
        "behaviour_version": BEHAVIOUR_VERSION,
        "scenario": next(iter(workshops.values())).scenario.model_dump(mode="json"),
        "variants": list(workshops),
        "identity": of_all(lambda workshop: identity(workshop.scenario)),
        "templates": of_all(lambda workshop: workshop.prompts.hashes()),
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
    prepared: Mapping[str, studies.Study],
    workshops: Mapping[str, Workshop],
    folder: RunFolder,
    description: dict[str, Any],
    *,
    replay: bool,
) -> None:
    written = dict.fromkeys(table for study in prepared.values() for table in (*study.tables, CALLS))
    # A finished run that is gone through again stays as it is until the new tables are whole.
    again = folder.manifest.get("status") == "finished"
    if again:
        folder.drop_parts()
    else:
        folder.describe(status="running", tables=[table.name for table in written], **description)

    async def work(engine: Engine, bars: Progress) -> None:
        sessions = [Session(engine, folder, bars, variant) for variant in prepared]
        try:
            await together(prepared[session.variant].run(session) for session in sessions)
        finally:
            for stream in (stream for session in sessions for stream in session.streams):
                stream.commit()

    settings = next(iter(workshops.values())).scenario.engine
    collection = f"threadsim_{digest(repr(description['identity'])):x}"
    try:
        with_engine(work, settings, folder.path / JOURNAL, replay=replay, collection=collection)
    except (RunStoppedError, KeyboardInterrupt) as error:
        if not again:
            folder.describe(status="stopped" if isinstance(error, RunStoppedError) else "interrupted")
        raise
    findings = studies.combined({variant: _conclude(study, variant, folder) for variant, study in prepared.items()})
    models = (model for w in workshops.values() for stage in w.stages for model in stage.models.values())
    for name, text in findings.files.items():
        with replacing(folder.path / name) as scratch:
            scratch.write_text(text, encoding="utf-8")
    folder.finish(
        findings.tables,
        headline=list(findings.headline),
        notes=[*findings.notes, *([SMALL_MODEL_NOTE] if any("SmolLM" in model.name for model in models) else [])],
        limit_missed=findings.limit_missed,
        **description,
    )


def _conclude(study: studies.Study, variant: str, folder: RunFolder) -> studies.Findings:
    committed = {table: folder.committed(table).filter(variant=variant) for table in (*study.tables, CALLS)}
    findings = study.conclude(committed)
    return replace(findings, tables={**committed, **findings.tables})
