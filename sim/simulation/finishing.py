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
from storage.digests import UNREPEATABLE
from storage.errors import InputError
from storage.files import replacing
from storage.run import Run, load_run
from storage.run_folder import JOURNAL, RunFolder
from storage.schemas.run import CALLS, METRICS
from storage.tables import Table, read_table

SMALL_MODEL_NOTE = "A model this small shows the machinery. It is no basis for findings."

log = logging.getLogger("threadsim")


def finish(plan: RunPlan, folder: RunFolder, notices: list[str], original: Path | None, **fields: Any) -> None:
    """Have each variant's study conclude, and write the run's files. A replay's tables must equal its original's."""
    findings = combined({variant: _conclude(study, variant, folder) for variant, study in plan.studies.items()})
    if plan.scenario.study == "forum":
        findings = analysed(findings, plan.scenario.analysis)
    if original:
        lost = _check_same_tables(findings.tables, original)
        if original == folder.path:  # All else stays, with whatever other commands have added since.
            folder.write_tables({table: findings.tables[table] for table in lost})
            return
    for name, text in findings.files.items():
        with replacing(folder.path / name) as scratch:
            scratch.write_text(text, encoding="utf-8")
    with open_journal(folder.path / JOURNAL) as journal:
        doubtful = list(doubts(findings.tables, journal))
    small = [SMALL_MODEL_NOTE] if any("SmolLM" in model.name for model in plan.models) else []
    metrics = findings.tables[METRICS].select(pl.col("metric").unique(maintain_order=True)).collect()["metric"]
    folder.finish(
        findings.tables,
        metrics_codebook(metrics, plan.scenario.study),
        headline=list(findings.headline),
        notes=[*findings.notes, *notices, *doubtful, *small],
        notices=notices,
        limit_missed=findings.limit_missed,
        gate=findings.gate and findings.gate.verdict,
        gate_reasons=list(findings.gate.reasons) if findings.gate else [],
        **fields,
    )


def _conclude(study: Study, variant: str, folder: RunFolder) -> Findings:
    committed = {table: folder.committed(table).filter(variant=variant) for table in (*study.tables, CALLS)}
    findings = study.conclude(committed)
    return replace(findings, tables={**committed, **findings.tables})


def _check_same_tables(tables: Mapping[Table, pl.LazyFrame], original: Path) -> list[Table]:
    """Refuse a replay whose tables differ from the stored ones, and return those whose files are damaged or gone."""
    agree = {table: _agrees(table, frame, original) for table, frame in tables.items()}
    if differing := [table.name for table, same in agree.items() if same is False]:
        raise InputError(
            f"These tables of the replay differ from those in {original}: {', '.join(differing)}. They were edited, "
            "or an input differs, or they are computed differently now. Nothing was overwritten. Move them away to "
            "have them written again."
        )
    log.info("The replay's tables agree with those in %s.", original)
    return [table for table, same in agree.items() if same is None]


def _agrees(table: Table, frame: pl.LazyFrame, original: Path) -> bool | None:
    try:
        stored = read_table(original / f"{table.name}.parquet")
    except InputError as error:
        log.warning("%s It could not be compared.", error)
        return None
    try:
        assert_frame_equal(_comparable(stored), _comparable(table.conform(frame).collect()))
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
