"""A kind of item that can be listed and opened, such as threads or agents."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from sim.report import blocks, wording
from sim.report.address import Address
from sim.report.blocks import Block
from sim.report.reader import RunReader, clipped
from storage.errors import InputError

Pages = Mapping[str, Sequence[Block | None]]


@dataclass(frozen=True)
class Listing:
    """The list of one place's items, and their pages."""

    name: str
    """The items, in the plural."""
    tables: Sequence[str]
    """A run has the shelf if it has one of these."""
    order: str
    """Which items come first, in words."""
    index: Callable[[RunReader, int], pl.LazyFrame]
    """A place's items in that order: a column `key`, one that names the item, and any others to show."""
    pages: Callable[[RunReader, Address, Sequence[str]], Pages]
    """The pages of several items, by key. A file holds many, so they are read together."""

    def exists(self, reader: RunReader) -> bool:
        """Say whether a run has such items."""
        return any(map(reader.has, self.tables))

    def page(self, reader: RunReader, at: Address) -> Iterator[Block | None]:
        """Yield one item's page, or a part of the list."""
        if at.key:
            if not (found := self.opened(reader, at, [at.key])):
                raise InputError(f"There is no '{at.key}' among the {self.name} of {reader.place_name(at.place)}.")
            yield from found[at.key]
            return
        index = self.index(reader, at.place)
        if at.find:
            index = index.filter(
                pl.any_horizontal(pl.col(pl.String).str.to_lowercase().str.contains(at.find.lower(), literal=True))
            )
        items, size = index.collect(), reader.limits.rows
        search = {
            "type": "search",
            "label": f"Find {self.name}",
            "value": at.find,
            "to": str(Address(at.view, at.place)),
        }
        yield from self.listing(reader, at, items.slice(at.start, size), len(items), search)
        yield blocks.pager(at, size, len(items))

    def opened(self, reader: RunReader, at: Address, keys: Sequence[str]) -> Pages:
        """Return the pages of several items, each under a way back to the list."""
        back = blocks.aside(
            blocks.link(f"← All {self.name}", Address(at.view, at.place)), f" · {reader.place_name(at.place)}"
        )
        return {key: [back, *page] for key, page in self.pages(reader, at, keys).items()}

    def listing(
        self, reader: RunReader, at: Address, items: pl.DataFrame, total: int, search: Block | None = None
    ) -> Iterator[Block | None]:
        """Yield a list of items, out of a total."""
        header = [name for name in items.columns if name != "key" and items[name].count()]
        rows: Iterator[list[blocks.Inline]] = (
            [blocks.link(name or key, replace(at, key=key, start=0, find="")), *map(_cell, others)]
            for key, name, *others in clipped(items.lazy().select("key", *header), 160).collect().iter_rows()
        )
        yield blocks.title(wording.capital(self.name))
        yield blocks.columns([reader.place_picker(at), search], "controls")
        which = wording.part_of(at.start, len(items), total, self.name)
        sample = "A sample: " if search is None and len(items) < total else ""
        yield blocks.aside(f"{sample}{which} of {reader.place_name(at.place)}, {self.order}.")
        yield blocks.table(header, rows, (name for name in header if items[name].dtype.is_numeric()))


def _cell(value: object) -> str:
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
