"""`threadsim code` codes the texts of a run or a corpus, takes in a sheet of labels, and writes the results."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import polars as pl
import typer

from agents.instruments.codes import label_among
from sim.analysis.contrasts import differences, with_pooled
from sim.analysis.metric import record_of
from sim.analysis.weights import with_weights
from sim.cli.export import write_spreadsheet
from sim.cli.flags import Set, Trust, interruptible
from sim.cli.run import print_results
from sim.codes import correction
from sim.codes import metrics as shares
from sim.codes.codebook import CodeRecord
from sim.codes.correction import Correction, importance, shares_in_clusters
from sim.codes.folder import CodingFolder, drawn, sample_of
from sim.codes.measuring import Measurer
from sim.codes.metrics import ITEM, code_measures, uncorrected_note, unlabelled_notes
from sim.engine.budget import prices_of
from sim.engine.keys import calling_no_model
from sim.engine.settings import SharedKeys
from sim.report import write_report
from sim.scenario.loading import load_scenario, parse_assignments
from storage.config.files import read_yaml
from storage.errors import InputError
from storage.files import register_run
from storage.inputs.sheets import column_name
from storage.inputs.user_tables import read_table
from storage.run import Run, load_run
from storage.schemas.codes import CODE_LABELS, CODE_METRICS, CODES
from storage.schemas.run import METRICS

_RECORDS = (*shares.DEFINITIONS, *correction.DEFINITIONS)
_SHOWN = ("id", "thread", "text")
_MISSING = ("", "na", "n/a", "nan", "#n/a", "<na>")

log = logging.getLogger("threadsim")


def command(
    run: Annotated[Path, typer.Argument(help="A finished run's folder, or a corpus.")],
    codes: Annotated[
        Path | None, typer.Argument(help="A YAML file with a section `codes`. Default: the codes given so far.")
    ] = None,
    sample: Annotated[int | None, typer.Option(min=1, help="Write a sheet of this many comments to label.")] = None,
    sheet: Annotated[Path | None, typer.Option(help="The sheet to write. Default: sample.csv in the folder.")] = None,
    labels: Annotated[Path | None, typer.Option(help="A sheet that is filled in, to correct the results by.")] = None,
    labelled_by: Annotated[Literal["people", "model"], typer.Option(help="Who filled it in.")] = "people",
    rows: Annotated[int | None, typer.Option(min=1, help="Code only a random choice of this many comments.")] = None,
    out: Annotated[Path | None, typer.Option(help="For a corpus, the folder to write. Default: NAME-codes.")] = None,
    set_: Set = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Estimate calls, tokens and cost, and stop.")] = False,
    _trust: Trust = False,
) -> None:
    """Give your own codes to the texts of a run or a corpus, and correct them by labels. The same command resumes.

    Example: threadsim code runs/demo codes.yaml --sample 200
    """
    if sheet and not sample:
        raise InputError("--sheet names the file that --sample writes. To read one that is filled in, use --labels.")
    with interruptible("" if dry_run else "The same command goes on from here."):
        with calling_no_model(dry_run):
            coding = Coding(CodingFolder(run, out), codes, parse_assignments(set_ or ()), rows)
        if dry_run:
            print(*coding.estimate(), "Dry run: no model was called.", sep="\n")
            return
        sheet = sheet or coding.folder.path / "sample.csv"
        if sample and sheet.exists():
            raise InputError(f"{sheet} exists, and may hold your labels. Delete it, or name another file with --sheet.")
        metrics, notes = coding.carry_out(labels, labelled_by)
        if len(metrics):
            print_results(metrics.with_columns(instrument=None), "The table code_metrics")
        print(*notes, f"Tables and codebook: {coding.folder.path}", sep="\n")
        if sample:
            coding.write_sample(sample, sheet)


def _scenario(folder: CodingFolder, file: Path | None, overrides: Mapping[str, Any]) -> SharedKeys:
    """Read a file of codes, or a whole scenario. It knows the run's claims, and starts no Ray unless asked."""
    keys = read_yaml(file) if file else {}
    if not isinstance(keys, dict) or (file and "codes" not in keys):
        raise InputError(f"{file} has no section `codes`. Put the codes under it, each on a line with its name.")
    claims = folder.run.info["scenario"].get("claims", {}) if folder.run else {}
    known = {f"claims.{name}": claim["statement"] for name, claim in claims.items() if "claims" not in keys}
    scenario = load_scenario(file or {}, {**known, **({} if "engine" in keys else {"engine.shards": 0}), **overrides})
    if not (scenario.codes or (folder.records and not file)):
        raise InputError(
            f"{file or folder.path} has no codes. Name a file that has a section such as "
            '`codes: {insult: {question: "Does it insult anyone?"}}`.'
        )
    return scenario


