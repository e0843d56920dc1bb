"""Shards and local models as async Ray actors."""

import asyncio
import os
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import ray

from agents.models.chat import Chat, Request
from agents.models.limits import Grant
from agents.settings.model import ModelSettings
from sim.engine.hosts import ShardLostError
from sim.engine.messages import Batch, Done, Mounted, Report, ServicesSpec
from sim.engine.shard import Shard, ShardSettings, collect_seldom
from storage.errors import RunStoppedError, ThreadsimError
from storage.journal import Answer

# Actors mostly wait for a model, so they reserve no core. But Ray puts one that reserves nothing on a random node.
# Each needs an async method: for any other, Ray would start `max_concurrency` threads.
_ACTOR = {"num_cpus": 0, "memory": 2**20, "max_restarts": -1, "max_concurrency": 100_000}
_CLOSE_SECONDS = 5


class ShardActor:
    """A shard in a process of its own. Batches travel as plain pickles, which is quicker than Ray's own way."""

    def __init__(self, settings: ShardSettings) -> None:
        self._shard = Shard(settings)
        collect_seldom()

    async def run(self, batch: bytes, spec: list[Any]) -> bytes:
        """Run a batch. The spec's reference is in a list, or Ray would unpack it for every call."""

        async def fetch_spec() -> Mounted:
            stored: tuple[Mounted, dict[str, str]] = await spec[0]
            mounted, keys = stored
            os.environ.update(keys)
            return mounted

        return pickle.dumps(await self._shard.run(pickle.loads(batch), fetch_spec))

    async def report(self, ended_rounds: Sequence[int], grant: Grant) -> bytes:
        """Call `Shard.report`."""
        return pickle.dumps(await self._shard.report(ended_rounds, grant))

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
        from agents.models.local.generator import LocalChat

        self._chat = self._chat or LocalChat(self._settings)
        return await self._chat.complete(request)


@dataclass(frozen=True)
class _RemoteChat:
    actor: Any

    async def complete(self, request: Request) -> Answer:
        try:
            answer: Answer = await _result(self.actor.complete.remote(request))
        except ShardLostError:
            raise RunStoppedError(
                "The local model keeps dying, perhaps for lack of memory. Mend that, then run the same command again."
            ) from None
        return answer


class RayHost:
    """Actors on the Ray that this process is connected to. Shards are dealt out over its nodes in turn."""

    def __init__(self, settings: ShardSettings) -> None:
        self.shards = settings.count
        actor, nodes = ray.remote(ShardActor), _nodes()
        self._shards: list[Any] = [
            actor.options(**_on(nodes[number % len(nodes)])).remote(replace(settings, number=number))
            for number in range(settings.count)
        ]
        self._models: list[Any] = []
        self._specs: dict[int, Any] = {}

    def start_model(self, settings: ModelSettings) -> Chat:
        # The driver's node is the one that has downloaded and converted the model.
        here = _on(ray.get_runtime_context().get_node_id())
        self._models.append(ray.remote(ModelActor).options(**here, max_task_retries=2).remote(settings))
        return _RemoteChat(self._models[-1])

    def mount(self, spec_id: int, mounted: Mounted) -> None:
        self._specs[spec_id] = ray.put((mounted, _keys(mounted.spec)))

    async def run(self, shard: int, batch: Batch) -> list[Done[Any]]:
        running = self._shards[shard].run.remote(pickle.dumps(batch), [self._specs[batch.spec_id]])
        results: list[Done[Any]] = pickle.loads(await _result(running))
        return results

    async def report(self, shard: int, ended_rounds: Sequence[int], grant: Grant) -> Report:
        report: Report = pickle.loads(await _result(self._shards[shard].report.remote(ended_rounds, grant)))
        return report

    async def close(self) -> None:
        closing = asyncio.gather(*(shard.close.remote() for shard in self._shards), return_exceptions=True)
        await asyncio.wait([closing], timeout=_CLOSE_SECONDS)
        for actor in self._shards + self._models:
            ray.kill(actor)


def _nodes() -> list[str]:
    """Return the live nodes. One without cores, as a head that should do no work, counts only if all are so."""
    alive = [node for node in ray.nodes() if node["Alive"]]
    return [node["NodeID"] for node in [node for node in alive if node["Resources"].get("CPU")] or alive]


def _on(node: str) -> dict[str, Any]:
    """Return the options of an actor on a node. If that node dies, the actor is started again on another."""
    strategy = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=True)
    return {**_ACTOR, "scheduling_strategy": strategy}


def _keys(spec: ServicesSpec) -> dict[str, str]:
    """Return the driver's keys for the services in use, which other machines' environments lack."""
    names = {"QDRANT_API_KEY", *(model.api_key_env for model in spec.models.values() if model.provider != "local")}
    if spec.embeddings.provider != "local":
        names.add(spec.embeddings.api_key_env)
    return {name: os.environ[name] for name in names if name in os.environ}


async def _result(reference: Any) -> Any:
    try:
        return await reference
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, ThreadsimError):
            raise error.cause from None
        raise
    except (ray.exceptions.RayActorError, ray.exceptions.ObjectLostError, ray.exceptions.OutOfMemoryError) as error:
        raise ShardLostError(str(error)) from None
