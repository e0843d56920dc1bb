"""What a reader must know about the minds of a run, in any study."""

from collections.abc import Mapping

import polars as pl

from storage.schemas.mind import CRITIQUES, OK, STATES, UNREAD
from storage.tables import Table


def mind_notes(tables: Mapping[Table, pl.LazyFrame]) -> list[str]:
    """Say how many appraisals and critiques came to nothing, and why."""
    written = tables[CRITIQUES].filter(pl.col("text").is_not_null())
    return [
        *outcome_notes(tables[STATES].select(outcome="appraisal"), "appraisals", "moved no state", "mind.appraiser"),
        *outcome_notes(written, "critiques", "gave no score", "mind.critic"),
    ]


def outcome_notes(rows: pl.LazyFrame, things: str, effect: str, key: str | None = None) -> list[str]:
    """Describe the rows whose `outcome` is not `ok`. `key` is the setting that picks the lexical form."""
    counts = dict(rows.drop_nulls("outcome").group_by("outcome").len().sort("outcome").collect().iter_rows())
    total, notes = sum(counts.values()), []
    if unread := counts.get(UNREAD):
        mend = f" Set `{key}: model`." if key else ""
        notes.append(f"{unread:,} of {total:,} {things} {effect}: the lexical form reads only English.{mend}")
    if failed := {outcome: count for outcome, count in counts.items() if outcome not in (OK, UNREAD)}:
        causes = ", ".join(f"{count:,} {outcome}" for outcome, count in failed.items())
        notes.append(f"{sum(failed.values()):,} of {total:,} {things} failed ({causes}), and {effect}.")
    return notes
