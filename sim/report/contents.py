"""The views that a run has, and the page at each address."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from sim.report import blocks, wording
from sim.report.address import HOME, Address
from sim.report.blocks import Block
from sim.report.reader import RunReader
from sim.report.views import beliefs, codes, methods, over_time, results, tables
from sim.report.views.agents import AGENTS
from sim.report.views.talks import CONVERSATIONS, DIALOGUES
from sim.report.views.threads import THREADS
from sim.report.views.trials import TRIALS

Answer: TypeAlias = dict[str, Any]
SHELVES = (THREADS, DIALOGUES, CONVERSATIONS, TRIALS, AGENTS)


@dataclass(frozen=True)
class Section:
    """One entry of the contents."""

    title: str
    exists: Callable[[RunReader], bool]
    page: Callable[[RunReader, Address], Iterable[Block | None]]
    by_place: bool = False
    """Whether each variant and seed has a page of its own."""


def _finished(reader: RunReader) -> bool:
    return reader.run.finished


VIEWS = {
    HOME: Section("Results", _finished, results.page),
    "time": Section("Over time", over_time.exists, over_time.page),
    "beliefs": Section("Beliefs", lambda reader: reader.has("beliefs"), beliefs.page, by_place=True),
    "codes": Section("Codes", codes.exists, codes.page, by_place=True),
    **{shelf.name: Section(wording.capital(shelf.name), shelf.exists, shelf.page) for shelf in SHELVES},
    "tables": Section("Tables", lambda reader: bool(reader.tables), tables.page),
    "methods": Section("Methods", _finished, methods.page),
}


def views_of(reader: RunReader) -> dict[str, Section]:
    """Return the views that have something to show."""
    return {name: view for name, view in VIEWS.items() if view.exists(reader)}


def masthead(reader: RunReader, views: Mapping[str, Section]) -> Answer:
    """Return what stands above every page: the run's name and the contents."""
    tabs = [blocks.link(view.title, Address(name)) for name, view in views.items()]
    return {"name": reader.run.path.resolve().name, "study": reader.study, "tabs": tabs}
