"""Serves the page and its answers on loopback, and nothing else."""

import asyncio
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from pathlib import Path

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from sim.live.watcher import Watcher
from sim.report.address import HOME
from sim.report.shell import shell
from storage.errors import InputError

_OWN_NAMES = ("127.0.0.1", "localhost", "[::1]")
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}
_NICENESS = 5


def listening(port: int) -> socket.socket:
    """Return a socket on loopback. With port 0 the system picks one.

    Raises:
        InputError: The port cannot be had.
    """
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise InputError(f"Cannot listen on port {port}: {cause}. Name another with --port, or leave it out.") from None


def invitation(listener: socket.socket) -> str:
    """Say where the page is."""
    port = listener.getsockname()[1]
    return (
        f"The live page is at http://127.0.0.1:{port}/\n"
        f"From another machine, first run: ssh -N -L {port}:127.0.0.1:{port} {socket.gethostname()}"
    )


@web.middleware
async def _own_names_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Another site can point its own name at loopback. Any port is allowed, since a tunnel may change it."""
    host = request.headers.get("Host", "").lower()
    name, _, port = host.rpartition(":")
    if (name if port.isdecimal() else host) not in _OWN_NAMES:
        raise web.HTTPForbidden(
            text="Open this page as 127.0.0.1 or localhost. From another machine, use an SSH tunnel."
        )
    return await handler(request)


def application(folder: Path) -> web.Application:
    """Return the server of one run folder."""
    watcher, worker, page = Watcher(folder), ThreadPoolExecutor(1), shell().encode()

    async def front(_: web.Request) -> web.Response:
        return web.Response(body=page, content_type="text/html", charset="utf-8", headers=_HEADERS)

    async def answer(request: web.Request) -> web.Response:
        found = await asyncio.wrap_future(worker.submit(watcher.answer, request.query.get("at", HOME)))
        return web.Response(body=orjson.dumps(found), content_type="application/json", headers=_HEADERS)

    app = web.Application(middlewares=[_own_names_only])
    app.add_routes([web.get("/", front), web.get("/page", answer)])
    return app


def serve(folder: Path, listener: socket.socket) -> None:
    """Serve until Ctrl-C, at a priority that leaves the processor to the run."""
    app = application(folder)
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    web.run_app(app, sock=listener, print=None, access_log=None, shutdown_timeout=1)


@contextmanager
def serving_beside(folder: Path, listener: socket.socket) -> Iterator[BaseProcess]:
    """Serve from a process of its own, so that no page holds up this one's ticks. It ends when this one does."""
    process = multiprocessing.get_context("spawn").Process(target=_serve_for_parent, args=(folder, listener))
    with listener:
        process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def _serve_for_parent(folder: Path, listener: socket.socket) -> None:
    def follow(parent: BaseProcess) -> None:
        parent.join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, args=(multiprocessing.parent_process(),), daemon=True).start()
    serve(folder, listener)
