"""Answers the page's questions about a run folder, whatever state that is in. It never writes there."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import polars as pl

from sim.live.overview import overview
from sim.live.progress import RunProgress
from sim.live.tally import RunningCount
from sim.report import blocks
from sim.report.address import HOME, Address
from sim.report.blocks import Block
from sim.report.contents import Answer, Section, masthead, views_of
from sim.report.reader import ON_A_SERVER, RunReader
from storage.errors import InputError
from storage.run import Run, load_run
from storage.run_folder import MANIFEST

_CATCH_UP_SECONDS = 0.25
_UNREADABLE = (OSError, pl.exceptions.PolarsError)


class _PartsReader(RunReader):
    """Reads the parts that were listed, so that all tables of one page end at the same ticks."""

    def __init__(self, run: Run, files: Mapping[str, list[Path]]) -> None:
        super().__init__(run, ON_A_SERVER)
        self._files = files

    @cached_property
    def tables(self) -> list[str]:
        return [name for name in self.info["tables"] if name in self._files]

    def _open(self, table: str) -> pl.LazyFrame:
        return pl.scan_parquet(sorted(self._files[table], key=str), glob=False)


class Watcher:
    """Follows one run folder. It is for one thread at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tally = RunningCount()
        self._last: tuple[object, Answer] = (None, {})

    def answer(self, address: str) -> Answer:
        """Return the masthead and the blocks at an address, and whether they may still change."""
        with suppress(*_UNREADABLE):  # A run that finishes takes its parts away.
            return self._answer(address)
        self._tally = RunningCount()
        try:
            return self._answer(address)
        except _UNREADABLE as error:
            return self._remark(f"The run's files cannot be read: {error}")

    def _answer(self, address: str) -> Answer:
        if not (self._folder / MANIFEST).exists():
            return self._remark("Waiting for the run to start.")
        try:
            run = load_run(self._folder)
            return self._of_finished(run, address) if run.finished else self._of_unfinished(run, address)
        except InputError as error:
            return self._remark(str(error))

    def _of_finished(self, run: Run, address: str) -> Answer:
        self._tally, reader = RunningCount(), RunReader(run, ON_A_SERVER)
        return _page(reader, views_of(reader), address)

    def _of_unfinished(self, run: Run, address: str) -> Answer:
        progress = RunProgress(self._folder)
        if not self._tally.read.issubset(progress.parts):
            self._tally = RunningCount()
        self._tally.catch_up(progress.parts, _CATCH_UP_SECONDS)
        state = (address, len(self._tally.read), run.info)
        if state != self._last[0] or address == HOME:
            reader = _PartsReader(run, self._tally.files)
            first = Section("Progress", bool, lambda reader, _: overview(reader, progress, self._tally))
            self._last = (state, _page(reader, {HOME: first, **views_of(reader)}, address))
        return self._last[1] | {"behind": len(self._tally.read) < len(progress.parts)}

    def _remark(self, words: str) -> Answer:
        return {"name": self._folder.resolve().name, "tabs": [], "blocks": [blocks.title(words)], "changing": True}


def _page(reader: RunReader, views: Mapping[str, Section], address: str) -> Answer:
    try:
        found = blocks.present(_blocks(reader, views, Address.parse(address)))
    except InputError as error:
        found = [blocks.title(str(error))]
    return {**masthead(reader, views), "blocks": found, "changing": not reader.run.finished}


def _blocks(reader: RunReader, views: Mapping[str, Section], at: Address) -> Iterable[Block | None]:
    if at.view not in views or at.place >= len(reader.places):
        raise InputError("This run has no such page." if reader.run.finished else "This run has no such page yet.")
    return views[at.view].page(reader, at)
