"""One contract for both indexes. Set QDRANT_URL to run it on a server too."""

import asyncio
import os
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from agents.retrieval.embeddings import VectorCache
from agents.retrieval.recall import Document, Recall
from storage.errors import RunStoppedError
from storage.vectors import Point
from storage.vectors.edge import EdgeIndex
from storage.vectors.server import ServerIndex


@pytest.fixture(params=["edge", ":memory:", *filter(None, [os.environ.get("QDRANT_URL")])])
async def index(request):
    opened = EdgeIndex(2) if request.param == "edge" else ServerIndex(request.param, "test", 2)
    yield opened
    await opened.close()


async def test_scores_are_inner_products_of_the_named_points(index):
    await index.put([Point(1, "a0", [1, 0], {}), Point(2, "a0", [0.6, 0.8], {}), Point(3, "a0", [0, 1], {})])
    assert await index.scores("a0", [1.0, 0.0], [1, 2, 99]) == pytest.approx({1: 1, 2: 0.6})


async def test_no_other_owner_can_retrieve_a_point_even_by_its_id(index):
    await index.put([Point(1, "a0", [1, 0], {}), Point(2, "a1", [1, 0], {})])
    assert list(await index.scores("a1", [1.0, 0.0], [1, 2])) == [2]


async def test_a_point_is_replaced_by_its_id(index):
    await index.put([Point(1, "a0", [1, 0], {})])
    await index.put([Point(1, "a0", [0, 1], {})])
    assert await index.scores("a0", [0.0, 1.0], [1]) == pytest.approx({1: 1})


async def test_a_full_disk_stops_the_run_before_the_index_writes(tmp_path, monkeypatch):
    index = EdgeIndex(2, tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4096))
    with pytest.raises(RunStoppedError, match="too full for the search index"):
        await index.put([Point(1, "a0", [1, 0], {})])
    await index.close()
    with pytest.raises(RunStoppedError, match="too full"):
        EdgeIndex(2, tmp_path)


class Angles:
    """A text is an angle. It lets other searches go on meanwhile, as a model does."""

    async def embed(self, text):
        await asyncio.sleep(0)
        return np.array([np.cos(float(text)), np.sin(float(text))])

    async def embed_all(self, texts):
        return [await self.embed(text) for text in texts]

    async def close(self):
        pass


@pytest.mark.parametrize(("owners", "renewed"), [(1, True), (30, False)])
async def test_the_index_drops_passing_texts_and_keeps_what_its_owners_search(owners, renewed, tmp_path, monkeypatch):
    monkeypatch.setattr("agents.retrieval.recall._SPARE_POINTS", 40)
    opened = []
    recall = Recall(Angles(), lambda dimensions: opened.append(dimensions) or EdgeIndex(dimensions, tmp_path))

    async def search(number):
        angles = range(3 * number, 3 * number + 1 + number % 5)
        found = await recall.similarities(f"a{number % owners}", "0", [Document("", str(angle)) for angle in angles])
        assert found == pytest.approx(np.cos(angles), abs=1e-4)

    for start in range(0, 60, 6):
        await asyncio.gather(*map(search, range(start, start + 6)))
        assert len(list(tmp_path.iterdir())) <= 1
    await recall.close()
    assert (len(opened) > 1) == renewed
    assert not list(tmp_path.iterdir())


def test_the_cache_of_vectors_leaves_the_log_that_needs_one_host(tmp_path, monkeypatch):
    monkeypatch.setenv("THREADSIM_CACHE", str(tmp_path))
    with closing(sqlite3.connect(tmp_path / "embeddings.sqlite")) as earlier:
        earlier.execute("PRAGMA journal_mode = WAL")
    with closing(VectorCache()) as cache:
        cache.put(b"key", b"vector")
        assert cache.get(b"key") == b"vector"
        assert not list(tmp_path.glob("*-wal"))
