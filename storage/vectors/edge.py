"""Qdrant Edge: the index of a run that has no Qdrant server."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import qdrant_edge as edge

from storage.errors import RunStoppedError
from storage.files import scratch_folder
from storage.vectors import Point

_LEAST_FREE = 32 * 2**20


class EdgeIndex:
    """One Edge shard, in a scratch folder that goes when the index is closed."""

    def __init__(self, dimensions: int, scratch: Path | None = None) -> None:
        self._opened = ExitStack()
        self._folder = self._opened.enter_context(scratch_folder(scratch, "threadsim-index-"))
        self._point_bytes = 4 * dimensions + 4096
        self._check_room(0)
        vectors = edge.EdgeVectorParams(size=dimensions, distance=edge.Distance.Dot)
        # A cache needs no log, and a search among a few points needs no more threads.
        config = edge.EdgeConfig(vectors=vectors, wal_enabled=False, max_search_threads=1)
        self._shard = edge.EdgeShard.create(str(self._folder), config)
        self._shard.update(edge.UpdateOperation.create_field_index("owner", edge.PayloadSchemaType.Keyword))

    async def put(self, points: Sequence[Point]) -> None:
        self._check_room(len(points))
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

    def _check_room(self, points: int) -> None:
        """Edge writes through memory maps, so a full disk would kill the process and raise nothing."""
        if shutil.disk_usage(self._folder).free < _LEAST_FREE + points * self._point_bytes:
            raise RunStoppedError(
                f"The disk of {self._folder.parent} is too full for the search index. "
                "Free some space, or set TMPDIR to another folder. Then run the same command again."
            )
