"""The committed ticks of an unfinished run, which lie in `parts/STREAM/LAST_TICK/TABLE.parquet`.

A part is written under another name and renamed once, so it is there whole or not at all. Its digests lie in it.
"""

import logging
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import polars as pl

from storage.digests import DIGESTS, MARK, SCHEMA, digests_of, first_difference
from storage.errors import InputError
from storage.tables import read_table

PARTS = "parts"

log = logging.getLogger("threadsim")


def parts_of(folder: Path, stream: str) -> list[Path]:
    """Return a stream's parts, in order."""
    return sorted((folder / PARTS / stream).glob("[0-9]*"))


def part_files(folder: Path, table: str) -> list[Path]:
    """Return the committed files of a table, in order of stream and tick."""
    return sorted((folder / PARTS).glob(f"*/[0-9]*/{table}.parquet"))


def empty_file(folder: Path, table: str) -> Path:
    """Return the file without rows that stands for a table until its first are committed."""
    return folder / PARTS / ".empty" / f"{table}.parquet"


def part_digests(folder: Path) -> pl.DataFrame:
    """Return the digests of all committed ticks."""
    return pl.concat([SCHEMA.to_frame(), *map(read_table, part_files(folder, DIGESTS))])


@dataclass(frozen=True)
class Part:
    """A stream's rows up to and including a tick, as the bytes of one parquet file for each table."""

    stream: str
    last_tick: int
    files: Mapping[str, bytes]

    @classmethod
    def of(cls, stream: str, last_tick: int, frames: Mapping[str, pl.DataFrame]) -> "Part":
        """Encode some tables."""
        files = {name: BytesIO() for name in frames}
        for name, frame in frames.items():
            frame.write_parquet(files[name], compression="lz4", statistics=False)
        return cls(stream, last_tick, {name: file.getvalue() for name, file in files.items()})

    def write(self, folder: Path) -> None:
        """Write it into a run folder, all or nothing."""
        scratch = folder / PARTS / self.stream / "writing"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        for name, content in self.files.items():
            (scratch / f"{name}.parquet").write_bytes(content)
        scratch.rename(scratch.with_name(f"{self.last_tick:09d}"))


def drop_parts(folder: Path) -> None:
    """Delete the parts, first moving them aside so that a kill leaves no stream with a gap."""
    dropped = folder / ".dropped"
    shutil.rmtree(dropped, ignore_errors=True)
    if (folder / PARTS).exists():
        shutil.rmtree((folder / PARTS).rename(dropped))


def drop_damaged_parts(folder: Path) -> None:
    """Cut each stream off before its first damaged or missing part. The journal can give the rest again."""
    for stream in sorted((folder / PARTS).glob("*/")):
        parts, first_tick = parts_of(folder, stream.name), -1
        for place, part in enumerate(parts):
            if damaged := _damaged_file(part, first_tick):
                log.warning("%s is damaged. Its ticks are made again from the journal, at no cost.", damaged)
                for later in reversed(parts[place:]):
                    shutil.rmtree(later)
                break
            first_tick = int(part.name) + 1


def _damaged_file(part: Path, first_tick: int) -> Path | None:
    file = part / f"{DIGESTS}.parquet"
    try:
        digests = read_table(file)
        if digests["tick"][0] != first_tick:
            return part.parent
        for (name,), recorded in digests.filter(pl.col("table") != MARK).partition_by("table", as_dict=True).items():
            file = part / f"{name}.parquet"
            if first_difference(recorded, digests_of(part.parent.name, (), {name: read_table(file)})):
                return file
    except InputError:
        return file
    return None
