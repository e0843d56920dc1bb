"""The committed ticks of an unfinished run, which lie in `parts/STREAM/LAST_TICK/TABLE.parquet`.

A part is there whole or not at all. It holds a digest of each tick's rows, by which a later pass knows whether the tick
has come out the same. Each stream also has a plan, from which a reader can tell how far it has come.
"""

import json
import logging
import math
import shutil
import socket
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from hashlib import blake2b
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import polars as pl
import psutil

from storage.errors import InputError
from storage.files import write_manifest
from storage.tables import INTEGER, NUMBER, TEXT, read_table

DIGESTS = "digests"
SCHEMA = pl.Schema({"stream": TEXT, "tick": INTEGER, "table": TEXT, "hash": TEXT, "total": NUMBER})
_TICK_MARK = ""
UNREPEATABLE = ("latency",)
_KNOWN = ("tick", "variant", "seed", "arm")
PARTS = "parts"
_PLAN = "plan.json"

log = logging.getLogger("threadsim")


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


def parts_of(folder: Path, stream: str) -> list[Path]:
    """Return a stream's parts, in order."""
    return sorted((folder / PARTS / stream).glob("[0-9]*"))


def part_files(folder: Path, table: str) -> list[Path]:
    """Return the committed files of a table, in order of stream and tick."""
    return sorted((folder / PARTS).glob(f"*/[0-9]*/{table}.parquet"))


def empty_file(folder: Path, table: str) -> Path:
    """Return the file without rows that stands for a table until its first are committed."""
    return folder / PARTS / ".empty" / f"{table}.parquet"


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
        for (name,), recorded in digests.filter(pl.col("table") != _TICK_MARK).group_by("table", maintain_order=True):
            file = part / f"{name}.parquet"
            if first_difference(recorded, digests_of(part.parent.name, (), {name: read_table(file)})):
                return file
    except InputError:
        return file
    return None


class Difference(NamedTuple):
    """The first tick that came out differently, and in which tables."""

    tick: int
    tables: list[str]


def digests_of(stream: str, ticks: Iterable[int], frames: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """Return a row for each tick and table, which depends on no other tick. A row without a table marks each tick."""
    rows = [(stream, tick, name, *digest) for name, frame in frames.items() for tick, *digest in _by_tick(frame)]
    marks = [(stream, tick, _TICK_MARK, "", 0.0) for tick in ticks]
    return pl.DataFrame([*marks, *rows], SCHEMA, orient="row").sort("tick", "table")


def _by_tick(frame: pl.DataFrame) -> Iterator[tuple[int, str, float]]:
    """Fractions are summed, not hashed: their last bits differ between processors, and any rounding has edges."""
    values = frame.drop(*_KNOWN, *UNREPEATABLE, strict=False).schema
    fractions = [name for name, dtype in values.items() if dtype.is_float()]
    exact = [pl.col(name).is_finite() if name in fractions else pl.col(name).to_physical() for name in values]
    # Weights that differ by row and column show values that have only changed places.
    weighted = [
        pl.when(pl.col(name).is_finite()).then(pl.col(name).arcsinh() * (pl.int_range(pl.len()) + place + 1).sin())
        for place, name in enumerate(fractions)
    ]
    packed = pl.struct(column.alias(str(place)) for place, column in enumerate(exact)).struct.json_encode()
    ticks = frame.with_columns(_packed=packed).group_by("tick")
    totals = (column.sum().alias(f"_{place}") for place, column in enumerate(weighted))
    for tick, text, *sums in ticks.agg(pl.col("_packed").str.join(), *totals).iter_rows():
        yield tick, blake2b(text.encode(), digest_size=8).hexdigest(), math.fsum(sums)


def first_difference(before: pl.DataFrame, now: pl.DataFrame) -> Difference | None:
    """Compare the digests of the same ticks of one stream."""
    both = before.join(now, on=["tick", "table"], how="full", coalesce=True, suffix="_now")
    apart = (pl.col("total") - pl.col("total_now")).abs() > 1e-3
    changed = both.filter(pl.col("hash").ne_missing(pl.col("hash_now")) | apart)
    first = changed.filter(pl.col("tick") == pl.min("tick"))
    return Difference(first["tick"][0], sorted(first["table"])) if len(first) else None


@dataclass(frozen=True)
class Plan:
    """One start of one stream. It goes with the parts when the run finishes."""

    ticks: int
    committed: int
    """How many of them earlier starts had committed."""
    began: float
    """Seconds since 1970."""
    host: str
    pid: int
    replicate: str = ""
    replicates: int = 1
    """How many the run has, with those that wait their turn."""

    @property
    def alive(self) -> bool:
        """Whether its process still runs. One on another machine is taken to."""
        if self.host != socket.gethostname():
            return True
        try:
            return bool(psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return False


def write_plan(folder: Path, stream: str, ticks: int, committed: int, replicate: str, replicates: int) -> None:
    """Note that this process begins a stream."""
    plan = Plan(ticks, committed, time.time(), socket.gethostname(), psutil.Process().pid, replicate, replicates)
    (folder / PARTS / stream).mkdir(parents=True, exist_ok=True)
    write_manifest(folder / PARTS / stream / _PLAN, asdict(plan))


def read_plan(folder: Path, stream: str) -> Plan | None:
    """Return a stream's latest plan, if it has one."""
    try:
        return Plan(**json.loads((folder / PARTS / stream / _PLAN).read_bytes()))
    except (FileNotFoundError, ValueError):
        return None
