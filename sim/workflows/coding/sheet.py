"""The sheet on which someone labels a sample. It shows neither a text's arm nor its coder's label."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from agents.instruments.codes.labels import label_among
from sim.runtime.codebook import CodeRecord
from sim.studies.forum.metrics.codes import ITEM
from sim.workflows.coding.texts import sample_of
from sim.workflows.export import write_spreadsheet
from storage.errors import InputError
from storage.files import register_run
from storage.inputs.headers import column_name
from storage.inputs.user_tables import UserRow, UserTable, read_table
from storage.schemas.codes import CODE_LABELS

_SHOWN = ("id", "thread", "text")
_MISSING = ("", "na", "n/a", "nan", "#n/a", "<na>")


def check_names(names: list[str]) -> None:
    """Refuse codes whose columns could not be told from each other, or from the sheet's own."""
    taken = {name: name for name in _SHOWN}
    for name in names:
        if (other := taken.get(column_name(name))) is not None:
            raise InputError(f"codes.{name}: on a sheet of labels, its column would be that of '{other}'. Rename it.")
        taken[column_name(name)] = name


def write_sheet(texts: pl.DataFrame, records: Mapping[str, CodeRecord], size: int, path: Path) -> int:
    """Write a sample with an empty column for each code, and return how many rows it has."""
    shown = _SHOWN if any(record.reads_thread for record in records.values()) else ("id", "text")
    sheet = sample_of(texts, size).select(*shown, *(pl.lit(None, pl.String).alias(name) for name in records))
    try:
        write_spreadsheet(sheet.lazy(), path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error}. Name another file with --sheet.") from None
    register_run(path)
    return len(sheet)


def read_sheet(path: Path, texts: pl.DataFrame, records: Mapping[str, CodeRecord], labelled_by: str) -> pl.DataFrame:
    """Return a sheet's labels as rows of `code_labels`.

    Raises:
        InputError: It has an unknown id or label, two labels for one text, or none at all.
    """
    table = read_table(path, (*_SHOWN, *records))
    rows = _rows_by_id(table, set(texts.filter("counted")["id"]))
    found = [(id_, name, label) for id_, row in rows.items() for name, label in _labels(row, records)]
    if not found:
        raise InputError(f"{path} has no label yet. Fill in the column of a code: {', '.join(records)}.")
    labels = pl.DataFrame(found, ["id", "code", "label"], orient="row")
    placed = labels.join(texts.select("id", *ITEM, "tick"), on="id").with_columns(labelled_by=pl.lit(labelled_by))
    return CODE_LABELS.conform(placed.sort("code", "id"))


def _rows_by_id(table: UserTable, known: set[str]) -> dict[str, UserRow]:
    column, rows = table.column("id"), dict[str, UserRow]()
    for row in table.rows:
        id_ = row[column].lower()
        if id_ not in known:
            raise row.error(f"no text here has the id {row[column]!r:.40}. Is it the sheet that --sample wrote for it?")
        if rows.setdefault(id_, row) is not row:
            raise row.error(f"the id {id_} stands on line {rows[id_].line} too. Keep one row for each text.")
    return rows


def _labels(row: UserRow, records: Mapping[str, CodeRecord]) -> Iterator[tuple[str, str]]:
    for name, record in records.items():
        if label := label_among(row[name], record.labels):
            yield name, label
        elif row[name].lower() not in _MISSING:
            raise row.error(f"{name} is {row[name]!r:.60}. Use {', '.join(record.labels)}, or leave it empty.")
