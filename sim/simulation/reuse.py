"""Gives a run the answers of earlier ones, which it leaves untouched."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from sim.engine.inputs import StudyInputs, inputs_of
from sim.engine.start import open_journal
from sim.scenario.loading import read_keys
from sim.simulation.request import changes, check_behaviour, describe
from storage.errors import InputError
from storage.files import scratch_folder
from storage.run import Run, load_run
from storage.run_folder import JOURNAL


def earlier_runs(folders: Sequence[Path]) -> list[Run]:
    """Open the runs whose answers are to be reused, and refuse one that has none to give."""
    runs = [load_run(folder) for folder in folders]
    for run in runs:
        check_behaviour(run.path, run.info, "so none of its answers would fit. Leave it out of --from.")
        if not (run.path / JOURNAL).is_file():
            raise InputError(f"{run.path} has lost its {JOURNAL}, which held its answers. Leave it out of --from.")
    return runs


def inputs_as_run(run: Run) -> dict[str, StudyInputs]:
    """Load the scenario in a run's folder, and refuse it if its files are no longer what the run had."""
    check_behaviour(run.path, run.info, "so only that version can go through it again.")
    if not (run.path / JOURNAL).is_file():
        raise InputError(f"{run.path} has lost its {JOURNAL}, which held its answers.")
    inputs = inputs_of(read_keys(run.path).variants(), run.info.get("tokenizers"))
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
