"""Chooses the pages that the file holds, the same way every time, and keeps them within 10 MB."""

from collections.abc import Iterable, Iterator, Mapping

import orjson
import polars as pl

from sim.report import blocks
from sim.report.address import HOME, Address
from sim.report.blocks import Block
from sim.report.contents import SHELVES, Section
from sim.report.reader import RunReader
from sim.report.views import tables
from sim.report.views.shelf import Listing

_VARIANTS = 4
_SHELVES = {"threads": (30, 2_400_000), "agents": (40, 1_500_000)}
"""How many items of a shelf each variant gets, and how many bytes all of them together."""
_OTHER_SHELF = (40, 500_000)
_VIEWS = {HOME: 600_000, "time": 1_100_000, "beliefs": 900_000}
_OTHER_VIEW, _ALL_TABLES = 300_000, 400_000

Page = tuple[Address, list[Block]]


def as_json(data: object) -> str:
    """Return JSON in which no text can end the element that holds it."""
    return orjson.dumps(data).decode().replace("<", "\\u003c")


def sampled_pages(reader: RunReader, views: Mapping[str, Section]) -> dict[str, list[Block]]:
    """Return pages by their address. Items come from the first seed of the first variants."""
    places = list(range(0, len(reader.places), len(reader.scenario["seeds"])))[:_VARIANTS]
    shelves = {shelf.name: shelf for shelf in SHELVES}
    pages: dict[Address, list[Block]] = {}
    for name, view in views.items():
        if name in shelves:
            pages |= dict(page for place in places for page in _shelved(reader, shelves[name], place, len(places)))
        elif name == "tables":
            share = _ALL_TABLES // len(reader.tables)
            pages |= {at: _within(view.page(reader, at), share) for at in tables.addresses(reader)}
        else:
            own = [Address(name, place) for place in (places if view.by_place else [0])]
            pages |= {at: _within(view.page(reader, at), _VIEWS.get(name, _OTHER_VIEW) // len(own)) for at in own}
    return {str(at): page for at, page in pages.items()}


def _shelved(reader: RunReader, shelf: Listing, place: int, places: int) -> Iterator[Page]:
    most, size = _SHELVES.get(shelf.name, _OTHER_SHELF)
    at, index, room, kept = Address(shelf.name, place), shelf.index(reader, place).collect(), size // places, []
    keys = index["key"].head(most).to_list()
    opened = shelf.opened(reader, at, keys)
    for key in filter(opened.__contains__, keys):
        page = blocks.present(opened[key])
        if (needed := _size(page)) <= room:
            room -= needed
            kept.append(key)
            yield Address(shelf.name, place, key), page
    yield at, blocks.present(shelf.listing(reader, at, index.filter(pl.col("key").is_in(kept)), len(index)))


def _within(page: Iterable[Block | None], room: int) -> list[Block]:
    """Return the blocks that fit a number of bytes, and say so if any did not."""
    whole, kept = blocks.present(page), []
    for block in whole:
        if (needed := _size(block)) <= room:
            room -= needed
            kept.append(block)
    cut = blocks.text("Part of this page was too large for the file. `threadsim watch` shows all of it.", style="note")
    return kept if len(kept) == len(whole) else [*kept, cut]


def _size(data: object) -> int:
    return len(as_json(data).encode())