class Coding:
    """One call of `threadsim code`. Making it checks all its input, and changes nothing.

    `rows` is how many of the counted comments to code, or None for every text.
    """

    def __init__(self, folder: CodingFolder, file: Path | None, overrides: Mapping[str, Any], rows: int | None) -> None:
        self.folder = folder
        self._scenario = _scenario(folder, file, overrides)
        measurers = [Measurer(self._scenario, name, folder.path) for name in self._scenario.codes]
        self._measurers = [measurer for measurer in measurers if measurer.name not in folder.own]
        self._new = {measurer.name: CodeRecord.of(measurer.name, measurer.coder) for measurer in measurers}
        for name, own in folder.own.items():
            if self._new.pop(name, own) != own:
                raise InputError(f"codes.{name}: the run's scenario gave another code this name. Choose a new one.")
        self.records = folder.records | self._new
        _check_names(list(self.records))
        # A lot of its own: a copy that learned from the very texts of the sample would seem better than it is.
        self._texts = sample_of(folder.texts, rows, "rows") if rows else folder.texts

    def estimate(self) -> Iterator[str]:
        """Say what is left to do for each code, without doing it."""
        prices = prices_of([self._scenario.models["coder"]])
        for measurer in self._measurers:
            count, usage = measurer.rehearse(self._texts.select("text", "thread").iter_rows())
            line = f"{measurer.name}: {count:,} different texts to code by {measurer.coder.title}"
            for used in usage:
                price = prices.get(used.model)
                cost = f"a cost of {price.of(used.read, used.written):,.4f}" if price else "no `price` is given"
                line += f"; {used.calls:,} calls, {used.read:,} tokens read and {used.written:,} written; {cost}"
            yield f"{line}."

    def write_sample(self, size: int, sheet: Path) -> None:
        """Write a sheet to label, with an empty column for each code. It shows neither arms nor the coder's labels."""
        shown = _SHOWN if any(record.reads_thread for record in self.records.values()) else ("id", "text")
        empty = (pl.lit(None, pl.String).alias(name) for name in self.records)
        sample = sample_of(self.folder.texts, size).select(*shown, *empty)
        try:
            write_spreadsheet(sample.lazy(), sheet)
        except OSError as error:
            raise InputError(f"Cannot write {sheet}: {error}. Name another file with --sheet.") from None
        register_run(sheet)
        print(f"\n{sheet} has {len(sample):,} comments to label, in these columns:")
        for name, record in self.records.items():
            print(f"  {name}: {record.meaning} ({', '.join(record.labels)})")
        print(f"Then run: threadsim code {self.folder.path} --labels {sheet}")

    def carry_out(self, sheet: Path | None = None, labelled_by: str = "people") -> tuple[pl.DataFrame, list[str]]:
        """Code the texts, correct by all labels, and write the tables and the report. Return pooled rows and notes."""
        folder = self.folder
        given = _read_sheet(sheet, folder.texts, self.records, labelled_by) if sheet else CODE_LABELS.frame()
        with folder.held():
            kept = folder.read(folder.table).filter(~pl.col("code").is_in(list(self._new)))
            added = pl.concat([kept, *map(self._coded, self._measurers)]).sort("code", maintain_order=True)
            labels = pl.concat([self._earlier_labels().filter(~pl.col("code").is_in(set(given["code"]))), given])
            folder.added |= self._new
            codes = pl.concat([folder.read(CODES), added]) if folder.own else added
            metrics, notes = self._results(codes, labels)
            study = folder.run.info["scenario"]["study"] if folder.run else None
            records = {name: record_of(name, _RECORDS, study) for name in metrics["metric"].unique(maintain_order=True)}
            whole = metrics.filter(pl.col("seed").is_null(), pl.col("group_by").is_null())
            whole = whole.sort(pl.Series([importance(records[name]) for name in whole["metric"]]), maintain_order=True)
            tables = {folder.table: added, CODE_LABELS: labels, CODE_METRICS: metrics}
            folder.write(tables, records.values(), headline=list(dict.fromkeys(whole["metric"])), notes=notes)
            if folder.run:
                write_report(load_run(folder.path))
        return whole, notes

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
        forum, added = self.folder.forum, self.folder.added
        places = _forums(forum) if forum else self.folder.texts  # A forum's arm may have no text.
        by_variant = places.group_by("variant", maintain_order=True)
        arms = dict(by_variant.agg(pl.col("arm").unique(maintain_order=True)).iter_rows())
        metrics = [_shares_of_forum(forum, codes, added) if forum else shares_in_clusters(codes, added, arms)]
        texts, notes = drawn(self.folder.texts), unlabelled_notes(codes.lazy())
        if forum:
            texts = texts.join(_own_comments(forum).select(*ITEM, "weight").collect(), on=ITEM, maintain_order="left")
        for name, record in self.records.items():
            if name in labels["code"]:
                corrected = Correction(record, texts, codes, labels, forum=forum is not None)
                metrics.append(METRICS.frame(corrected.rows(arms)))
                notes += corrected.notes()
            else:
                notes.append(uncorrected_note(name))
            if (count := codes.filter(code=name)["comment_id"].count()) < len(texts):
                notes.append(f"The code '{name}' was given to a random {count:,} of the {len(texts):,} texts.")
        return pl.concat(metrics), list(dict.fromkeys(notes))


