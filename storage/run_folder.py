"""The run folder, for the process that writes it.

While a run is unfinished its rows lie in `parts/STREAM/LAST_TICK/TABLE.parquet`. A part is written under
another name and renamed once, so it is there whole or not at all. Finishing joins the parts into one file
per table.
"""

import errno
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import polars as pl

from storage.errors import InputError, RunStoppedError
from storage.files import read_manifest, register_run, replacing, write_manifest
from storage.tables import Table, codebook

FORMAT_VERSION = 1
MANIFEST = "run.json"
JOURNAL = "journal.sqlite"
PARTS = "parts"

_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


class RunFolder:
    """A run folder that this process has to itself."""

    def __init__(self, path: Path) -> None:
        self.path = path
        manifest = path / MANIFEST
        self.manifest = read_manifest(manifest, newest=FORMAT_VERSION) if manifest.exists() else {}

    def describe(self, **fields: Any) -> None:
        """Set fields of `run.json`."""
        self.manifest = {"format_version": FORMAT_VERSION, **self.manifest, **fields}
        write_manifest(self.path / MANIFEST, self.manifest)

    def last_tick(self, stream: str) -> int:
        """Return the last tick that a stream has committed, or -1."""
        return max((int(part.name) for part in (self.path / PARTS / stream).glob("[0-9]*")), default=-1)

    def commit(self, stream: str, last_tick: int, frames: Mapping[str, pl.DataFrame]) -> None:
        """Write a stream's rows up to and including a tick, all or nothing."""
        scratch = self.path / PARTS / stream / "writing"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        for name, frame in frames.items():
            frame.write_parquet(scratch / f"{name}.parquet", compression="lz4", statistics=False)
        scratch.rename(scratch.with_name(f"{last_tick:09d}"))

    def committed(self, table: Table) -> pl.LazyFrame:
        """Return all committed rows of a table."""
        parts = part_files(self.path, table.name)
        return pl.scan_parquet(parts, glob=False) if parts else table.frame().lazy()

    def finish(self, tables: Mapping[Table, pl.LazyFrame], appendix: str = "", **fields: Any) -> None:
        """Write one file per table and the codebook with its appendix, mark the run finished, and drop the parts."""
        for table, frame in tables.items():
            with replacing(self.path / f"{table.name}.parquet") as scratch:
                table.conform(frame).sink_parquet(scratch)
        (self.path / "codebook.md").write_text(codebook(tables) + appendix, encoding="utf-8")
        self.describe(status="finished", tables=[table.name for table in tables], **fields)
        self.drop_parts()

    def drop_parts(self) -> None:
        """Delete the parts, first moving them aside so that a kill leaves no stream with a gap."""
        dropped = self.path / ".dropped"
        shutil.rmtree(dropped, ignore_errors=True)
        if (self.path / PARTS).exists():
            shutil.rmtree((self.path / PARTS).rename(dropped))


def part_files(folder: Path, table: str) -> list[Path]:
    """Return the committed files of a table, in order of stream and tick."""
    return sorted((folder / PARTS).glob(f"*/[0-9]*/{table}.parquet"))


@contextmanager
def claim(path: Path) -> Iterator[RunFolder]:
    """Open a new or an existing run folder, and keep other processes out of it."""
    with held(path):
        yield RunFolder(path)


@contextmanager
def held(path: Path, manifest: str = MANIFEST, kind: str = "run") -> Iterator[None]:
    """Keep other processes out of a folder that is new, or that has a manifest of this name.

    Raises:
        InputError: The folder holds something else, cannot be created, or is in use.
    """
    if path.is_file() or (not (path / manifest).exists() and any(path.glob("[!.]*"))):
        raise InputError(f"{path} exists and is not a {kind} folder. Name a new or an empty one with --out.")
    lock = filelock.FileLock(path / ".lock", timeout=0)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another run is using {path}. Wait for it, or name another with --out.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}. Name another with --out.") from None
    try:
        register_run(path)
        with _stopping_when_full(path):
            yield
    finally:
        lock.release()


@contextmanager
def _stopping_when_full(path: Path) -> Iterator[None]:
    """Stop the run if the disk is full. Polars says so in words, and in several kinds of error."""
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        if not (cause := next(filter(str(error).__contains__, _NO_ROOM), None)):
            raise
        raise RunStoppedError(
            f"Cannot write to {path}: {cause.lower()}. Free some space, then run the same command again."
        ) from None
