"""The rows of every table, as they are stored."""

from collections.abc import Iterator

import polars as pl

from sim.report import blocks, wording
from sim.report.address import Address
from sim.report.blocks import Block
from sim.report.reader import RunReader, clipped
from storage.errors import InputError


def page(reader: RunReader, at: Address) -> Iterator[Block | None]:
    """Yield some rows of one table, without the columns that are empty in them."""
    name = at.key or reader.tables[0]
    if name not in reader.tables:
        raise InputError(f"This run has no rows in a table '{name}'.")
    total = reader.scan(name).select(pl.len()).collect().item()
    rows = (
        reader.scan(name).slice(at.start, reader.limits.rows).with_columns(pl.col(pl.List(pl.String)).list.join(" | "))
    )
    frame = clipped(rows, reader.limits.characters // 2).collect()
    lone_variant = len(reader.info["variants"]) == 1
    header = [c.name for c in frame if c.count() and not (c.name == "variant" and lone_variant)]
    yield blocks.title("Tables")
    yield blocks.picker("Table", list(zip(reader.tables, addresses(reader), strict=True)), Address(at.view, key=at.key))
    yield blocks.aside(
        f"{name}: {wording.part_of(at.start, len(frame), total, 'rows')}. codebook.md explains the columns."
    )
    cells = (map(_cell, row) for row in frame.select(header).iter_rows())
    yield blocks.table(header, map(list, cells), (name for name in header if frame[name].dtype.is_numeric()))
    yield blocks.pager(at, reader.limits.rows, total)


def addresses(reader: RunReader) -> list[Address]:
    """Return where each table begins. The first is the view's own address."""
    return [Address("tables", key=name if place else "") for place, name in enumerate(reader.tables)]


def _cell(value: object) -> str:
    return "" if value is None else str(round(value, 3) if isinstance(value, float) else value)
