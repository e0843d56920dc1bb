"""The run folder, for those who read it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from storage.errors import InputError, suggest
from storage.files import read_manifest
from storage.parts import empty_file, part_files
from storage.run_folder import FORMAT_VERSION, MANIFEST
from storage.tables import read_table


@dataclass(frozen=True)
class Run:
    """A run's tables, finished or not. `run["comments"]` reads one as a Polars frame."""

    path: Path
    info: dict[str, Any]
    """What `run.json` holds: the status, the resolved scenario, the versions."""

    @property
    def finished(self) -> bool:
        """Whether the run reached its end. If not, its tables hold the ticks committed so far."""
        return bool(self.info["status"] == "finished")

    @property
    def tables(self) -> list[str]:
        """The names of the tables that can be read."""
        return [name for name in self.info["tables"] if self._files(name)]

    def scan(self, table: str) -> pl.LazyFrame:
        """Return a table as a lazy frame, for runs that are larger than memory."""
        if table not in self.tables:
            raise InputError(f"The run {self.path} has no table '{table}'. {suggest(table, self.tables)}")
        with self._naming_damage(table):
            frame = pl.scan_parquet(self._files(table), glob=False)
            frame.collect_schema()
        return frame

    def __getitem__(self, table: str) -> pl.DataFrame:
        frame = self.scan(table)
        with self._naming_damage(table):
            return frame.collect()

    @contextmanager
    def _naming_damage(self, table: str) -> Iterator[None]:
        try:
            yield
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
            again = f"`threadsim run {self.path}{' --replay' if self.finished else ''}`"
            for file in self._files(table):
                read_table(file, f"{again} makes it again from the journal, at no cost.")
            raise

    def _files(self, table: str) -> list[Path]:
        if self.finished:
            return [self.path / f"{table}.parquet"]
        empty = empty_file(self.path, table)
        return part_files(self.path, table) or ([empty] if empty.exists() else [])


def load_run(folder: str | PathLike[str]) -> Run:
    """Open a run folder for reading. Raise an InputError if it is none, or a later release wrote it."""
    path = Path(folder)
    if not (path / MANIFEST).is_file():
        raise InputError(f"{path} is not a run folder: it has no {MANIFEST}.")
    return Run(path, read_manifest(path / MANIFEST, newest=FORMAT_VERSION))
