"""Shards and local models as async Ray actors."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import ray

from agents.models.chat import Chat, Request
from agents.settings.model import ModelSettings
from sim.engine.hosts import ShardLostError
from sim.engine.messages import Batch, Done, Mounted
from sim.engine.shard import Shard, ShardSettings
from storage.errors import ThreadsimError
from storage.journal import Answer, Call

# Actors mostly wait for a model, so they reserve no core. A dead one is started again on any node.
_ACTOR = {"num_cpus": 0, "max_restarts": -1, "max_concurrency": 100_000, "scheduling_strategy": "SPREAD"}
_CLOSE_SECONDS = 5


class ShardActor:
    """A shard in a process of its own."""

    def __init__(self, settings: ShardSettings) -> None:
        self._shard = Shard(settings)

    async def run(self, batch: Batch, stage: list[Any]) -> list[Done[Any]]:
        """Run a batch. The stage's reference is in a list, or Ray would unpack it for every call."""
        return await self._shard.run(batch, lambda: stage[0])

    async def report(self, ended_rounds: Sequence[int]) -> list[Call]:
        """Call `Shard.report`."""
        return await self._shard.report(ended_rounds)

    async def close(self) -> None:
        """Call `Shard.close`."""
        await self._shard.close()


class ModelActor:
    """A local model that batches the requests of all shards. It loads when it is first asked."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._chat: Chat | None = None

    async def complete(self, request: Request) -> Answer:
        """Answer a request."""
        from agents.models.local.batching import LocalChat

        self._chat = self._chat or LocalChat(self._settings)
        return await self._chat.complete(request)


@dataclass(frozen=True)
class _RemoteChat:
    actor: Any

    async def complete(self, request: Request) -> Answer:
        answer: Answer = await _result(self.actor.complete.remote(request))
        return answer


class RayHost:
    """Actors on the Ray that this process is connected to."""

    def __init__(self, settings: ShardSettings) -> None:
        self.shards = settings.count
        actor: Any = ray.remote(ShardActor).options(**_ACTOR)
        self._shards = [actor.remote(replace(settings, number=number)) for number in range(settings.count)]
        self._models: list[Any] = []
        self._stages: dict[int, Any] = {}

    def start_model(self, settings: ModelSettings) -> Chat:
        # The driver's node is the one that has downloaded and converted the model.
        here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(
            ray.get_runtime_context().get_node_id(), soft=True
        )
        options: dict[str, Any] = {**_ACTOR, "max_task_retries": 2, "scheduling_strategy": here}
        self._models.append(ray.remote(ModelActor).options(**options).remote(settings))
        return _RemoteChat(self._models[-1])

    def mount(self, stage_id: int, mounted: Mounted) -> None:
        self._stages[stage_id] = ray.put(mounted)

    async def run(self, shard: int, batch: Batch) -> list[Done[Any]]:
        results: list[Done[Any]] = await _result(self._shards[shard].run.remote(batch, [self._stages[batch.stage_id]]))
        return results

    async def report(self, shard: int, ended_rounds: Sequence[int]) -> list[Call]:
        calls: list[Call] = await _result(self._shards[shard].report.remote(ended_rounds))
        return calls

    async def close(self) -> None:
        closing = asyncio.gather(*(shard.close.remote() for shard in self._shards), return_exceptions=True)
        await asyncio.wait([closing], timeout=_CLOSE_SECONDS)
        for actor in self._shards + self._models:
            ray.kill(actor)


async def _result(reference: Any) -> Any:
    try:
        return await reference
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, ThreadsimError):
            raise error.cause from None
        raise
    except ray.exceptions.RayActorError as error:
        raise ShardLostError(str(error)) from None
