"""Reuses the answers of earlier runs, which stay untouched, and compares a replay with its original."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from polars.testing import assert_frame_equal

from sim.codes.folder import TABLES
from sim.engine.inputs import StudyInputs, inputs_of
from sim.engine.start import open_journal
from sim.scenario.loading import read_keys
from sim.scenario.schema import Scenario
from sim.simulation.request import RunRequest, changes, check_behaviour, describe, same_experiment
from storage.errors import InputError
from storage.files import scratch_folder
from storage.parts import UNREPEATABLE
from storage.run import Run, load_run
from storage.run_folder import JOURNAL
from storage.schemas.run import STRESS
from storage.tables import read_table

log = logging.getLogger("threadsim")


def earlier_runs(folders: Sequence[Path]) -> list[Run]:
    """Open the runs whose answers are to be reused, and refuse one that has none to give."""
    runs = [load_run(folder) for folder in folders]
    for run in runs:
        check_behaviour(run.path, run.info, "so none of its answers would fit. Leave it out of --from.")
        if not (run.path / JOURNAL).is_file():
            raise InputError(f"{run.path} has lost its {JOURNAL}, which held its answers. Leave it out of --from.")
    return runs


def inputs_as_run(run: Run, overrides: Mapping[str, Any] | None = None) -> dict[str, StudyInputs[Scenario]]:
    """Load the scenario in a run's folder, and refuse it if its files are no longer what the run had."""
    check_behaviour(run.path, run.info, "so only that version can go through it again.")
    if not (run.path / JOURNAL).is_file():
        raise InputError(f"{run.path} has lost its {JOURNAL}, which held its answers.")
    inputs = inputs_of(read_keys(run.path, overrides).variants(), run.info.get("tokenizers"))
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


def check_same_tables(made: Mapping[str, pl.LazyFrame], original: Path) -> None:
    """Refuse a replay unless it has made every table of its original, and each is there and the same."""
    listed = load_run(original).info["tables"]
    added = [table.name for table in (*TABLES, STRESS) if table.name in listed and table.name not in made]
    names = dict.fromkeys(name for name in [*made, *listed] if name not in added)
    agree = {name: _agrees(made.get(name), stored_table(original, name)) for name in names}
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


def stored_table(folder: Path, table: str) -> pl.DataFrame | None:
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


def original_of(request: RunRequest, now: Mapping[str, Any]) -> Run:
    """Return the finished run that a replay must equal, and refuse a replay that would have none."""
    runs = earlier_runs(request.reuse) or [load_run(request.path)]
    if not (finished := [run for run in runs if run.finished]):
        raise InputError(f"Cannot replay: {runs[0].path} is not finished, so it has no tables to compare. Resume it.")
    if same := [run for run in finished if same_experiment(run.info, now)]:
        return same[0]
    raise InputError(
        f"Cannot replay: {finished[0].path} was made from other inputs: {'; '.join(changes(finished[0].info, now))}. "
        "Restore them. For a new run from its answers, leave out --replay."
    )
