"""A shard hosts many agents. All that it holds is a cache, so a new one can take its place at any time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agents.kit import Kit
from agents.models.caller import Caller, Ledger, Model, fingerprint
from agents.models.chat import Chat
from agents.models.embeddings import Embedder
from agents.models.http import Server
from agents.models.openai import OpenAIChat
from agents.models.polarity import open_instrument
from agents.prompting import PromptBuilder
from agents.recall import Recall
from agents.settings.instruments import EmbeddingSettings
from agents.settings.model import ModelSettings, Role
from sim.engine.messages import Batch, Done, Job, Mounted
from sim.engine.tasks import together
from storage.journal import Call
from storage.vectors import VectorIndex


@dataclass(frozen=True)
class ShardSettings:
    """A shard's place among the others, and what they all share."""

    number: int
    count: int
    replay: bool
    qdrant_url: str | None
    collection: str
    scratch: Path | None = None

    def share(self, limit: int) -> int:
        """Return this shard's part of a limit on all of them."""
        return max(1, limit // self.count + (self.number < limit % self.count))


class Shard:
    """Runs batches of jobs concurrently."""

    def __init__(self, settings: ShardSettings) -> None:
        self._settings = settings
        self._stages: dict[int, tuple[Kit, dict[Role, Model]]] = {}
        self._ledgers: dict[int, Ledger] = {}
        self._servers: dict[tuple[str, str], tuple[Server, asyncio.Semaphore]] = {}
        self._recalls: dict[EmbeddingSettings, Recall] = {}
        self._opened = AsyncExitStack()

    async def run(self, batch: Batch, fetch_stage: Callable[[], Awaitable[Mounted]]) -> list[Done[Any]]:
        """Run a batch, and return its results in order."""
        if batch.stage_id not in self._stages:
            self._stages.setdefault(batch.stage_id, self._open(await fetch_stage()))
        kit, models = self._stages[batch.stage_id]
        ledger = self._ledgers.setdefault(batch.round_id, Ledger())

        async def run_one(job: Job[Any]) -> Done[Any]:
            caller = Caller(batch.seed, job.agent_id, batch.tick, models, batch.recorded.get(job.agent_id, {}), ledger)
            value = await job.run(kit, caller)
            return Done(value, sorted(caller.calls, key=lambda call: (call.purpose, call.attempt, call.call_id)))

        results = await together(map(run_one, batch.jobs))
        for result in results:
            for call in result.calls:
                ledger.unsent.pop(call.call_id, None)
        return results

    async def report(self, ended_rounds: Sequence[int]) -> list[Call]:
        """Hand over the calls that were answered since the last report, and forget the rounds that have ended."""
        calls = [ledger.unsent.pop(key) for ledger in self._ledgers.values() for key in list(ledger.unsent)]
        for round_id in ended_rounds:
            for task in self._ledgers.pop(round_id, Ledger()).answers.values():
                task.cancel()
        return calls

    async def close(self) -> None:
        """Drop the calls in flight, and close connections and indexes."""
        await self.report(list(self._ledgers))
        await self._opened.aclose()

    def _open(self, mounted: Mounted) -> tuple[Kit, dict[Role, Model]]:
        stage = mounted.stage
        models = {role: Model(s, fingerprint(s), self._chat(s, mounted)) for role, s in stage.models.items()}
        builder = PromptBuilder(stage.prompts, stage.tokenizer, stage.models["writer"].prompt_budget)
        recall = self._recall(stage.embeddings)
        return Kit(stage.cast, stage.mind, stage.prompts, builder, recall, open_instrument(stage.polarity)), models

    def _chat(self, settings: ModelSettings, mounted: Mounted) -> Chat | None:
        if self._settings.replay:
            return None
        if settings.provider == "local":
            return mounted.local_chats[fingerprint(settings)]
        if (key := (settings.base_url, settings.api_key_env)) not in self._servers:
            server = Server(*key, timeout=settings.timeout)
            self._opened.push_async_callback(server.close)
            self._servers[key] = server, asyncio.Semaphore(self._settings.share(settings.concurrency))
        return OpenAIChat(settings, *self._servers[key])

    def _recall(self, settings: EmbeddingSettings) -> Recall:
        if settings not in self._recalls:
            self._recalls[settings] = Recall(Embedder(settings, replay=self._settings.replay), self._open_index)
            self._opened.push_async_callback(self._recalls[settings].close)
        return self._recalls[settings]

    def _open_index(self, dimensions: int) -> VectorIndex:
        if self._settings.qdrant_url:
            from storage.vectors.server import ServerIndex

            return ServerIndex(self._settings.qdrant_url, f"{self._settings.collection}_{dimensions}", dimensions)
        from storage.vectors.edge import EdgeIndex

        return EdgeIndex(dimensions, self._settings.scratch)
