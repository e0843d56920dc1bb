"""A Qdrant server: one collection, with each owner as a tenant."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from qdrant_client import AsyncQdrantClient, models
from qdrant_client.http.exceptions import ApiException, UnexpectedResponse

from storage.errors import RunStoppedError
from storage.vectors import Point


class ServerIndex:
    """A collection that all shards share. It is created on first use."""

    def __init__(self, url: str, collection: str, dimensions: int) -> None:
        key = os.environ.get("QDRANT_API_KEY")
        self._client = AsyncQdrantClient(url, api_key=key, check_compatibility=False)
        self._url = url
        self._collection = collection
        self._dimensions = dimensions
        self._created: asyncio.Task[None] | None = None

    async def put(self, points: Sequence[Point]) -> None:
        stored = [models.PointStruct(id=p.id, vector=p.vector, payload={**p.payload, "owner": p.owner}) for p in points]
        with self._stopping_on_outage():
            await self._ready()
            await self._client.upsert(self._collection, stored, wait=True)

    async def scores(self, owner: str, vector: list[float], among: Sequence[int]) -> dict[int, float]:
        owned = models.FieldCondition(key="owner", match=models.MatchValue(value=owner))
        with self._stopping_on_outage():
            await self._ready()
            found = await self._client.query_points(
                self._collection,
                query=vector,
                query_filter=models.Filter(must=[owned, models.HasIdCondition(has_id=list(among))]),
                search_params=models.SearchParams(exact=True),
                limit=len(among),
                with_payload=False,
            )
        return {int(point.id): point.score for point in found.points}

    async def close(self) -> None:
        await self._client.close()

    async def _ready(self) -> None:
        self._created = self._created or asyncio.create_task(self._create())
        await self._created

    async def _create(self) -> None:
        if await self._client.collection_exists(self._collection):
            return
        vectors = models.VectorParams(size=self._dimensions, distance=models.Distance.DOT)
        try:
            await self._client.create_collection(self._collection, vectors, hnsw_config=models.HnswConfigDiff(m=0))
        except UnexpectedResponse:
            if await self._client.collection_exists(self._collection):  # Another shard came first.
                return
            raise
        tenant = models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=True)
        await self._client.create_payload_index(self._collection, "owner", tenant)

    @contextmanager
    def _stopping_on_outage(self) -> Iterator[None]:
        try:
            yield
        except ApiException as error:
            cause = f"HTTP {error.status_code}" if isinstance(error, UnexpectedResponse) else "no answer"
            raise RunStoppedError(
                f"The Qdrant server at {self._url} failed ({cause}). Check it and QDRANT_API_KEY, "
                "then run the same command again."
            ) from None
