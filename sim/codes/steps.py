"""The steps of `threadsim code`: read the codebook, code the texts, take in labels, and write the results.

The sheet on which someone labels a sample. It shows neither a text's arm nor its coder's label.
"""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from agents.instruments.codes import label_among
from sim.cli.export import write_spreadsheet
from sim.codes.codebook import CodeRecord
from sim.codes.folder import CodingFolder, drawn, is_forum, sample_of
from sim.codes.measuring import Measurer
from sim.codes.metrics import Correction, arms_of, shares_in_clusters, shares_of_forum
from sim.engine.budget import prices_of
from sim.engine.settings import SharedKeys
from sim.forum.metrics.codes import ITEM, uncorrected_note, unlabelled_notes
from sim.report import write_report
from sim.scenario.loading import load_scenario
from storage.config.files import read_yaml
from storage.errors import InputError
from storage.files import register_run
from storage.inputs.sheets import column_name
from storage.inputs.user_tables import UserRow, UserTable, read_table
from storage.run import load_run
from storage.schemas.codes import CODE_LABELS, CODE_METRICS, CODES
from storage.schemas.run import METRICS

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


log = logging.getLogger("threadsim")


@dataclass(frozen=True)
class CodingResults:
    """What a reader is shown at the end."""

    metrics: pl.DataFrame
    """The rows that are pooled over seeds and ticks."""
    notes: list[str]


