"""Labelled texts, from a user's table or from what a coder gave."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from agents.draws import digest
from agents.instruments.codes.labels import label_among, labels_in
from agents.instruments.polarity import SCALES
from sim.studies.forum.metrics.codes import ITEM
from sim.workflows.coding.folder import CodingFolder
from storage.errors import InputError, suggest
from storage.inputs.user_tables import UserRow, UserTable, read_table

_TEXT, _PARENT = ("text", "reply", "comment", "body"), ("parent", "parent_text", "thread")

log = logging.getLogger("threadsim")


@dataclass(frozen=True)
class Labelled:
    """A text, what it answers, and its known label."""

    text: str
    parent: str
    label: str

    @property
    def name(self) -> str:
        """A name that stays the same when other rows change, so that the journal still serves."""
        return f"r{digest(self.text, self.parent):x}"


def read_labelled(
    path: Path,
    names: Sequence[str],
    labels: Sequence[str] | None,
    *,
    scale: Sequence[str] = (),
    needs_parent: bool = False,
) -> list[Labelled]:
    """Read the rows that have a text and a label, and say how many do not.

    Args:
        path: The table.
        names: What its column of labels may be called. A table of two columns needs no such name.
        labels: Those that a row may have; None for any.
        scale: What 1, 0 and -1 stand for, if it may have any.
        needs_parent: Whether a row must say what its text answers.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a table of labels, or add --fit to learn from a run's codes.")
    table = read_table(path, (*_TEXT, *_PARENT, *names))
    text = table.column(*_TEXT)
    label = _label_column(table, names, text)
    filled = [row for row in table.rows if row[text] and row[label]]
    labels = labels or labels_in([row[label] for row in filled], scale)
    known = [_label(row, label, labels) for row in filled]
    parent = table.column(*_PARENT) if needs_parent else table.find(*_PARENT)
    rows = [Labelled(row[text], row[parent], own) for row, own in zip(filled, known, strict=True)]
    rows = [row for row in rows if row.parent or not needs_parent]
    if not rows:
        needed = (text, parent or "", label) if needs_parent else (text, label)
        raise InputError(f"{path} has no row in which {', '.join(needed)} are filled in.")
    if lacking := len(table.rows) - len(rows):
        log.warning("Rows left out for an empty cell: %s.", f"{lacking:,}")
    return rows


def coded_rows(folder: CodingFolder, code: str | None) -> list[Labelled]:
    """Return the texts to which one of a folder's codes gave a label. With only one code, it need not be named."""
    records = folder.records
    if not records:
        raise InputError(f"{folder.path} has no codes to learn from. Give it some with `threadsim code`.")
    if (name := code or (next(iter(records)) if len(records) == 1 else "")) not in records:
        raise InputError(f"--code should name the code to learn. {suggest(name, records)}")
    log.warning("These rows are model-labelled, by %s. The scores say how well it is copied.", records[name].instrument)
    coded = folder.codes().filter(pl.col("label").is_not_null(), code=name)
    rows = coded.join(folder.texts, on=ITEM, nulls_equal=True, maintain_order="left")
    return [Labelled(text, "", label) for text, label in rows.select("text", "label").iter_rows()]


def _label_column(table: UserTable, names: Sequence[str], text: str) -> str:
    others = [column for column in table.columns if column != text]
    return others[0] if len(others) == 1 and len(names) > 1 else table.column(*dict.fromkeys(names))


def _label(row: UserRow, column: str, labels: Sequence[str]) -> str:
    if label := label_among(row[column], labels):
        return label
    typed = row[column].lower()
    mends = [f"To score {other}, add --set polarity.measure={other}." for other in SCALES if typed in SCALES[other]]
    mend = mends[0] if mends and labels in SCALES.values() else "For labels of your own, add --code or --fit."
    raise row.error(f"{column} is {row[column]!r:.60}. Use {', '.join(labels)}. {mend}")
