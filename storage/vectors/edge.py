"""Qdrant Edge: the index of a run that has no Qdrant server."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import qdrant_edge as edge

from storage.scratch import scratch_folder
from storage.vectors import Point


class EdgeIndex:
    """One Edge shard, in a scratch folder that goes when the index is closed."""

    def __init__(self, dimensions: int, scratch: Path | None = None) -> None:
        self._opened = ExitStack()
        folder = self._opened.enter_context(scratch_folder(scratch, "threadsim-index-"))
        vectors = edge.EdgeVectorParams(size=dimensions, distance=edge.Distance.Dot)
        # A cache needs no log, and a search among a few points needs no more threads.
        config = edge.EdgeConfig(vectors=vectors, wal_enabled=False, max_search_threads=1)
        self._shard = edge.EdgeShard.create(str(folder), config)
        self._shard.update(edge.UpdateOperation.create_field_index("owner", edge.PayloadSchemaType.Keyword))

    async def put(self, points: Sequence[Point]) -> None:
        stored = [edge.Point(p.id, p.vector, {**p.payload, "owner": p.owner}) for p in points]
        self._shard.update(edge.UpdateOperation.upsert_points(stored))

    async def scores(self, owner: str, vector: list[float], among: Sequence[int]) -> dict[int, float]:
        owned = edge.FieldCondition("owner", match=edge.MatchValue(owner))
        request = edge.SearchRequest(
            limit=len(among),
            query=edge.Query.Nearest(vector),
            filter=edge.Filter(must=[owned, edge.HasIdCondition(set(among))]),
            params=edge.SearchParams(exact=True),
            with_payload=False,
        )
        return {int(point.id): point.score for point in self._shard.search(request)}

    async def close(self) -> None:
        self._shard.close()
        self._opened.close()
