"""The Qdrant client against a stand-in on loopback, which has the limits and faults that a server is documented to."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LoopbackServer

from storage.errors import RunStoppedError
from storage.vectors import Point
from storage.vectors.server import ServerIndex


@pytest.fixture
async def qdrant(monkeypatch):
    """It has the collection already, but not its index."""

    async def handle(request):
        what, body = request.path.rpartition("/")[2], await request.read()
        if served.faults:
            return web.json_response({"status": {"error": "Busy"}}, **served.faults.pop())
        if request.method == "DELETE":
            served.deleted.append(what)
            return web.json_response({"result": True, "status": "ok", "time": 0})
        served.seen.append((what, len(body)))
        result = {"exists": True} if what == "exists" else {"operation_id": 1, "status": "completed"}
        return web.json_response({"result": result, "status": "ok", "time": 0})

    monkeypatch.setattr("storage.vectors.server._WAITS", (0, 0, 0), raising=False)
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    async with LoopbackServer(app, host="127.0.0.1") as served:
        served.seen, served.faults, served.deleted = [], [], []
        served.index = ServerIndex(f"http://127.0.0.1:{served.port}", "test", 2)
        yield served
        await served.index.close()


async def test_points_go_in_batches_into_a_collection_with_its_index(qdrant):
    await qdrant.index.put([Point(n, "a0", [1, 0], {}) for n in range(300)])
    assert [what for what, _ in qdrant.seen] == ["exists", "index", "points", "points", "points"]


async def test_faults_that_pass_are_waited_out(qdrant):
    qdrant.faults = [{"status": 429, "headers": {"Retry-After": "0"}}, {"status": 429}, {"status": 503}]
    await qdrant.index.put([Point(1, "a0", [1, 0], {})])
    assert qdrant.seen[-1][0] == "points"


async def test_a_refused_key_stops_the_run(qdrant):
    qdrant.faults = [{"status": 403}] * 2
    with pytest.raises(RunStoppedError, match=r"HTTP 403.*QDRANT_API_KEY"):
        await qdrant.index.put([Point(1, "a0", [1, 0], {})])


async def test_each_index_has_a_collection_of_its_own_and_leaves_none_behind(qdrant):
    for _ in range(2):
        index = ServerIndex(f"http://127.0.0.1:{qdrant.port}", "test", 2)
        await index.put([Point(1, "a0", [1, 0], {})])
        await index.close()
    assert len(set(qdrant.deleted)) == 2


@pytest.mark.parametrize(
    ("url", "port"), [("https://localhost", 443), ("http://localhost", 6333), ("https://localhost:6333", 6333)]
)
async def test_an_https_address_without_a_port_means_that_of_https(url, port):
    index = ServerIndex(url, "test", 2)
    assert index._client._client.rest_uri.endswith(f"localhost:{port}")
    await index.close()