class Coding:
    """One call of `threadsim code`. Making it checks all its input, and changes nothing.

    Args:
        folder: The texts.
        file: The codes to give them; None to go on with those that they have.
        overrides: New values for the file's keys.
        rows: How many of the counted comments to code; None for every text.
    """

    def __init__(
        self, folder: CodingFolder, file: Path | None, overrides: Mapping[str, Any], rows: int | None = None
    ) -> None:
        self.folder = folder
        self._scenario = scenario = _scenario_of(file, overrides, folder)
        if not (scenario.codes or (folder.records and not file)):
            raise InputError(
                f"{file or folder.path} has no codes. Name a file that has a section such as "
                '`codes: {insult: {question: "Does it insult anyone?"}}`.'
            )
        measurers = [Measurer(scenario, name, folder.path) for name in scenario.codes]
        self._measurers = [measurer for measurer in measurers if self._is_new(measurer)]
        self._new = {measurer.name: CodeRecord.of(measurer.name, measurer.coder) for measurer in self._measurers}
        self.records = folder.records | self._new
        check_names(list(self.records))
        # A lot of its own: a copy that learned from the very texts of the sample would seem better than it is.
        self._texts = sample_of(folder.texts, rows, "rows") if rows else folder.texts

    def estimate(self) -> Iterator[str]:
        """Say what is left to do for each code, without doing it."""
        prices = prices_of([self._scenario.models["coder"]])
        for measurer in self._measurers:
            count, usage = measurer.rehearse(self._texts.select("text", "thread").iter_rows())
            line = f"{measurer.name}: {count:,} different texts to code by {measurer.coder.title}"
            for used in usage:
                price = prices[used.model]
                cost = f"a cost of {price.of(used.read, used.written):,.4f}" if price else "no `price` is given"
                line += f"; {used.calls:,} calls, {used.read:,} tokens read and {used.written:,} written; {cost}"
            yield f"{line}."

    def carry_out(self, sheet: Path | None = None, labelled_by: str = "people") -> CodingResults:
        """Code the texts, correct by the labels so far and those of a sheet, and write the tables and the report."""
        folder = self.folder
        given = read_sheet(sheet, folder.texts, self.records, labelled_by) if sheet else CODE_LABELS.frame()
        with folder.held():
            kept = folder.read(folder.table).filter(~pl.col("code").is_in(list(self._new)))
            added = pl.concat([kept, *map(self._coded, self._measurers)]).sort("code", maintain_order=True)
            labels = pl.concat(
                [self._earlier_labels().join(given, on="code", how="anti", maintain_order="left"), given]
            )
            folder.added |= self._new
            codes = pl.concat([folder.read(CODES), added]) if folder.own else added
            metrics, notes = self._results(codes, labels)
            whole = metrics.filter(pl.col("seed").is_null(), pl.col("group_by").is_null())
            whole = whole.sort(_importance(), maintain_order=True)
            tables = {folder.table: added, CODE_LABELS: labels, CODE_METRICS: metrics}
            folder.write(tables, whole["metric"].unique(maintain_order=True).to_list(), notes)
            if folder.run:
                write_report(load_run(folder.path))
        return CodingResults(whole, notes)

    def _is_new(self, measurer: Measurer) -> bool:
        own = self.folder.own.get(measurer.name)
        if own and own != CodeRecord.of(measurer.name, measurer.coder):
            raise InputError(
                f"codes.{measurer.name}: the run's scenario gave another code this name. Choose a new one."
            )
        return not own

    def _coded(self, measurer: Measurer) -> pl.DataFrame:
        found = measurer.measure(self._texts.select("text", "thread").iter_rows())
        given = CODES.frame([vars(measured) if measured else {} for measured in found]).select("label", "score")
        named = {"code": pl.lit(measurer.name), "instrument": pl.lit(measurer.coder.title)}
        return CODES.conform(self._texts.select(*ITEM, "tick").with_columns(*given, **named))

    def _earlier_labels(self) -> pl.DataFrame:
        """Labels hold for another coder of the same question, but not for another question."""
        before, labels = self.folder.records, self.folder.read(CODE_LABELS)
        changed = [name for name, new in self._new.items() if name in labels["code"] and not new.asks_as(before[name])]
        for name in changed:
            log.warning("The code '%s' has changed, so its labels are set aside. --labels reads a sheet again.", name)
        return labels.filter(~pl.col("code").is_in(changed))

    def _results(self, codes: pl.DataFrame, labels: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
        run, added = self.folder.run, self.folder.added
        forum, arms = is_forum(run), arms_of(run, self.folder.texts)
        metrics = [shares_of_forum(run, codes, added) if run and forum else shares_in_clusters(codes, added, arms)]
        texts, notes = drawn(self.folder.texts), unlabelled_notes(codes.lazy())
        for name, record in self.records.items():
            if name in labels["code"]:
                correction = Correction(record, texts, codes, labels, forum=forum)
                metrics.append(METRICS.frame(correction.rows(arms)))
                notes += correction.notes()
            else:
                notes.append(uncorrected_note(name))
            if (count := codes.filter(code=name)["comment_id"].count()) < len(texts):
                notes.append(f"The code '{name}' was given to a random {count:,} of the {len(texts):,} texts.")
        return pl.concat(metrics), list(dict.fromkeys(notes))


def _scenario_of(file: Path | None, overrides: Mapping[str, Any], folder: CodingFolder) -> SharedKeys:
    """Read a file of codes, or a whole scenario. It knows the run's claims, and starts no Ray unless asked."""
    keys = read_yaml(file) if file else {}
    if not isinstance(keys, dict) or (file and "codes" not in keys):
        raise InputError(f"{file} has no section `codes`. Put the codes under it, each on a line with its name.")
    claims = folder.run.info["scenario"].get("claims", {}) if folder.run else {}
    known = {f"claims.{name}": claim["statement"] for name, claim in claims.items() if "claims" not in keys}
    return load_scenario(file or {}, {**known, **({} if "engine" in keys else {"engine.shards": 0}), **overrides})


def _importance() -> pl.Expr:
    """Corrected results come first, and differences before shares."""
    starts = ("diff_corrected_", "corrected_", "coder_", "diff_")
    return pl.coalesce(
        *(pl.when(pl.col("metric").str.starts_with(s)).then(n) for n, s in enumerate(starts)), len(starts)
    )
