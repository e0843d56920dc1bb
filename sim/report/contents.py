"""The views that a run has, and the page at each address.

Chooses the pages that the file holds, the same way every time, and keeps them within 10 MB.

The HTML that holds the report's style, its scripts and, in a file, its pages.
"""

import base64
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, TypeAlias

import jinja2
import orjson
import polars as pl
from markupsafe import Markup

from sim.analysis import wording
from sim.report import blocks
from sim.report.blocks import HOME, Address, Block
from sim.report.reader import PageReader
from sim.report.views import beliefs, codes, results
from sim.report.views import listing as tables
from sim.report.views.agents import AGENTS
from sim.report.views.listing import Listing
from sim.report.views.talks import CONVERSATIONS, DIALOGUES
from sim.report.views.threads import THREADS
from sim.report.views.trials import TRIALS
from storage.files import cache_dir, replacing

Answer: TypeAlias = dict[str, Any]
SHELVES = (THREADS, DIALOGUES, CONVERSATIONS, TRIALS, AGENTS)


@dataclass(frozen=True)
class Section:
    """One entry of the contents."""

    title: str
    exists: Callable[[PageReader], bool]
    page: Callable[[PageReader, Address], Iterable[Block | None]]
    by_place: bool = False
    """Whether each variant and seed has a page of its own."""


def _finished(reader: PageReader) -> bool:
    return reader.run.finished


VIEWS = {
    HOME: Section("Results", _finished, results.page),
    "time": Section("Over time", lambda reader: "tick" in reader.pooled["group_by"], results.over_time),
    "beliefs": Section("Beliefs", lambda reader: reader.has("beliefs"), beliefs.page, by_place=True),
    "codes": Section("Codes", codes.exists, codes.page, by_place=True),
    **{shelf.name: Section(wording.capital(shelf.name), shelf.exists, shelf.page) for shelf in SHELVES},
    "tables": Section("Tables", lambda reader: bool(reader.tables), tables.page),
    "methods": Section("Methods", _finished, results.methods_page),
}


def views_of(reader: PageReader) -> dict[str, Section]:
    """Return the views that have something to show."""
    return {name: view for name, view in VIEWS.items() if view.exists(reader)}


def masthead(reader: PageReader, views: Mapping[str, Section]) -> Answer:
    """Return what stands above every page: the run's name and the contents."""
    tabs = [blocks.link(view.title, Address(name)) for name, view in views.items()]
    return {"name": reader.run.path.resolve().name, "study": reader.study, "tabs": tabs}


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


def sampled_pages(reader: PageReader, views: Mapping[str, Section]) -> dict[str, list[Block]]:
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


def _shelved(reader: PageReader, shelf: Listing, place: int, places: int) -> Iterator[Page]:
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


_WEB = Path(__file__).parent / "web"


def shell(data: dict[str, object] | None = None, summary: str = "") -> str:
    """Return the page. Without `data` it asks the server that it came from; `summary` is shown without JavaScript."""
    # An import map of data addresses lets plain modules import each other inside one file, with no build step.
    modules = {
        f"report/{path.name}": "data:text/javascript;base64," + base64.b64encode(path.read_bytes()).decode()
        for path in sorted(_WEB.glob("*.js"))
    }
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_WEB), autoescape=True)
    return environment.get_template("page.html").render(
        served=data is None,
        summary=summary,
        data=Markup(as_json(data)),
        imports=Markup(as_json({"imports": modules})),
        style=Markup("".join(path.read_text("utf-8") for path in sorted(_WEB.glob("*.css")))),
        chart_library=Markup(_chart_library()),
    )


def _chart_library() -> str:
    """Return Vega-Lite as one script. Bundling takes seconds, so it is cached."""
    cached = cache_dir() / f"vega-{metadata.version('vl-convert-python')}.js"
    if not cached.exists():
        import vl_convert

        with replacing(cached) as scratch:
            notice = "/* Vega, Vega-Lite and Vega-Embed: (c) University of Washington, BSD-3-Clause. */\n"
            bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]  # Its stub lacks the default.
            scratch.write_text(notice + bundle, encoding="utf-8")
    return cached.read_text("utf-8")
