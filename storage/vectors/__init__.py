"""The vector index: Qdrant Edge inside the process, or a Qdrant server. Either is only a cache."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Point:
    """A unit vector that belongs to one owner."""

    id: int
    owner: str
    vector: list[float]
    payload: Mapping[str, Any]


class VectorIndex(Protocol):
    """Exact search by inner product, within one owner's points."""

    async def put(self, points: Sequence[Point]) -> None:
        """Add points, or replace those with the same ids."""

    async def scores(self, owner: str, vector: list[float], among: Sequence[int]) -> dict[int, float]:
        """Return the inner product with each of the given points that is stored and is the owner's."""

    async def close(self) -> None:
        """Delete the points, and let go of files and connections."""
