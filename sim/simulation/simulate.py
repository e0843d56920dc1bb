"""Takes a scenario to a finished run folder."""

import logging
import platform
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl
from rich.progress import Progress

from agents.draws import digest
from agents.models.served.http import UnreachableError
from sim.engine.checks import check_models
from sim.engine.engine import Engine
from sim.engine.guard import Guard, TooManyFailuresError
from sim.engine.start import open_journal, with_engine
from sim.installation import __version__
from sim.metrics.definitions import metrics_codebook
from sim.runtime.inputs import StudyInputs, inputs_of
from sim.runtime.study import Findings, Study, combined
from sim.scenario.loading import BASE_VARIANT, load_variants
from sim.simulation.plan import RunPlan
from storage.config.identity import differences, identity
from storage.errors import InputError, RunStoppedError
from storage.files import replacing
from storage.run import Run, load_run
from storage.run_folder import JOURNAL, MANIFEST, RunFolder, claim
from storage.schemas.run import CALLS, METRICS

BEHAVIOUR_VERSION = 2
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
    inputs_by_variant = inputs_of(variants, earlier.get("tokenizers"))
    description = _describe(inputs_by_variant)
    _check_same_run(path, earlier, description)
    if earlier.get("status") == "finished" and earlier["scenario"] == description["scenario"] and not replay:
        log.info("This run is finished already.")
        return load_run(path) if (path / "report.html").exists() else _reported(path)
    plan = RunPlan(inputs_by_variant)
    description["tokenizers"] = {key: name for w in inputs_by_variant.values() for key, name in w.tokenizers.items()}
    guard = Guard(plan.scenario.budget, plan.models)
    if not replay:
        _check_models(plan, resuming=bool(earlier))
    with claim(path) as folder:
        _check_same_run(path, folder.manifest, description)
        notices = _run(plan, folder, description, guard, replay=replay)
        _finish(plan, folder, notices, cost=guard.cost, **description)
        return _reported(path)


def _check_models(plan: RunPlan, *, resuming: bool) -> None:
    try:
        check_models(plan.specs)
    except UnreachableError as error:
        if resuming:  # The address has worked before, so this is an outage that goes on.
            raise RunStoppedError(str(error)) from None
        raise


def _reported(path: Path) -> Run:
    from sim.report import write_report

    write_report(run := load_run(path))
    return run


def _describe(inputs_by_variant: Mapping[str, StudyInputs]) -> dict[str, Any]:
    def of_all(part: Callable[[StudyInputs], Mapping[str, Any]]) -> dict[str, Any]:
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
        "identity": of_all(lambda inputs: identity(inputs.scenario)),
        "templates": of_all(lambda inputs: inputs.prompts.hashes()),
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


def _run(plan: RunPlan, folder: RunFolder, description: dict[str, Any], guard: Guard, *, replay: bool) -> list[str]:
    """Go through all ticks, and return what the models' servers have made it necessary to tell."""
    # A finished run that is gone through again stays as it is until the new tables are whole.
    again = folder.manifest.get("status") == "finished"
    notices: list[str] = folder.manifest.get("notices", [])
    if again:
        folder.drop_parts()
    else:
        folder.describe(status="running", tables=[table.name for table in plan.tables], **description)

    async def work(engine: Engine, bars: Progress) -> None:
        engine.notices = notices
        await plan.run(engine, folder, bars)

    collection = f"threadsim_{digest(repr(description['identity'])):x}"
    # One count for all specs keeps each agent on one shard, where its equal calls are merged.
    served = [model.concurrency for model in plan.models if model.provider != "local"]
    settings = plan.scenario.engine.model_copy(update={"shards": min([plan.scenario.engine.shards, *served])})
    try:
        with_engine(work, settings, folder.path / JOURNAL, replay=replay, collection=collection, guard=guard)
        if not again:
            guard.check_any_success()
    except (RunStoppedError, KeyboardInterrupt) as error:
        if not again:
            if isinstance(error, TooManyFailuresError) and guard.all_failed and not replay:
                _start_over(folder)
            status = "stopped" if isinstance(error, RunStoppedError) else "interrupted"
            with suppress(OSError):  # A full disk may be why it stopped.
                folder.describe(status=status, cost=guard.cost, notices=notices)
        raise
    return notices


def _start_over(folder: RunFolder) -> None:
    """Drop ticks that hold nothing but failures, so that the next start asks again."""
    folder.drop_parts()
    with open_journal(folder.path / JOURNAL) as journal:
        journal.forget_failures()


def _finish(plan: RunPlan, folder: RunFolder, notices: list[str], **fields: Any) -> None:
    findings = combined({variant: _conclude(study, variant, folder) for variant, study in plan.studies.items()})
    for name, text in findings.files.items():
        with replacing(folder.path / name) as scratch:
            scratch.write_text(text, encoding="utf-8")
    small = [SMALL_MODEL_NOTE] if any("SmolLM" in model.name for model in plan.models) else []
    metrics = findings.tables[METRICS].select(pl.col("metric").unique(maintain_order=True)).collect()["metric"]
    folder.finish(
        findings.tables,
        metrics_codebook(metrics, plan.scenario.study),
        headline=list(findings.headline),
        notes=[*findings.notes, *notices, *small],
        notices=notices,
        limit_missed=findings.limit_missed,
        **fields,
    )


def _conclude(study: Study, variant: str, folder: RunFolder) -> Findings:
    committed = {table: folder.committed(table).filter(variant=variant) for table in (*study.tables, CALLS)}
    findings = study.conclude(committed)
    return replace(findings, tables={**committed, **findings.tables})
