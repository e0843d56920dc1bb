"""A host is where shards and local models live: on Ray, or in this process."""

from collections.abc import Sequence
from typing import Any, Protocol

from agents.models.chat import Chat
from agents.models.limits import Grant
from agents.settings.model import ModelSettings
from sim.engine.messages import Batch, Done, Mounted, Report
from sim.engine.shard import Shard, ShardSettings


class ShardLostError(Exception):
    """A shard died before it answered. Its batch can be sent again."""


class Host(Protocol):
    """Reaches shards by number."""

    shards: int

    def start_model(self, settings: ModelSettings) -> Chat:
        """Start a local model, and return a handle that all shards can use."""

    def mount(self, spec_id: int, mounted: Mounted) -> None:
        """Make a spec available to all shards."""

    async def run(self, shard: int, batch: Batch) -> list[Done[Any]]:
        """Call `Shard.run`."""

    async def report(self, shard: int, ended_rounds: Sequence[int], grant: Grant) -> Report:
        """Call `Shard.report`."""

    async def close(self) -> None:
        """End all that was started."""


class LocalHost:
    """One shard in the driver's own process. It starts at once, and uses one core."""

    shards = 1

    def __init__(self, settings: ShardSettings) -> None:
        self._shard = Shard(settings)
        self._mounted: dict[int, Mounted] = {}

    def start_model(self, settings: ModelSettings) -> Chat:
        from agents.models.local.generator import LocalChat

        return LocalChat(settings)

    def mount(self, spec_id: int, mounted: Mounted) -> None:
        self._mounted[spec_id] = mounted

    async def run(self, shard: int, batch: Batch) -> list[Done[Any]]:
        async def fetch_spec() -> Mounted:
            return self._mounted[batch.spec_id]

        return await self._shard.run(batch, fetch_spec)

    async def report(self, shard: int, ended_rounds: Sequence[int], grant: Grant) -> Report:
        return await self._shard.report(ended_rounds, grant)

    async def close(self) -> None:
        await self._shard.close()
