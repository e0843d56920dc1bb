"""Hosts and local models as async Ray actors."""

import asyncio
import os
import pickle
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import ray

from agents.models import Chat, Request
from agents.models.caller import fingerprint
from agents.settings.model import ModelSettings
from sim.engine.engine import EngineOptions
from sim.engine.host import Host, HostLostError, Runner
from sim.engine.jobs import ServicesSpec
from sim.engine.keys import variables_for
from sim.engine.plugins import Plugins
from storage.errors import RunStoppedError, ThreadsimError
from storage.journal import Answer

_CLOSE_SECONDS = 5


class HostActor:
    """A host in a process of its own. It sees the driver's addresses and keys, and never those of its node."""

    def __init__(self, options: EngineOptions, plugins: Plugins, runners: bytes, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            if value:
                os.environ[name] = value
            else:
                os.environ.pop(name, None)
        self._given = options, plugins, runners
        self._host: Host | None = None

    async def call(self, method: str, arguments: bytes) -> bytes:
        """Call a method of the host. Plain pickles are quicker than Ray's own way."""
        if not self._host:
            options, plugins, runners = self._given
            plugins.run()  # The studies may hold their functions.
            self._host = Host(options, pickle.loads(runners))
        return pickle.dumps(await getattr(self._host, method)(*pickle.loads(arguments)))


class ModelActor:
    """A local model that batches the requests of all hosts. It loads when it is first asked."""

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
        except HostLostError:
            raise RunStoppedError(
                "The local model keeps dying, perhaps for lack of memory. Mend that, then run the same command again."
            ) from None
        return answer


@dataclass
class _RemoteHost:
    """Has a host's methods, and passes their calls to an actor."""

    actor: Any
    answered: bool = False

    def __getattr__(self, method: str) -> Callable[..., Awaitable[Any]]:
        return partial(self._call, method)

    async def close(self) -> None:
        try:
            await asyncio.wait_for(self._call("close"), _CLOSE_SECONDS if self.answered else 0)
        finally:
            ray.kill(self.actor)

    async def _call(self, method: str, *arguments: Any) -> Any:
        answer = await _result(self.actor.call.remote(method, pickle.dumps(arguments)))
        self.answered = True
        return pickle.loads(answer)


@contextmanager
def ray_hosts(
    options: EngineOptions, runners: Mapping[str, Runner], plugins: Plugins, specs: Sequence[ServicesSpec]
) -> Iterator[tuple[Callable[[], Any], int]]:
    """Yield what starts a host on the connected Ray, and its cores. Each host asks for one, so a cluster can grow."""
    cores = max(1, int(ray.cluster_resources().get("CPU", 0)))
    models = [model for spec in specs for model in spec.models.values()]
    local = {fingerprint(model): model for model in models if model.provider == "local" and not options.replay}
    chats = {name: _RemoteChat(_start_model(model)) for name, model in local.items()}
    variables = variables_for([*models, *(spec.embeddings for spec in specs)])
    given = (replace(options, local_chats=chats), plugins, ray.cloudpickle.dumps(runners), variables)
    # As objects, the keys stay out of the actors' descriptions, which Ray keeps and shows.
    arguments = [ray.put(argument) for argument in given]
    actor = ray.remote(HostActor).options(num_cpus=1, scheduling_strategy="SPREAD")
    try:
        yield lambda: _RemoteHost(actor.remote(*arguments)), cores
    finally:
        for chat in chats.values():
            ray.kill(chat.actor)


def _start_model(settings: ModelSettings) -> Any:
    """The driver's node is the one that has downloaded and converted the model."""
    node = ray.get_runtime_context().get_node_id()
    here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=False)
    options = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": 2, "max_concurrency": 100_000}
    return ray.remote(ModelActor).options(**options, scheduling_strategy=here).remote(settings)


async def _result(reference: Any) -> Any:
    try:
        return await reference
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, ThreadsimError):
            raise error.cause from None
        raise
    except (ray.exceptions.RayActorError, ray.exceptions.ObjectLostError, ray.exceptions.OutOfMemoryError) as error:
        raise HostLostError(str(error)) from None
