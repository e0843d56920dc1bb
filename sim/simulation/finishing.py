"""Takes a run whose ticks are all committed to its tables and its report, and compares a replay with its original."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from polars.testing import assert_frame_equal

from agents.models.answers import markup_in
from sim.analysis.contrasts import analysed, with_unplanned
from sim.codes.folder import TABLES, added_codebook, with_added_codes
from sim.engine.start import open_journal
from sim.engine.study import Findings, Study, combined
from sim.scenario.metrics import define, metrics_codebook
from sim.simulation.plan import RunPlan
from storage.errors import InputError
from storage.files import replacing
from storage.journal import Journal
from storage.parts import UNREPEATABLE
from storage.run import Run, load_run
from storage.run_folder import JOURNAL, RunFolder
from storage.schemas.forum import SURVEYS
from storage.schemas.run import CALLS, METRICS, STRESS
from storage.tables import Table, read_table

_MANY = 0.1
_MOST_NAMED = 5
_NO_GATE: dict[str, Any] = {"limit_missed": None, "gate": None, "gate_reasons": [], "gate_conditions": []}
_SMALL_MODEL_NOTE = "A model this small shows the machinery. It is no basis for findings."

log = logging.getLogger("threadsim")


def finish(plan: RunPlan, folder: RunFolder, notices: list[str], original: Path | None, /, **fields: Any) -> None:
    """Have each variant's study conclude, and write the run's files. A replay's tables must equal its original's."""
    findings = combined({variant: _conclude(study, variant, folder) for variant, study in plan.studies.items()})
    if plan.scenario.study == "forum":
        findings = analysed(findings, plan.scenario.analysis, partial(define, study="forum"))
        findings = with_unplanned(findings, fields["plan"], plan.scenario.analysis)
    if original:
        made = {table.name: table.conform(frame) for table, frame in findings.tables.items()}
        in_place = original == folder.path
        lost = [table for table in findings.tables if in_place and _stored_table(original, table.name) is None]
        try:
            _check_same_tables(made, original)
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
        warnings = list(_answer_warnings(findings.tables, journal))
    small = [_SMALL_MODEL_NOTE] if any("SmolLM" in model.name for model in plan.workload.models) else []
    metrics = findings.tables[METRICS].select(pl.col("metric").unique(maintain_order=True)).collect()["metric"]
    results = with_added_codes(
        folder.path,
        plan.scenario.codes,
        tables=[table.name for table in findings.tables],
        headline=list(findings.headline),
        notes=[*findings.notes, *notices, *warnings, *small],
    )
    folder.finish(
        findings.tables,
        metrics_codebook(metrics, plan.scenario.study) + added_codebook(folder.path),
        notices=notices,
        **(findings.gate.fields() if findings.gate else _NO_GATE),
        **results,
        **fields,
    )


def _conclude(study: Study, variant: str, folder: RunFolder) -> Findings:
    committed = {table: folder.committed(table).filter(variant=variant) for table in (*study.tables, CALLS)}
    findings = study.conclude(committed)
    return replace(findings, tables={**committed, **findings.tables})


def reported(path: Path) -> Run:
    """Write a finished run's report, and return the run."""
    from sim.report import write_report

    write_report(run := load_run(path))
    return run


def _check_same_tables(made: Mapping[str, pl.LazyFrame], original: Path) -> None:
    """Refuse a replay unless it has made every table of its original, and each is there and the same."""
    listed = load_run(original).info["tables"]
    added = [table.name for table in (*TABLES, STRESS) if table.name in listed and table.name not in made]
    names = dict.fromkeys(name for name in [*made, *listed] if name not in added)
    agree = {name: _agrees(made.get(name), _stored_table(original, name)) for name in names}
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
        log.warning("A replay does not make the tables that later commands added: %s.", ", ".join(added))


def _stored_table(folder: Path, table: str) -> pl.DataFrame | None:
    """Return a run's table; None if it is missing or damaged."""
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


def _answer_warnings(tables: Mapping[Table, pl.LazyFrame], journal: Journal) -> Iterator[str]:
    """Yield warnings about the model's answers, which the run's figures would not show."""
    if tags := Counter(filter(None, map(markup_in, journal.texts_with("<[◁")))):
        yield (
            f"Markup that may be a model's reasoning, such as {tags.most_common(1)[0][0]}, is left in "
            f"{tags.total():,} of the answers. Read some, and turn reasoning off or have the server parse it."
        )
    if lost := _often(_last_attempts(tables[CALLS]), pl.col("outcome").is_in(["ok", "truncated"]).not_()):
        yield f"Many calls gave no usable answer: {lost}. The results leave them out. See `outcome` in `calls`."
    if SURVEYS in tables and (lost := _often(tables[SURVEYS].with_columns(what="question"), pl.col("outcome") != "ok")):
        yield f"Many survey answers could not be used: {lost}. The results leave them out. See `outcome` in `surveys`."


def _last_attempts(calls: pl.LazyFrame) -> pl.LazyFrame:
    place = ("variant", "seed", "arm", "tick", "agent_id", "purpose")
    last = calls.select(*place, "attempt", "outcome").filter(pl.col("attempt") == pl.col("attempt").max().over(place))
    # A purpose stands after the names of its forks, and before that of its question.
    return last.with_columns(what=pl.col("purpose").str.extract(r"([^/:]*)[^/]*$"))


def _often(rows: pl.LazyFrame, failed: pl.Expr) -> str:
    """Describe each `what` of which more than a tenth failed."""
    counts = rows.group_by("what").agg(
        lost=failed.sum(), count=pl.len(), how=pl.col("outcome").filter(failed).mode().min()
    )
    many = counts.filter(pl.col("lost") > _MANY * pl.col("count")).sort("lost", "what", descending=[True, False])
    found = many.head(_MOST_NAMED).collect().rows()
    return "; ".join(f"{lost:,} of {count:,} for '{what}', mostly {how}" for what, lost, count, how in found)
