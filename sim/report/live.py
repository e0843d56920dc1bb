"""The live page: serves a run folder on loopback, whatever state the run is in. It never writes there."""

import asyncio
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha256
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import orjson
import polars as pl
from aiohttp import web
from aiohttp.typedefs import Handler

from sim.report import blocks
from sim.report.blocks import HOME, Address
from sim.report.contents import View, masthead, shell, views_of
from sim.report.reader import ON_A_SERVER, PageReader
from sim.report.views.progress import RunningCount, RunProgress, overview
from storage.errors import InputError
from storage.files import cache_dir
from storage.run import Run, load_run
from storage.run_folder import MANIFEST

_CATCH_UP_SECONDS = 0.25
_OWN_NAMES = ("127.0.0.1", "localhost", "[::1]")
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}
_NICENESS = 5
_LAST_ANSWER_SECONDS = 30


class Watcher:
    """Follows one run folder. It is for one thread at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tally = RunningCount()
        self._last: tuple[object, dict[str, Any]] = (None, {})

    def answer(self, address: str) -> dict[str, Any]:
        """Return the masthead and the blocks at an address, and whether they may still change."""
        for _ in range(2):  # A run that finishes takes its parts away.
            try:
                return self._answer(address)
            except InputError as error:
                return self._remark(str(error))
            except (OSError, pl.exceptions.PolarsError) as error:
                self._tally, cause = RunningCount(), str(error)
        return self._remark(f"The run's files cannot be read: {cause}")

    def _answer(self, address: str) -> dict[str, Any]:
        if not (self._folder / MANIFEST).exists():
            return self._remark("Waiting for the run to start.")
        run = load_run(self._folder)
        if run.finished:
            self._tally, reader = RunningCount(), PageReader(run, ON_A_SERVER)
            return _page(reader, views_of(reader), address)
        progress = RunProgress(self._folder)
        if not self._tally.read.issubset(progress.parts):
            self._tally = RunningCount()
        self._tally.catch_up(progress.parts, _CATCH_UP_SECONDS)
        state = (address, len(self._tally.read), run.info)
        if state != self._last[0] or address == HOME:
            reader = _reader_of_parts(run, self._tally.files)
            first = View("Progress", bool, lambda reader, _: overview(reader, progress, self._tally))
            self._last = (state, _page(reader, {HOME: first, **views_of(reader)}, address))
        return self._last[1] | {"behind": len(self._tally.read) < len(progress.parts)}

    def _remark(self, words: str) -> dict[str, Any]:
        return {"name": self._folder.resolve().name, "tabs": [], "blocks": [blocks.title(words)], "changing": True}


def _reader_of_parts(run: Run, files: Mapping[str, list[Path]]) -> PageReader:
    """Read only the parts that were listed, so that all tables of one page end at the same ticks."""
    reader = PageReader(run, ON_A_SERVER)
    reader.tables = [name for name in run.info["tables"] if name in files]
    reader.stored = cache(lambda table: pl.scan_parquet(sorted(files[table], key=str), glob=False))
    return reader


def _page(reader: PageReader, views: Mapping[str, View], address: str) -> dict[str, Any]:
    try:
        at = Address.parse(address)
        if at.view not in views or at.place >= len(reader.places):
            raise InputError("This run has no such page." if reader.run.finished else "This run has no such page yet.")
        found = blocks.present(views[at.view].page(reader, at))
    except InputError as error:
        found = [blocks.title(str(error))]
    return {**masthead(reader, views), "blocks": found, "changing": not reader.run.finished}


def listening(folder: Path, port: int) -> socket.socket:
    """Return a socket on loopback, or raise `InputError`.

    With port 0 the system picks one. A folder keeps its first while that is free, so an open tab finds a resumed run.
    """
    if port:
        return _bound(port)
    noted = cache_dir() / "ports" / sha256(bytes(folder.resolve())).hexdigest()[:32]
    if noted.exists():
        with suppress(InputError, ValueError):
            return _bound(int(noted.read_bytes()))
        return _bound(0)
    listener = _bound(0)
    noted.parent.mkdir(parents=True, exist_ok=True)
    noted.write_text(str(listener.getsockname()[1]), encoding="utf-8")
    return listener


def _bound(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise InputError(f"Cannot listen on port {port}: {cause}. Name another with --port, or leave it out.") from None


def announced(folder: Path, port: int) -> socket.socket:
    """Listen, and say where the page is."""
    listener = listening(folder, port)
    port = listener.getsockname()[1]
    print(f"The live page is at http://127.0.0.1:{port}/")
    print(f"From another machine, first run: ssh -N -L {port}:127.0.0.1:{port} {socket.gethostname()}", flush=True)
    return listener


@web.middleware
async def _own_names_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Another site can point its own name at loopback. Any port is allowed, since a tunnel may change it."""
    host = request.headers.get("Host", "").lower()
    name, _, port = host.rpartition(":")
    if (name if port.isdecimal() else host) not in _OWN_NAMES:
        advice = "Open this page as 127.0.0.1 or localhost. From another machine, use an SSH tunnel."
        raise web.HTTPForbidden(text=advice)
    return await handler(request)


def _application(folder: Path) -> web.Application:
    watcher, worker, page = Watcher(folder), ThreadPoolExecutor(1), shell().encode()

    async def front(_: web.Request) -> web.Response:
        return web.Response(body=page, content_type="text/html", charset="utf-8", headers=_HEADERS)

    async def answer(request: web.Request) -> web.Response:
        found = await asyncio.wrap_future(worker.submit(watcher.answer, request.query.get("at", HOME)))
        return web.Response(body=orjson.dumps(found), content_type="application/json", headers=_HEADERS)

    async def last_answer(request: web.Request) -> web.Response:
        """Answer as the server ends, so that a page learns what became of the run even in a hidden tab."""
        await ending.wait()
        return await answer(request)

    async def end(_: web.Application) -> None:
        ending.set()

    app, ending = web.Application(middlewares=[_own_names_only]), asyncio.Event()
    app.add_routes([web.get("/", front), web.get("/page", answer), web.get("/last", last_answer)])
    app.on_shutdown.append(end)
    return app


def serve(folder: Path, listener: socket.socket) -> None:
    """Serve until Ctrl-C or SIGTERM, at a priority that leaves the processor to the run."""
    app = _application(folder)
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    web.run_app(
        app, sock=listener, print=None, handle_signals=False, shutdown_timeout=_LAST_ANSWER_SECONDS, access_log=None
    )


@contextmanager
def serving_beside(folder: Path, listener: socket.socket) -> Iterator[BaseProcess]:
    """Serve from a process of its own, so that no page holds up this one's ticks. It ends when this one does."""
    process = multiprocessing.get_context("spawn").Process(target=_serve_for_parent, args=(folder, listener))
    with listener:
        process.start()
    try:
        yield process
    finally:
        process.terminate()
        process.join(_LAST_ANSWER_SECONDS)
        process.kill()
        process.join()


def _serve_for_parent(folder: Path, listener: socket.socket) -> None:
    def follow(parent: BaseProcess) -> None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, args=(multiprocessing.parent_process(),), daemon=True).start()
    serve(folder, listener)
