"""One contract for both indexes. Set QDRANT_URL to run it on a server too."""

import os
import uuid

import pytest

from storage.vectors import Point
from storage.vectors.edge import EdgeIndex
from storage.vectors.server import ServerIndex


@pytest.fixture(params=["edge", ":memory:", *filter(None, [os.environ.get("QDRANT_URL")])])
async def index(request):
    opened = EdgeIndex(2) if request.param == "edge" else ServerIndex(request.param, f"test_{uuid.uuid4().hex}", 2)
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