def _forums(run: Run) -> pl.DataFrame:
    """Return each variant's arms and seeds, with its number of `ticks`."""
    windows = run["metrics"].filter(metric="comments", group_by="tick").drop_nulls("seed")
    last = pl.col("group").cast(pl.Int64).max()
    return windows.group_by("variant", "arm", "seed", maintain_order=True).agg(ticks=last + 1)


def _own_comments(run: Run) -> pl.LazyFrame:
    return with_weights(run.scan("comments").filter(origin="agent"), run["agents"], "author_id")


def _shares_of_forum(run: Run, codes: pl.DataFrame, records: Mapping[str, CodeRecord]) -> pl.DataFrame:
    """Return the rows of `metrics` that a forum would have, had its scenario named these codes."""
    labels, found = {name: record.labels for name, record in records.items()}, []
    for (variant,), arms in _forums(run).group_by("variant", maintain_order=True):
        own = codes.lazy().filter(variant=variant)
        per_seed = code_measures(own, _own_comments(run), labels, arms.select("arm", "seed"), arms["ticks"][0])
        pooled = with_pooled(pl.concat([per_seed, differences(per_seed, arms["arm"][0])]), _RECORDS)
        found.append(pooled.with_columns(variant=pl.lit(variant)))
    return pl.concat(found)


def _check_names(names: list[str]) -> None:
    """Refuse codes whose columns could not be told from each other, or from the sheet's own."""
    taken = {name: name for name in _SHOWN}
    for name in names:
        if (other := taken.get(column_name(name))) is not None:
            raise InputError(f"codes.{name}: on a sheet of labels, its column would be that of '{other}'. Rename it.")
        taken[column_name(name)] = name


def _read_sheet(path: Path, texts: pl.DataFrame, records: Mapping[str, CodeRecord], labelled_by: str) -> pl.DataFrame:
    """Return a sheet's labels as rows of `code_labels`. An unknown id or label, or a text's second row, is refused."""
    table = read_table(path, (*_SHOWN, *records))
    column, known = table.column("id"), set(texts.filter("counted")["id"])
    lines: dict[str, int] = {}
    found = []
    for row in table.rows:
        id_ = row[column].lower()
        if id_ not in known:
            raise row.error(f"no text here has the id {row[column]!r:.40}. Is it the sheet that --sample wrote for it?")
        if lines.setdefault(id_, row.line) != row.line:
            raise row.error(f"the id {id_} stands on line {lines[id_]} too. Keep one row for each text.")
        for name, record in records.items():
            if label := label_among(row[name], record.labels):
                found.append((id_, name, label))
            elif row[name].lower() not in _MISSING:
                raise row.error(f"{name} is {row[name]!r:.60}. Use {', '.join(record.labels)}, or leave it empty.")
    if not found:
        raise InputError(f"{path} has no label yet. Fill in the column of a code: {', '.join(records)}.")
    labels = pl.DataFrame(found, ["id", "code", "label"], orient="row")
    placed = labels.join(texts.select("id", *ITEM, "tick"), on="id").with_columns(labelled_by=pl.lit(labelled_by))
    return CODE_LABELS.conform(placed.sort("code", "id"))
