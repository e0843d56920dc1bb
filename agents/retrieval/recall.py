"""Finds, among an owner's own texts, those that are nearest in meaning to a query."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

from agents.draws import digest
from agents.retrieval.embeddings import Embedder
from storage.vectors import Point, VectorIndex

_DECIMALS = 5  # Index builds differ in the last bits of a sum, which must not decide a ranking.
_digest = lru_cache(maxsize=65536)(digest)


@dataclass(frozen=True)
class Document:
    """A text to be found by, and what to store beside its vector."""

    id: str
    text: str
    payload: Mapping[str, Any] = field(default_factory=dict)


class Recall:
    """The vector index as a cache: a document that it lacks, after a restart say, is added when it is needed.

    Callers name the documents to search among. Arms, trial forks and retried turns can therefore share one
    index, and never see each other's documents.
    """

    def __init__(self, embedder: Embedder, open_index: Callable[[int], VectorIndex], quick: Self | None = None) -> None:
        self.embedder = embedder
        self.quick = quick or self
        """The search that every turn can afford. Measurements use this one's own embedder."""
        self._open_index = open_index
        self._index: VectorIndex | None = None
        self._stored: set[int] = set()
        """A Qdrant server may hold points of an earlier run, whose vectors are not this run's."""

    async def store(self, owner: str, documents: Sequence[Document]) -> None:
        """Embed documents, and put them in the index."""
        vectors = await self.embedder.embed_all([document.text for document in documents])
        points = [
            Point(self._point_id(owner, d), owner, v.tolist(), d.payload)
            for d, v in zip(documents, vectors, strict=True)
        ]
        await self._opened(len(vectors[0])).put(points)
        self._stored.update(point.id for point in points)

    async def similarities(self, owner: str, query: str, documents: Sequence[Document]) -> list[float]:
        """Return the cosine between the query and each document."""
        if not documents:
            return []
        vector = (await self.embedder.embed(query)).tolist()
        index, ids = self._opened(len(vector)), [self._point_id(owner, document) for document in documents]
        if new := [document for document, point in zip(documents, ids, strict=True) if point not in self._stored]:
            await self.store(owner, new)
        if len(scores := await index.scores(owner, vector, ids)) < len(set(ids)):
            await self.store(owner, documents)
            scores = await index.scores(owner, vector, ids)
        return [round(scores[point], _DECIMALS) for point in ids]

    async def cosine(self, one: str, other: str) -> float:
        """Return the cosine between two texts. Neither enters the index."""
        first, second = await asyncio.gather(self.embedder.embed(one), self.embedder.embed(other))
        return round(float(first @ second), _DECIMALS)

    async def close(self) -> None:
        """Close the index and the embedder."""
        if self._index:
            await self._index.close()
        await self.embedder.close()
        if self.quick is not self:
            await self.quick.close()

    def _opened(self, dimensions: int) -> VectorIndex:
        self._index = self._index or self._open_index(dimensions)
        return self._index

    def _point_id(self, owner: str, document: Document) -> int:
        return _digest(self.embedder.name, owner, document.id, document.text)
