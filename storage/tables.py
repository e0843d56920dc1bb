"""A table is a name and typed, explained columns. Writers and the codebook both work from it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar

import polars as pl

from storage.errors import InputError

Row: TypeAlias = dict[str, Any]
Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)

TEXT, INTEGER, NUMBER, FLAG = pl.String(), pl.Int64(), pl.Float64(), pl.Boolean()
TIME, TEXTS = pl.Datetime("us", "UTC"), pl.List(pl.String())


class Column(NamedTuple):
    """A column's type, and what it means to someone who reads the data."""

    dtype: pl.DataType
    meaning: str


@dataclass(frozen=True)
class Table:
    """The schema of one parquet file. A copy, such as one that has come from an actor, equals its original."""

    name: str
    meaning: str
    columns: Mapping[str, Column] = field(hash=False)

    @cached_property
    def schema(self) -> pl.Schema:
        """The columns' types, in order."""
        return pl.Schema({name: column.dtype for name, column in self.columns.items()})

    def frame(self, rows: Sequence[Row] = ()) -> pl.DataFrame:
        """Build a frame from rows. A column that a row leaves out is null."""
        return pl.DataFrame(rows, schema=self.schema)

    def conform(self, frame: Frame) -> Frame:
        """Give a frame exactly this table's columns, with nulls for those that it lacks."""
        present = frame.collect_schema()
        absent = [pl.lit(None).alias(name) for name in self.columns if name not in present]
        return frame.with_columns(absent).select(pl.col(n).cast(dtype) for n, dtype in self.schema.items())


def read_table(file: Path, mend: str = "") -> pl.DataFrame:
    """Read a parquet file that Threadsim wrote. `mend` says what to do if it is damaged or gone."""
    try:
        return pl.read_parquet(file, glob=False)
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise InputError(f"{file} is {'damaged' if file.exists() else 'missing'}. {mend}".strip()) from None


def codebook(tables: Iterable[Table]) -> str:
    """Return a Markdown page that explains every column of the tables."""
    lines = ["# Codebook"]
    for table in tables:
        lines += ["", f"## {table.name}", "", table.meaning, "", "| Column | Type | Meaning |", "|---|---|---|"]
        lines += [f"| `{n}` | {c.dtype.base_type()} | {c.meaning} |" for n, c in table.columns.items()]
    return "\n".join(lines) + "\n"
