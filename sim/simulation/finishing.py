"""Takes a run whose ticks are all committed to its tables and its report."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from polars.testing import assert_frame_equal

from sim.analysis.primary import analysed
from sim.engine.start import open_journal
from sim.metrics.definitions import metrics_codebook
from sim.runtime.study import Findings, Study, combined
from sim.simulation.doubts import doubts
from sim.simulation.plan import RunPlan
from sim.studies.added_codes import TABLES, added_codebook, with_added_codes
from storage.digests import UNREPEATABLE
from storage.errors import InputError
from storage.files import replacing
from storage.run import Run, load_run
from storage.run_folder import JOURNAL, RunFolder
from storage.schemas.run import CALLS, METRICS
from storage.tables import read_table

SMALL_MODEL_NOTE = "A model this small shows the machinery. It is no basis for findings."

log = logging.getLogger("threadsim")


def finish(plan: RunPlan, folder: RunFolder, notices: list[str], original: Path | None, **fields: Any) -> None:
    """Have each variant's study conclude, and write the run's files. A replay's tables must equal its original's."""
    findings = combined({variant: _conclude(study, variant, folder) for variant, study in plan.studies.items()})
    if plan.scenario.study == "forum":
        findings = analysed(findings, plan.scenario.analysis)
    if original:
        made = {table.name: table.conform(frame) for table, frame in findings.tables.items()}
        in_place = original == folder.path
        lost = [table for table in findings.tables if in_place and _stored(original, table.name) is None]
        try:
            check_same_tables(made, original)
        finally:
            if lost:
                folder.write_tables({table: findings.tables[table] for table in lost})
                log.warning("Written again from the journal: %s.", ", ".join(table.name for table in lost))
        if in_place:  # All else stays, with whatever other commands have added since.
            return
    for name, text in findings.files.items():
        with replacing(folder.path / name) as scratch:
            scratch.write_text(text, encoding="utf-8")
    with open_journal(folder.path / JOURNAL) as journal:
        doubtful = list(doubts(findings.tables, journal))
    small = [SMALL_MODEL_NOTE] if any("SmolLM" in model.name for model in plan.models) else []
    metrics = findings.tables[METRICS].select(pl.col("metric").unique(maintain_order=True)).collect()["metric"]
    results = with_added_codes(
        folder.path,
        plan.scenario.codes,
        tables=[table.name for table in findings.tables],
        headline=list(findings.headline),
        notes=[*findings.notes, *notices, *doubtful, *small],
    )
    folder.finish(
        findings.tables,
        metrics_codebook(metrics, plan.scenario.study) + added_codebook(folder.path),
        headline=results["headline"],
        notes=results["notes"],
        notices=notices,
        limit_missed=findings.limit_missed,
        gate=findings.gate and findings.gate.verdict,
        gate_reasons=list(findings.gate.reasons) if findings.gate else [],
        **fields,
    )
    folder.describe(tables=results["tables"])


def _conclude(study: Study, variant: str, folder: RunFolder) -> Findings:
    committed = {table: folder.committed(table).filter(variant=variant) for table in (*study.tables, CALLS)}
    findings = study.conclude(committed)
    return replace(findings, tables={**committed, **findings.tables})


def check_same_tables(made: Mapping[str, pl.LazyFrame], original: Path) -> None:
    """Refuse a replay unless it has made every table of its original, and each is there and the same."""
    listed = load_run(original).info["tables"]
    added = [table.name for table in TABLES if table.name in listed and table.name not in made]
    names = dict.fromkeys(name for name in [*made, *listed] if name not in added)
    agree = {name: _agrees(made.get(name), _stored(original, name)) for name in names}
    faults = []
    if differing := [name for name, same in agree.items() if same is False]:
        faults.append(
            f"These tables of the replay differ from those in {original}: {', '.join(differing)}. They were edited, "
            "or an input differs, or they are computed differently now. None of them was overwritten."
        )
    if lost := [name for name, same in agree.items() if same is None]:
        faults.append(f"These tables of {original} are missing or damaged, and were not compared: {', '.join(lost)}.")
    if faults:
        raise InputError(" ".join(faults))
    log.info("The replay's tables agree with those in %s.", original)
    if added:
        log.warning("A replay does not make the tables that `threadsim code` added: %s.", ", ".join(added))


def _stored(folder: Path, table: str) -> pl.DataFrame | None:
    try:
        return read_table(folder / f"{table}.parquet")
    except InputError:
        return None


def _agrees(made: pl.LazyFrame | None, stored: pl.DataFrame | None) -> bool | None:
    if stored is None:
        return None
    try:
        assert_frame_equal(_comparable(stored), _comparable(pl.DataFrame() if made is None else made.collect()))
    except AssertionError:
        return False
    return True


def _comparable(frame: pl.DataFrame) -> pl.DataFrame:
    """Leave out timings, and pseudonyms, which depend on the key of whoever imported the corpus."""
    return frame.drop(UNREPEATABLE, strict=False).with_columns(pl.col(pl.String).str.replace(r"^p_[0-9a-f]{16}$", "p"))


def reported(path: Path) -> Run:
    """Write a finished run's report, and return the run."""
    from sim.report import write_report

    write_report(run := load_run(path))
    return run
