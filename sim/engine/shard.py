"""A shard hosts many agents. All that it holds is a cache, so a new one can take its place at any time."""

import gc
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from agents.instruments.polarity import open_instrument
from agents.models.caller import Caller, CallLedger, Model, fingerprint
from agents.models.chat import Chat, Request
from agents.models.limits import TICK, Allowance, Grant, Pace, Slots
from agents.models.served.openai import OpenAIChat
from agents.models.served.pool import Limits, Pool
from agents.prompts.builder import PromptBuilder
from agents.retrieval.embeddings import Embedder
from agents.retrieval.recall import Recall
from agents.retrieval.static import StaticEmbedder
from agents.services import Services
from agents.settings.instruments import EmbeddingSettings, PolaritySettings
from agents.settings.model import ModelSettings, Role
from sim.engine.messages import Batch, Done, Job, Mounted, Report
from sim.engine.own_agent import OwnAgentChat, own_agent
from sim.engine.rehearsal import RehearsedChat, RehearsedEmbedder
from sim.engine.tasks import together
from storage.journal import Answer, Call
from storage.vectors import VectorIndex

_JOBS_AT_ONCE = 8


@dataclass(frozen=True)
class ShardSettings:
    """A shard's place among the others, and what they all share."""

    number: int
    count: int
    qdrant_url: str | None
    scratch: Path | None = None
    grant: Grant = field(default_factory=Grant)
    """What it may spend before its first report."""
    replay: bool = False
    """Whether to fail on a call that the journal lacks."""
    collection: str = "threadsim"
    """The start of the collection's name on a Qdrant server."""
    overhear: Callable[[Call, Request], None] | None = None
    """Is told each call, in a run without Ray."""
    faithful: bool = False
    """Whether a dry run measures and retrieves as a real one does, so that it meets the calls of an earlier run."""
    rehearsal: int | None = None
    """In a dry run, the tokens of each answer."""

    @property
    def sparing(self) -> bool:
        """Whether local instruments and embedding models are left out."""
        return bool(self.rehearsal) and not self.faithful

    def limits(self, model: ModelSettings, allowance: Allowance) -> Limits:
        """Return this shard's part of a model's limits. No more shards are used than it has slots."""
        slots = max(1, model.concurrency // self.count + (self.number < model.concurrency % self.count))
        rates = (model.requests_per_minute, model.tokens_per_minute)
        requests, tokens = (Pace(rate and rate * slots / model.concurrency) for rate in rates)
        return Limits(Slots(slots), requests, tokens, allowance)


@dataclass(frozen=True)
class _AllowedChat:
    """Holds a local model, or a plugin's function, to the budget."""

    chat: Chat
    allowance: Allowance

    async def complete(self, request: Request) -> Answer:
        await self.allowance.wait()
        self.allowance.in_flight += 1
        try:
            return await self.chat.complete(request)
        finally:
            self.allowance.in_flight -= 1


class Shard:
    """Runs batches of jobs concurrently."""

    def __init__(self, settings: ShardSettings) -> None:
        self._settings = settings
        self._specs: dict[int, tuple[Services, dict[Role, Model]]] = {}
        self._ledgers: dict[int, CallLedger] = {}
        self._allowance = Allowance(settings.grant)
        self._pools: dict[tuple[tuple[str, ...], str], Pool] = {}
        self._own_slots: dict[str, Slots] = {}
        self._chats: dict[str, OpenAIChat] = {}
        self._recalls: dict[EmbeddingSettings, Recall] = {}
        self._opened = AsyncExitStack()

    async def run(self, batch: Batch, fetch_spec: Callable[[], Awaitable[Mounted]]) -> list[Done[Any]]:
        """Run a batch, and return its results in order."""
        if batch.spec_id not in self._specs:
            mounted = await fetch_spec()
            self._specs[batch.spec_id] = self._specs.get(batch.spec_id) or self._open(mounted)
        services, models = self._specs[batch.spec_id]
        ledger = self._ledgers.setdefault(batch.round_id, CallLedger())

        async def run_one(job: Job[Any]) -> Done[Any]:
            TICK.set(batch.tick)
            recorded, overhear = batch.recorded.get(job.agent_id, {}), self._settings.overhear
            caller = Caller(batch.seed, job.agent_id, batch.tick, models, recorded, ledger, overhear=overhear)
            value = await job.run(services, caller)
            return Done(value, sorted(caller.calls, key=lambda call: (call.purpose, call.attempt, call.call_id)))

        results = await together(map(run_one, batch.jobs), at_once=_JOBS_AT_ONCE)
        for result in results:
            for call in result.calls:
                ledger.unsent.pop(call.call_id, None)
        return [replace(results[0], embeddings=self._new_embeddings()), *results[1:]]

    async def report(self, ended_rounds: Sequence[int], grant: Grant) -> Report:
        """Hand over the calls answered since the last report, forget the rounds that have ended, and take a grant."""
        calls = [ledger.unsent.pop(key) for ledger in self._ledgers.values() for key in list(ledger.unsent)]
        for round_id in ended_rounds:
            for task in self._ledgers.pop(round_id, CallLedger()).answers.values():
                task.cancel()
        self._allowance.renew(grant)
        notices = [notice for chat in self._chats.values() for notice in chat.dialect.notices]
        waits = [wait for pool in self._pools.values() for wait in pool.waits()]
        templates = frozenset(name for services, _ in self._specs.values() for name in services.prompts.used)
        calls += self._new_embeddings()
        return Report(calls, self._allowance.in_flight, self._allowance.held, notices, waits, templates)

    async def close(self) -> None:
        """Drop the calls in flight, and close connections and indexes."""
        await self.report(list(self._ledgers), Grant(tokens=0))
        await self._opened.aclose()

    def _new_embeddings(self) -> list[Call]:
        return [call for recall in self._recalls.values() for call in recall.embedder.new_calls()]

    def _open(self, mounted: Mounted) -> tuple[Services, dict[Role, Model]]:
        spec = mounted.spec
        models = {role: Model(s, fingerprint(s), self._chat(s, mounted)) for role, s in spec.models.items()}
        builder = PromptBuilder(spec.prompts, spec.tokenizer, spec.models["writer"].prompt_budget)
        spared = self._settings.sparing and spec.polarity.instrument in ("classifier", "fitted")
        polarity = open_instrument(PolaritySettings() if spared else spec.polarity)
        codebook = spec.codebook.rehearsed() if self._settings.sparing else spec.codebook
        recall = self._recall(spec.embeddings, mounted)
        return Services(spec.cast, spec.mind, spec.prompts, builder, recall, polarity, codebook), models

    def _chat(self, settings: ModelSettings, mounted: Mounted) -> Chat | None:
        if self._settings.rehearsal:
            return RehearsedChat(mounted.spec.tokenizer, self._settings.rehearsal)
        if self._settings.replay:
            return None
        if settings.provider == "local":
            return _AllowedChat(mounted.local_chats[fingerprint(settings)], self._allowance)
        if settings.provider == "plugin":
            slots = self._own_slots.setdefault(settings.name, self._settings.limits(settings, self._allowance).slots)
            chat = OwnAgentChat(own_agent(mounted.spec.plugins, settings.name), settings, slots)
            return _AllowedChat(chat, self._allowance)
        if (address := (settings.base_url, settings.api_key_env)) not in self._pools:
            self._pools[address] = Pool(*address, self._settings.limits(settings, self._allowance), settings.client)
            self._opened.push_async_callback(self._pools[address].close)
        return self._chats.setdefault(settings.model_dump_json(), OpenAIChat(settings, self._pools[address]))

    def _recall(self, settings: EmbeddingSettings, mounted: Mounted) -> Recall:
        if settings not in self._recalls:
            own = self._settings
            real = Embedder(settings, replay=own.replay, recorded=mounted.embeddings, allowance=self._allowance)
            static = settings.static and not own.sparing and Recall(StaticEmbedder(settings.static), self._open_index)
            embedder = RehearsedEmbedder(None if own.sparing else real, mounted.embeddings) if own.rehearsal else real
            self._recalls[settings] = Recall(embedder, self._open_index, static or None)
            self._opened.push_async_callback(self._recalls[settings].close)
        return self._recalls[settings]

    def _open_index(self, dimensions: int) -> VectorIndex:
        if self._settings.qdrant_url:
            from storage.vectors.server import ServerIndex

            return ServerIndex(self._settings.qdrant_url, f"{self._settings.collection}_{dimensions}", dimensions)
        from storage.vectors.edge import EdgeIndex

        return EdgeIndex(dimensions, self._settings.scratch)


_YOUNG_OBJECTS = 50_000


def collect_seldom() -> Callable[[], None]:
    """Raise the collector's threshold, and return what puts it back.

    A tick makes many objects that live until it ends, and hardly a cycle. By default they are searched over and over.
    """
    before = gc.get_threshold()
    gc.set_threshold(_YOUNG_OBJECTS, *before[1:])
    return lambda: gc.set_threshold(*before)
