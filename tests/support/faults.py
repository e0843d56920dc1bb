"""Ways for the stand-in server to fail."""

import itertools
import sqlite3
from contextlib import closing

import pytest
from aiohttp import web

from tests.support.server import by_chance


def error(status, message, type="server_error", code=None, **headers):
    body = {"error": {"message": message, "type": type, "code": code}}
    return web.json_response(body, status=status, headers=headers)


class Dropped(web.StreamResponse):
    """Closes the connection without a word."""

    async def prepare(self, request):
        request.transport.abort()
        raise ConnectionResetError


def failing_after(count, fault):
    answered = itertools.count()
    return lambda body: by_chance(body) if next(answered) < count else fault()


def recorded_calls(folder):
    with closing(sqlite3.connect(folder / "journal.sqlite")) as journal:
        return journal.execute("SELECT count(*) FROM calls WHERE purpose != 'embedding'").fetchone()[0]


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    """Shorten the waits between tries, in this process, for the tests of a module that imports this."""
    monkeypatch.setattr("agents.models.served.pool._LONGEST_BACKOFF", 0.01)
