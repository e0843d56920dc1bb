"""The run folder, for the process that writes it.

While a run is unfinished its rows lie in parts. Finishing joins the parts into one file per table.
"""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import polars as pl

from storage.errors import InputError, RunStoppedError
from storage.files import read_manifest, register_run, replacing, write_manifest
from storage.parts import DIGESTS, PARTS, SCHEMA, Difference, drop_damaged_parts, empty_file, part_files, parts_of
from storage.tables import Table, codebook, read_table

FORMAT_VERSION = 1
MANIFEST = "run.json"
JOURNAL = "journal.sqlite"
SCENARIO = "scenario.yaml"

_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


class RunFolder:
    """A run folder that this process has to itself."""

    def __init__(self, path: Path) -> None:
        self.path = path
        manifest = path / MANIFEST
        self.manifest = read_manifest(manifest, newest=FORMAT_VERSION) if manifest.exists() else {}
        self._expected: dict[str, pl.DataFrame] = {}

    @property
    def finished(self) -> bool:
        """Whether the run has reached its end before."""
        return self.manifest.get("status") == "finished"

    def recover(self) -> None:
        """Clear what a killed run has left, and hold all that follows to the ticks that are recorded."""
        for scratch in self.path.glob(".*.[0-9]*"):
            if scratch.is_file() and scratch.suffix[1:].isdigit():
                scratch.unlink()
        shutil.rmtree(self.path / ".dropped", ignore_errors=True)
        if self.finished:
            self.drop_parts()
            digests = read_table(self.path / f"{DIGESTS}.parquet", f"For a new run from its answers, {mend(self.path)}")
        else:
            drop_damaged_parts(self.path)
            digests = _digests(part_files(self.path, DIGESTS))
        self._expected = {stream: own for (stream,), own in digests.partition_by("stream", as_dict=True).items()}

    @property
    def recorded_ticks(self) -> int:
        """How many ticks the furthest stream had behind it when this start began."""
        return max((digests["tick"][-1] + 1 for digests in self._expected.values()), default=0)

    def describe(self, **fields: Any) -> None:
        """Set fields of `run.json`."""
        self.manifest = {"format_version": FORMAT_VERSION, **self.manifest, **fields}
        write_manifest(self.path / MANIFEST, self.manifest)

    def begin(self, tables: Sequence[Table], **fields: Any) -> None:
        """Mark the run as running, with tables that can be read before they have rows."""
        self.describe(status="running", tables=[table.name for table in tables], **fields)
        for table in tables:
            file = empty_file(self.path, table.name)
            file.parent.mkdir(parents=True, exist_ok=True)
            with replacing(file) as scratch:
                table.frame().write_parquet(scratch)

    def last_tick(self, stream: str) -> int:
        """Return the last tick that a stream has committed, or -1."""
        return max((int(part.name) for part in parts_of(self.path, stream)), default=-1)

    def recorded_digests(self, stream: str) -> pl.DataFrame:
        """Return the digests that a stream must repeat: those of the finished run, or else of its committed ticks."""
        if self.finished:
            return self._expected.get(stream, SCHEMA.to_frame())
        return _digests(part / f"{DIGESTS}.parquet" for part in parts_of(self.path, stream))

    def committed(self, table: Table) -> pl.LazyFrame:
        """Return all committed rows of a table."""
        parts = part_files(self.path, table.name)
        return pl.scan_parquet(parts, glob=False) if parts else table.frame().lazy()

    def write_tables(self, tables: Mapping[Table, pl.LazyFrame]) -> None:
        """Write one file per table."""
        for table, frame in tables.items():
            with replacing(self.path / f"{table.name}.parquet") as scratch:
                table.conform(frame).sink_parquet(scratch)

    def finish(self, tables: Mapping[Table, pl.LazyFrame], appendix: str, /, **fields: Any) -> None:
        """Write one file per table and the codebook with its appendix, mark the run finished, and drop the parts.

        The `fields` go into `run.json`. Their `tables` also names those that other commands have added.
        """
        self.write_tables(tables)
        with replacing(self.path / f"{DIGESTS}.parquet") as scratch:
            _digests(part_files(self.path, DIGESTS)).write_parquet(scratch)
        (self.path / "codebook.md").write_text(codebook(tables) + appendix, encoding="utf-8")
        self.describe(status="finished", **fields)
        self.drop_parts()

    def drop_parts(self) -> None:
        """Delete all committed ticks, first moving them aside so that a kill leaves no stream with a gap."""
        dropped = self.path / ".dropped"
        shutil.rmtree(dropped, ignore_errors=True)
        if (self.path / PARTS).exists():
            shutil.rmtree((self.path / PARTS).rename(dropped))


def _digests(files: Iterable[Path]) -> pl.DataFrame:
    return pl.concat([SCHEMA.to_frame(), *map(read_table, files)])


def mend(original: Path) -> str:
    """Return the end of a sentence on how to begin again without paying again."""
    return f"add `--from {original}` and name a new folder with --out."


def diverged(original: Path, stream: str, found: Difference) -> InputError:
    """Return the error for a tick that has come out differently than before."""
    when = f"Tick {found.tick}" if found.tick >= 0 else "The start"
    return InputError(
        f"{when} of '{stream.rpartition('-')[0]}' has come out differently than {original} recorded it, in: "
        f"{', '.join(found.tables)}. Either the journal has lost answers, or something that the run uses has changed, "
        "such as a module that a plugin imports, or the pseudonym key. The recorded rows are untouched. Restore what "
        f"has changed, or, for a new run from the answers that are left, {mend(original)}"
    )


@contextmanager
def held(path: Path, manifest: str = MANIFEST, kind: str = "run") -> Iterator[None]:
    """Keep other processes out of a folder that is new, or that has a manifest of this name."""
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
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        # Polars says that the disk is full in words, and in several kinds of error.
        cause = next((words for words in _NO_ROOM if words in str(error)), None)
        if not cause:
            raise
        raise RunStoppedError(
            f"Cannot write to {path}: {cause.lower()}. Free some space, then run the same command again."
        ) from None
    finally:
        lock.release()
