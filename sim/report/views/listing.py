"""Lists: of items that can be opened, such as threads or agents, and of the rows of any table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from sim.analysis import wording
from sim.analysis.reader import clipped
from sim.report import blocks
from sim.report.blocks import Address, Block
from sim.report.reader import PageReader
from storage.errors import InputError

Pages = Mapping[str, Sequence[Block | None]]
WANTED = "wanted"
"""A column that an index may have, and that is not shown. A file samples the items with its highest values first."""


@dataclass(frozen=True)
class Listing:
    """The list of one place's items, and their pages."""

    name: str
    """The items, in the plural."""
    tables: Sequence[str]
    """A run has the list if it has one of these."""
    order: str
    """Which items come first, in words."""
    index: Callable[[PageReader, int], pl.LazyFrame]
    """A place's items in that order: a column `key`, one that names the item, and any others to show."""
    pages: Callable[[PageReader, Address, Sequence[str]], Pages]
    """The pages of several items, by key. A file holds many, so they are read together."""
    sampled: int = 40
    """The most items that a file holds of each variant."""
    room: int = 500_000
    """How many bytes of a file they may take together."""

    def exists(self, reader: PageReader) -> bool:
        """Say whether a run has such items."""
        return any(map(reader.has, self.tables))

    def page(self, reader: PageReader, at: Address) -> Iterator[Block | None]:
        """Yield one item's page, or a part of the list."""
        if at.key:
            if not (found := self.opened(reader, at, [at.key])):
                raise InputError(f"There is no '{at.key}' among the {self.name} of {reader.place_name(at.place)}.")
            yield from found[at.key]
            return
        index = self.index(reader, at.place)
        if at.find:
            found_in = pl.col(pl.String).str.to_lowercase().str.contains(at.find.lower(), literal=True)
            index = index.filter(pl.any_horizontal(found_in))
        items, size, first = index.collect(), reader.limits.rows, str(Address(at.view, at.place))
        search = {"type": "search", "label": f"Find {self.name}", "value": at.find, "to": first}
        yield from self.listing(reader, at, items.slice(at.start, size), len(items), search)
        yield blocks.pager(at, size, len(items))

    def opened(self, reader: PageReader, at: Address, keys: Sequence[str]) -> Pages:
        """Return the pages of several items, each under a way back to the list."""
        to_list = blocks.link(f"← All {self.name}", Address(at.view, at.place))
        back = blocks.aside(to_list, f" · {reader.place_name(at.place)}")
        return {key: [back, *page] for key, page in self.pages(reader, at, keys).items()}

    def listing(
        self, reader: PageReader, at: Address, items: pl.DataFrame, total: int, search: Block | None = None
    ) -> Iterator[Block | None]:
        """Yield a list of items, out of a total."""
        header = [name for name in items.columns if name not in ("key", WANTED) and items[name].count()]
        table = blocks.frame(clipped(items.lazy().select(header), 160).collect())
        for key, row in zip(items["key"], table["rows"] if table else (), strict=True):
            row[0] = blocks.link(row[0] or key, replace(at, key=key, start=0, find=""))
        yield blocks.title(wording.capital(self.name))
        yield blocks.columns([reader.place_picker(at), search], "controls")
        which = wording.part_of(at.start, len(items), total, self.name)
        sample = "A sample: " if search is None and len(items) < total else ""
        yield blocks.aside(f"{sample}{which} of {reader.place_name(at.place)}, {self.order}.")
        yield table


def table_page(reader: PageReader, at: Address) -> Iterator[Block | None]:
    """Yield some rows of one table, without the columns that are empty in them."""
    name = at.key or reader.tables[0]
    if name not in reader.tables:
        raise InputError(f"This run has no rows in a table '{name}'.")
    total = reader.scan(name).select(pl.len()).collect().item()
    rows = reader.scan(name).slice(at.start, reader.limits.rows)
    rows = rows.with_columns(pl.col(pl.List(pl.String)).list.join(" | "))
    frame = clipped(rows, reader.limits.characters // 2).collect()
    header = [column.name for column in frame if column.count() and (reader.swept or column.name != "variant")]
    options = list(zip(reader.tables, table_addresses(reader), strict=True))
    which = wording.part_of(at.start, len(frame), total, "rows")
    yield blocks.title("Tables")
    yield blocks.picker("Table", options, Address(at.view, key=at.key))
    yield blocks.aside(f"{name}: {which}. codebook.md explains the columns.")
    yield blocks.frame(frame.select(header), lambda number: str(round(number, 3)))
    yield blocks.pager(at, reader.limits.rows, total)


def table_addresses(reader: PageReader) -> list[Address]:
    """Return where each table begins. The first is the view's own address."""
    return [Address("tables", key=name if place else "") for place, name in enumerate(reader.tables)]
