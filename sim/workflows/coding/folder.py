"""Where `threadsim code` keeps what it adds: in a run's own folder, or in one beside a corpus."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import orjson
import polars as pl

from crawlers.importer import open_corpus
from sim.metrics.definitions import metrics_codebook
from sim.runtime.codebook import RECORDS, CodeRecord
from sim.studies.added_codes import CODING, FORMAT_VERSION, HEADING, read_coding, with_added_codes
from sim.workflows.coding.texts import texts_of_corpus, texts_of_run
from storage.errors import InputError
from storage.files import replacing, write_manifest
from storage.run import load_run
from storage.run_folder import MANIFEST, RunFolder, held
from storage.schemas.codes import ADDED_CODES, CODE_METRICS, CODES
from storage.tables import Table, codebook


class CodingFolder:
    """The texts of a run or a corpus, and the codes that they have so far.

    A corpus's own folder is left alone, since its content is part of the identity of every run made from it.
    """

    def __init__(self, source: Path, out: Path | None = None) -> None:
        if not source.exists():
            raise InputError(f"{source} does not exist. Name a run's folder or a corpus.")
        self.run = load_run(source) if (source / MANIFEST).is_file() else None
        if self.run and out:
            raise InputError("--out is for a corpus. A run's codes go into its own folder.")
        coded_before = self.run or (source / CODING).is_file()
        self.path = source if coded_before else out or source.resolve().with_name(f"{source.resolve().stem}-codes")
        self._manifest = read_coding(self.path)
        self._corpus = None if self.run else Path(self._manifest["corpus"]) if coded_before else source.resolve()
        if self._corpus and self._manifest.get("corpus", str(self._corpus)) != str(self._corpus):
            raise InputError(f"{self.path} holds the codes of {self._manifest['corpus']}. Name another with --out.")
        self.texts = texts_of_run(self.run) if self.run else texts_of_corpus(open_corpus([self._corpus or source]))
        lines = (self.path / RECORDS).read_bytes().splitlines() if (self.path / RECORDS).is_file() else []
        self.own = {record["name"]: CodeRecord.read(record) for record in map(orjson.loads, lines)}
        """The codes that the run's scenario gave."""
        self.added = {record["name"]: CodeRecord.read(record) for record in self._manifest.get("codes", ())}
        self.table = ADDED_CODES if self.own else CODES

    @property
    def records(self) -> dict[str, CodeRecord]:
        """Every code, by name."""
        return self.own | self.added

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other processes out of the folder."""
        with held(self.path, MANIFEST if self.run else CODING, "coding"):
            if not self.run:
                self._write_manifest()
            yield

    def read(self, table: Table) -> pl.DataFrame:
        """Return a table, which is empty until it has been written."""
        file = self.path / f"{table.name}.parquet"
        return pl.read_parquet(file, glob=False) if file.is_file() else table.frame()

    def codes(self) -> pl.DataFrame:
        """Return the rows of every code."""
        return pl.concat([self.read(CODES), self.read(ADDED_CODES)])

    def write(self, tables: Mapping[Table, pl.DataFrame], headline: Sequence[str], notes: Sequence[str]) -> None:
        """Write the added tables and their part of the codebook, and name them in the run's `run.json`."""
        for table, frame in tables.items():
            with replacing(self.path / f"{table.name}.parquet") as scratch:
                table.conform(frame).write_parquet(scratch)
        self._explain(tables)
        earlier = dict(self._manifest)
        self._write_manifest(headline=list(headline), notes=list(notes))
        if self.run:
            folder = RunFolder(self.path)
            kept = {
                field: [value for value in folder.manifest[field] if value not in earlier.get(field, ())]
                for field in ("tables", "headline", "notes")
            }
            folder.describe(**with_added_codes(self.path, self.own, **kept))

    def _explain(self, tables: Mapping[Table, pl.DataFrame]) -> None:
        page = self.path / "codebook.md"
        before = page.read_text("utf-8").partition(HEADING)[0] if page.is_file() else ""
        study = self.run.info["scenario"]["study"] if self.run else "corpus"
        metrics = metrics_codebook(tables[CODE_METRICS]["metric"].unique(maintain_order=True), study)
        with replacing(page) as scratch:
            scratch.write_text(before + HEADING + codebook(tables).partition("\n")[2] + metrics, encoding="utf-8")

    def _write_manifest(self, **fields: object) -> None:
        source = {"corpus": str(self._corpus)} if self._corpus else {}
        codes = [asdict(record) for record in self.added.values()]
        self._manifest |= {"format_version": FORMAT_VERSION, **source, "codes": codes, **fields}
        write_manifest(self.path / CODING, self._manifest)
