"""The views that a run has, the sample of their pages that a file holds within 10 MB, and the HTML around them."""

import base64
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2
import orjson
from markupsafe import Markup

from sim.report import blocks
from sim.report.blocks import HOME, Address, Block
from sim.report.reader import CODE_TABLES, PageReader, among
from sim.report.views import beliefs, listing, results
from sim.report.views.agents import AGENTS
from sim.report.views.talks import CONVERSATIONS, DIALOGUES
from sim.report.views.threads import THREADS
from sim.report.views.trials import TRIALS
from storage.errors import InputError
from storage.files import cache_dir, replacing
from storage.run import Run

_WEB = Path(__file__).parent / "web"
_VARIANTS_IN_A_FILE = 4
_ROOM = 8_600_000
"""The bytes of a file that are left for pages, beside the scripts."""
_LISTINGS = {one.name: one for one in (THREADS, DIALOGUES, CONVERSATIONS, TRIALS, AGENTS)}


@dataclass(frozen=True)
class View:
    """One entry of the contents."""

    title: str
    exists: Callable[[PageReader], bool]
    page: Callable[[PageReader, Address], Iterable[Block | None]]
    room: int = 300_000
    """How many bytes of a file its pages may take together. Agents take what all others leave."""
    by_place: bool = False
    """Whether each variant and seed has a page of its own."""


VIEWS = {
    HOME: View("Results", lambda reader: reader.run.finished, results.page, 600_000),
    "time": View("Over time", lambda reader: "tick" in reader.pooled["group_by"], results.over_time, 1_100_000),
    "beliefs": View("Beliefs", lambda reader: reader.has("beliefs"), beliefs.page, 1_400_000, by_place=True),
    "codes": View("Codes", lambda reader: any(map(reader.has, CODE_TABLES)), results.codes_page, by_place=True),
    "stress": View("Stress", lambda reader: reader.has("stress"), results.stress_page),
    **{name: View(name.capitalize(), one.exists, one.page, one.room, by_place=True) for name, one in _LISTINGS.items()},
    "tables": View("Tables", lambda reader: bool(reader.tables), listing.table_page, 400_000),
    "methods": View("Methods", lambda reader: reader.run.finished, results.methods_page),
}


def views_of(reader: PageReader) -> dict[str, View]:
    """Return the views that have something to show."""
    return {name: view for name, view in VIEWS.items() if view.exists(reader)}


def masthead(reader: PageReader, views: Mapping[str, View]) -> dict[str, Any]:
    """Return what stands above every page: the run's name and the contents."""
    tabs = [blocks.link(view.title, Address(name)) for name, view in views.items()]
    return {"name": reader.run.path.resolve().name, "tabs": tabs, "study": reader.study}


def write_report(run: Run, path: Path | None = None) -> Path:
    """Write a finished run's report as one offline file, by default into its folder, and return where it is.

    Its items come from the first seed of the first variants.
    """
    if not run.finished:
        raise InputError(
            f"The run {run.path} is not finished. Run its command again to finish it, or see it with `threadsim watch`."
        )
    reader, path = PageReader(run), path or run.path / "report.html"
    views = views_of(reader)
    places = range(0, len(reader.places), len(reader.scenario["seeds"]))[:_VARIANTS_IN_A_FILE]
    pages: dict[str, list[Block]] = {}
    for name, view in sorted(views.items(), key=lambda entry: entry[0] == AGENTS.name):
        addresses = [Address(name, place) for place in (places if view.by_place else [0])]
        if name == "tables":
            addresses = listing.table_addresses(reader)
        room = (_ROOM - len(_as_json(pages).encode()) if name == AGENTS.name else view.room) // len(addresses)
        for at in addresses:
            if name in _LISTINGS:
                pages |= _sampled_items(reader, at, room)
            else:
                pages[str(at)] = _cut_to(view.page(reader, at), room)
    with replacing(path) as scratch:
        scratch.write_text(shell({**masthead(reader, views), "pages": pages}, pages[HOME][0]["text"]), encoding="utf-8")
    return path


def _sampled_items(reader: PageReader, at: Address, room: int) -> dict[str, list[Block]]:
    items = _LISTINGS[at.view]
    index = items.index(reader, at.place).collect()
    ranked = index.sort(listing.WANTED, descending=True, maintain_order=True) if listing.WANTED in index else index
    keys = ranked["key"].head(items.sampled).to_list()
    opened = items.opened(reader, at, keys)
    kept = _fitting({key: blocks.present(opened[key]) for key in keys if key in opened}, room)
    pages = {str(Address(at.view, at.place, key)): page for key, page in kept.items()}
    pages[str(at)] = blocks.present(items.listing(reader, at, index.filter(among("key", kept)), len(index)))
    return pages


def _cut_to(page: Iterable[Block | None], room: int) -> list[Block]:
    whole = blocks.present(page)
    kept = list(_fitting(dict(enumerate(whole)), room).values())
    cut = blocks.text("Part of this page was too large for the file. `threadsim watch` shows all of it.", style="note")
    return kept if len(kept) == len(whole) else [*kept, cut]


def _fitting(parts: Mapping[Any, Any], room: int) -> dict[Any, Any]:
    """Keep each part, in order, that still fits a number of bytes."""
    kept = {}
    for key, part in parts.items():
        needed = len(_as_json(part).encode())
        if needed <= room:
            room -= needed
            kept[key] = part
    return kept


def _as_json(data: object) -> str:
    """Return JSON in which no text can end the element that holds it."""
    return orjson.dumps(data).decode().replace("<", "\\u003c")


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
        data=Markup(_as_json(data)),
        imports=Markup(_as_json({"imports": modules})),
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
