"""Finds, among an owner's own texts, those that are nearest in meaning to a query."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from agents.draws import digest
from agents.retrieval.embeddings import Embedder
from storage.vectors import Point, VectorIndex

_DECIMALS = 5  # Index builds differ in the last bits of a sum, which must not decide a ranking.
_SPARE_POINTS = 8192


@dataclass(frozen=True)
class Document:
    """A text to be found by, and what to store beside its vector."""

    id: str
    text: str
    payload: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def key(self) -> int:
        """What tells it from its owner's other documents."""
        return digest(self.id, self.text)


@dataclass
class _OpenIndex:
    """An index, and what has gone into it."""

    index: VectorIndex
    stored: set[int] = field(default_factory=set)
    widest: dict[str, int] = field(default_factory=dict)
    """The most documents that each owner has searched among."""
    needed: int = 0
    """The sum of those."""
    searches: int = 0
    """How many are under way."""


class Recall:
    """The vector index as a cache: a document that it lacks, after a restart say, is added when it is needed.

    Callers name the documents to search among. Arms, trial forks and retried turns can therefore share one
    index, and never see each other's documents. Once it holds far more than its owners search among, most of it is
    of closed threads and dropped cases, and an empty index takes its place.
    """

    def __init__(self, embedder: Embedder, open_index: Callable[[int], VectorIndex], quick: Self | None = None) -> None:
        self.embedder = embedder
        self.quick = quick or self
        """The search that every turn can afford. Measurements use this one's own embedder."""
        self._open_index = open_index
        self._opened: _OpenIndex | None = None

    async def similarities(self, owner: str, query: str, documents: Sequence[Document]) -> list[float]:
        """Return the cosine between the query and each document."""
        if not documents:
            return []
        vector = (await self.embedder.embed(query)).tolist()
        opened = self._opened = self._opened or _OpenIndex(self._open_index(len(vector)))
        if (more := len(documents) - opened.widest.get(owner, 0)) > 0:
            opened.widest[owner] = len(documents)
            opened.needed += more
        opened.searches += 1
        try:
            return await self._search(opened, owner, vector, documents)
        finally:
            opened.searches -= 1
            if opened is self._opened and len(opened.stored) > 2 * opened.needed + _SPARE_POINTS:
                self._opened = None
            if opened is not self._opened and not opened.searches:
                await opened.index.close()

    async def cosine(self, one: str, other: str) -> float:
        """Return the cosine between two texts. Neither enters the index."""
        first, second = await asyncio.gather(self.embedder.embed(one), self.embedder.embed(other))
        return round(float(first @ second), _DECIMALS)

    async def close(self) -> None:
        """Close the index and the embedder."""
        if opened := self._opened:
            self._opened = None
            if not opened.searches:
                await opened.index.close()
        await self.embedder.close()
        if self.quick is not self:
            await self.quick.close()

    async def _search(
        self, opened: _OpenIndex, owner: str, vector: list[float], documents: Sequence[Document]
    ) -> list[float]:
        owner_key = digest(owner)
        ids = [owner_key ^ document.key for document in documents]
        by_id = dict(zip(ids, documents, strict=True))

        async def store(points: Sequence[int]) -> None:
            vectors = await self.embedder.embed_all([by_id[point].text for point in points])
            embedded = zip(points, vectors, strict=True)
            await opened.index.put([Point(p, owner, v.tolist(), by_id[p].payload) for p, v in embedded])
            opened.stored.update(points)

        if new := [point for point in by_id if point not in opened.stored]:
            await store(new)
        if len(scores := await opened.index.scores(owner, vector, ids)) < len(by_id):
            await store(list(by_id))
            scores = await opened.index.scores(owner, vector, ids)
        return [round(scores[point], _DECIMALS) for point in ids]
