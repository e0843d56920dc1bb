"""The views that a run has, and the page at each address."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from sim.report import blocks, wording
from sim.report.address import HOME, Address
from sim.report.blocks import Block
from sim.report.reader import Reader
from sim.report.views import beliefs, codes, methods, over_time, results, tables
from sim.report.views.agents import AGENTS
from sim.report.views.talks import CONVERSATIONS, DIALOGUES
from sim.report.views.threads import THREADS
from sim.report.views.trials import TRIALS

Answer: TypeAlias = dict[str, Any]
SHELVES = (THREADS, DIALOGUES, CONVERSATIONS, TRIALS, AGENTS)


@dataclass(frozen=True)
class View:
    """One entry of the contents."""

    title: str
    exists: Callable[[Reader], bool]
    page: Callable[[Reader, Address], Iterable[Block | None]]
    by_place: bool = False
    """Whether each variant and seed has a page of its own."""


def _finished(reader: Reader) -> bool:
    return reader.run.finished


VIEWS = {
    HOME: View("Results", _finished, results.page),
    "time": View("Over time", over_time.exists, over_time.page),
    "beliefs": View("Beliefs", lambda reader: reader.has("beliefs"), beliefs.page, by_place=True),
    "codes": View("Codes", codes.exists, codes.page, by_place=True),
    **{shelf.name: View(wording.capital(shelf.name), shelf.exists, shelf.page) for shelf in SHELVES},
    "tables": View("Tables", lambda reader: bool(reader.tables), tables.page),
    "methods": View("Methods", _finished, methods.page),
}


def views_of(reader: Reader) -> dict[str, View]:
    """Return the views that have something to show."""
    return {name: view for name, view in VIEWS.items() if view.exists(reader)}


def masthead(reader: Reader, views: Mapping[str, View]) -> Answer:
    """Return what stands above every page: the run's name and the contents."""
    tabs = [blocks.link(view.title, Address(name)) for name, view in views.items()]
    return {"name": reader.run.path.resolve().name, "study": reader.study, "tabs": tabs}
