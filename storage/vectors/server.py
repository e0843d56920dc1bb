"""A Qdrant server: a collection for each index, with each owner as a tenant."""

import asyncio
import os
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from qdrant_client import AsyncQdrantClient, models
from qdrant_client.common.client_exceptions import ResourceExhaustedResponse
from qdrant_client.http.exceptions import ApiException

from storage.errors import RunStoppedError
from storage.vectors import Point

Result = TypeVar("Result")

_TIMEOUT = 60
_WAITS = (0.25, 0.5, 1, 2, 4, 8)
_BATCH = 128  # At 4,096 dimensions that is about 11 MB of JSON, and a server takes 32 MiB.


class ServerIndex:
    """A collection of this index alone, whose name starts as given. It lasts from its first use until it is closed."""

    def __init__(self, url: str, collection: str, dimensions: int) -> None:
        key = os.environ.get("QDRANT_API_KEY")
        port = 443 if url.startswith("https:") else 6333  # For an address that names none.
        self._client = AsyncQdrantClient(url, port=port, api_key=key, timeout=_TIMEOUT, check_compatibility=False)
        self._url = url
        self._collection = f"{collection}_{uuid.uuid4().hex[:12]}"
        self._dimensions = dimensions
        self._created: asyncio.Task[None] | None = None

    async def put(self, points: Sequence[Point]) -> None:
        stored = [models.PointStruct(id=p.id, vector=p.vector, payload={**p.payload, "owner": p.owner}) for p in points]
        await self._ready()
        for at in range(0, len(stored), _BATCH):
            await self._retrying(partial(self._client.upsert, self._collection, stored[at : at + _BATCH], wait=True))

    async def scores(self, owner: str, vector: list[float], among: Sequence[int]) -> dict[int, float]:
        owned = models.FieldCondition(key="owner", match=models.MatchValue(value=owner))
        await self._ready()
        found = await self._retrying(
            lambda: self._client.query_points(
                self._collection,
                query=vector,
                query_filter=models.Filter(must=[owned, models.HasIdCondition(has_id=list(among))]),
                search_params=models.SearchParams(exact=True),
                limit=len(among),
                with_payload=False,
            )
        )
        return {int(point.id): point.score for point in found.points}

    async def close(self) -> None:
        if self._created:
            with suppress(ApiException, ResourceExhaustedResponse):  # The server's failure may be why the run ends.
                await self._client.delete_collection(self._collection)
        await self._client.close()

    async def _ready(self) -> None:
        self._created = self._created or asyncio.create_task(self._retrying(self._create))
        await self._created

    async def _create(self) -> None:
        vectors = models.VectorParams(size=self._dimensions, distance=models.Distance.DOT)
        if not await self._client.collection_exists(self._collection):
            await self._client.create_collection(self._collection, vectors, hnsw_config=models.HnswConfigDiff(m=0))
        # Without this index, Qdrant Cloud refuses the filter.
        tenant = models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=True)
        await self._client.create_payload_index(self._collection, "owner", tenant)

    async def _retrying(self, request: Callable[[], Awaitable[Result]]) -> Result:
        """Make a request, and again after faults that may pass. Each of them can be repeated without harm."""
        for wait in (*_WAITS, None):
            try:
                return await request()
            except ResourceExhaustedResponse as error:
                status, asked = 429, error.retry_after_s
            except ApiException as error:
                status, asked = getattr(error, "status_code", None) or 0, 0
            if wait is None or not (status in (0, 408, 409, 429) or status >= 500):
                break
            await asyncio.sleep(max(wait, min(asked, _TIMEOUT)))
        raise RunStoppedError(
            f"The Qdrant server at {self._url} failed ({f'HTTP {status}' if status else 'no answer'}). "
            "Check it and QDRANT_API_KEY, then run the same command again."
        )
