"""Runs jobs in this process: it opens their models and indexes, and sees that no call is paid for twice."""

import asyncio
import re
from base64 import b64decode
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import orjson

from agents.draws import digest
from agents.instruments.polarity import Polarity
from agents.models import Chat, Request
from agents.models.caller import Caller, CallLedger, Model, fingerprint
from agents.models.limits import PLACE, Allowance, Grant, Limits
from agents.models.served.openai import OpenAIChat
from agents.models.served.pool import Pool
from agents.models.tokens import ESTIMATE, Tokenizer, typical_tokens
from agents.prompts.builder import PromptBuilder
from agents.retrieval.embeddings import Embedder, StaticEmbedder, Vector
from agents.retrieval.recall import Recall
from agents.services import Services
from agents.settings.instruments import EmbeddingSettings, PolaritySettings
from agents.settings.model import ModelSettings, Role
from sim.engine.budget import Budget, FailureWatch
from sim.engine.jobs import Done, Job, Result, ServicesSpec
from sim.engine.plugins import OwnAgentChat, own_agent
from sim.engine.records import Mailbox, Records
from sim.engine.tasks import JOBS_AT_ONCE, together
from storage.errors import InputError
from storage.journal import Answer, Call, Journal, Outcome
from storage.vectors import VectorIndex

_TEMPLATE_TOKENS = 4
_FIELD_TOKENS = 16
_DIMENSIONS = 16
_ASK_AGAIN_SECONDS = 0.1
_ANSWERS_KEPT = 2000
"""Beyond so many, an arm that lags behind another gets their common answers from the journal."""


@dataclass(frozen=True)
class RehearsedChat:
    """A dry run's model. It answers with words of the prompt, since what an agent writes is part of later prompts."""

    tokenizer: Tokenizer
    answer_tokens: int

    async def complete(self, request: Request) -> Answer:
        draw = Random(request.seed)
        weights: tuple[float, ...] = ()
        words = re.findall(r"\w+", request.messages[-1]["content"]) or ["word"]
        if request.options:
            text = draw.choice(request.options)
            weights = tuple(float(option == text) for option in request.options)
        elif request.schema:
            fields = request.schema["properties"].items()
            chosen = {n: draw.choice(f.get("enum") or [self._prose(words, draw, _FIELD_TOKENS)]) for n, f in fields}
            text = orjson.dumps(chosen).decode()
        else:
            text = self._prose(words, draw, min(self.answer_tokens, request.max_tokens))
        read = sum(self._count(message["content"]) + _TEMPLATE_TOKENS for message in request.messages)
        return Answer(Outcome.OK, text, read + _TEMPLATE_TOKENS, self._count(text), weights=weights)

    def _prose(self, words: list[str], draw: Random, tokens: int) -> str:
        drawn = draw.choices(words, k=tokens)
        kept = round(tokens * (tokens - 1) / self._count(" ".join(drawn)))
        return " ".join(drawn[: max(1, kept)]) + "."

    def _count(self, text: str) -> int:
        # The estimate errs on the high side, which suits a prompt's budget but not a forecast.
        return typical_tokens(text) if self.tokenizer.name == ESTIMATE else self.tokenizer.count(text)


class RehearsedEmbedder(Embedder):
    """Gives each text a random direction, in the dimensions of the `recorded` vectors, and leaves the cache alone.

    `real` asks no server. Its vectors are used where it has them, so that recorded prompts recur.
    """

    def __init__(self, real: Embedder | None, recorded: Mapping[str, Answer]) -> None:
        self.name = "rehearsal"
        self._unsent = []
        self._real = real
        one = next(iter(recorded.values()), None)
        self._dimensions = len(np.frombuffer(b64decode(one.text), np.float32)) if one else _DIMENSIONS

    async def embed(self, text: str) -> Vector:
        if self._real:
            with suppress(InputError):
                return await self._real.embed(text)
        vector = np.random.default_rng(digest(text)).random(self._dimensions, np.float32)
        return (vector / np.linalg.norm(vector)).astype(np.float32)

    async def close(self) -> None:
        if self._real:
            await self._real.close()


@dataclass(frozen=True)
class EngineOptions:
    """What all engines of a run are told."""

    qdrant_url: str | None = None
    scratch: Path | None = None
    folder: Path = Path()
    """The run's folder, for messages. Only the driver can reach it."""
    failures: float = 1
    """The share of calls that may fail."""
    embeddings: Mapping[str, Answer] = field(default_factory=dict)
    """The served embeddings that the journal held at the start."""
    local_chats: Mapping[str, Chat] = field(default_factory=dict)
    """Local models that run in another process, by their fingerprints."""
    replay: bool = False
    """Whether to fail on a call that the journal lacks."""
    overhear: Callable[[Call, Request], None] | None = None
    """Is told each call, in a run without Ray."""
    rehearsal: int | None = None
    """In a dry run, the tokens of each answer."""
    faithful: bool = False
    """Whether a dry run measures and retrieves as a real one does, so that it meets the calls of an earlier run."""

    @property
    def skips_instruments(self) -> bool:
        """Whether local instruments and embedding models are left out."""
        return bool(self.rehearsal) and not self.faithful


@dataclass(frozen=True)
class _AllowedChat:
    """Holds a local model, or a plugin's function, to the budget."""

    chat: Chat
    settings: ModelSettings
    allowance: Allowance

    async def complete(self, request: Request) -> Answer:
        async with self.allowance:
            answer = await self.chat.complete(request)
        self.allowance.spend(answer.prompt_tokens or 0, answer.completion_tokens or 0, self.settings.price)
        return answer


class _RunLedger(CallLedger):
    """The calls that all seeds share. The driver lets one host make each, and the others wait for its answer."""

    def __init__(self, mailbox: Mailbox, on_answer: Callable[[Call], None]) -> None:
        super().__init__(on_answer=on_answer)
        self._mailbox = mailbox

    async def answer(self, call_id: str, pay: Callable[[], Coroutine[Any, Any, Answer]]) -> Answer:
        if call_id not in self.asked:
            self.asked[call_id] = asyncio.create_task(self._settle(call_id, pay))
            self.asked[call_id].add_done_callback(lambda _: self.asked.pop(call_id))
        return await self.asked[call_id]

    async def _settle(self, call_id: str, pay: Callable[[], Coroutine[Any, Any, Answer]]) -> Answer:
        while (found := await self._mailbox.ask(Records.take_on, call_id)) is False:
            await asyncio.sleep(_ASK_AGAIN_SECONDS)
        if isinstance(found, Answer):
            return found
        try:
            own = await pay()
        finally:
            self._mailbox.tell(Records.let_go, call_id)
        # After an actor's death two hosts may have made it, and then the journal's answer counts.
        return await self._mailbox.ask(Records.answer_of_the_run, call_id) or own


class Engine:
    """All that it holds is a cache, so a new one can take its place at any time."""

    def __init__(self, options: EngineOptions) -> None:
        self.mailbox = Mailbox()
        self.allowance = Allowance(Grant(tokens=0, share=0))
        self._failures = FailureWatch(options.failures)
        self.folder = options.folder
        self._options = options
        self._specs: dict[ServicesSpec, tuple[Services, dict[Role, Model]]] = {}
        self._ledgers: dict[tuple[int, int], CallLedger] = {}
        self._journaled: dict[int, asyncio.Future[set[int]]] = {}
        """For each seed, the ticks of which the journal holds answers."""
        self._new_calls: list[Call] = []
        self._rejected: list[Call] = []
        self._run_ledger = _RunLedger(self.mailbox, self._new_calls.append)
        self._limits: dict[object, Limits] = {}
        self._pools: dict[object, Pool] = {}
        self._served_chats: dict[str, OpenAIChat] = {}
        self._local_chats = dict(options.local_chats)
        self._recalls: dict[EmbeddingSettings, Recall] = {}
        self._opened = AsyncExitStack()

    async def run(self, spec: ServicesSpec, jobs: Sequence[Job[Result]], *, seed: int, tick: int) -> list[Done[Result]]:
        """Run one tick's jobs concurrently, and return their results in order."""
        return await together((self.run_one(spec, job, seed, tick) for job in jobs), at_once=JOBS_AT_ONCE)

    async def run_one(self, spec: ServicesSpec, job: Job[Result], seed: int, tick: int) -> Done[Result]:
        """Run a job, in an asyncio task of its own."""
        services, models = self._specs.get(spec) or self._open(spec)
        if (seed, tick) not in self._ledgers:
            self._ledgers[seed, tick] = CallLedger(lambda: self._recorded(seed, tick), self._new_calls.append)
        ledger = self._ledgers[seed, tick]
        caller = Caller(
            seed,
            job.agent_id,
            tick,
            models,
            ledger,
            overhear=self._options.overhear,
            run_ledger=self._run_ledger,
            rehearses=bool(self._options.rehearsal),
            skips_instruments=self._options.skips_instruments,
        )
        PLACE.set((tick, seed))
        ledger.users += 1
        try:
            value = await job.run(services, caller)
        finally:
            ledger.users -= 1
        calls = sorted(caller.calls, key=lambda call: (call.purpose, call.attempt, call.call_id))
        if calls:
            self._rejected += [call for call in calls if call.seed == seed and ledger.was_rejected(call)]
            self._failures.note(calls, new=ledger.asked)
        return Done(value, calls)

    def grant(self, grant: Grant) -> None:
        """Take a new part of the budget, and of the models' limits."""
        self.allowance.renew(grant)
        for limits in self._limits.values():
            limits.resize(grant.share)

    @property
    def share_in_use(self) -> float:
        """The largest share of any model's slots that its requests in flight take."""
        return max((limits.share_in_use for limits in self._limits.values()), default=0)

    def take_calls(self) -> tuple[list[Call], list[Call]]:
        """Hand over the new calls for the journal, and the rejected ones. Forget those that it is to hold instead."""
        calls = self._new_calls + [call for recall in self._recalls.values() for call in recall.embedder.new_calls()]
        rejected, self._rejected = self._rejected, []
        self._new_calls.clear()
        kept = 0
        for (seed, tick), ledger in reversed(list(self._ledgers.items())):
            kept += ledger.size() + 1
            if kept > _ANSWERS_KEPT and not ledger.users:
                del self._ledgers[seed, tick]
                if ledger.asked:
                    self._journaled[seed].result().add(tick)
        return calls, rejected

    def post_notices(self) -> None:
        """Tell the driver how calls end, what servers have refused or asked to wait for, and the templates used."""
        self.mailbox.tell(Budget.note_outcomes, *self._failures.outcomes())
        notices = [notice for chat in self._served_chats.values() for notice in chat.dialect.notices]
        waits = [wait for pool in self._pools.values() for wait in pool.waits()]
        templates = frozenset(name for spec in self._specs for name in spec.prompts.used)
        self.mailbox.tell(Records.add_notices, notices, waits, templates)

    def forget(self, seed: int) -> None:
        """Let go of a seed that no job here uses. Another actor may now add to its answers."""
        self._journaled.pop(seed, None)
        self._ledgers = {place: ledger for place, ledger in self._ledgers.items() if place[0] != seed}

    async def close(self) -> None:
        """Close connections and indexes."""
        await self._opened.aclose()

    async def _recorded(self, seed: int, tick: int) -> Mapping[str, Answer]:
        if seed not in self._journaled:
            self._journaled[seed] = self.mailbox.ask(Journal.ticks, seed)
        if tick not in await self._journaled[seed]:
            return {}
        return await self.mailbox.ask(Journal.recorded, seed, tick)

    def _open(self, spec: ServicesSpec) -> tuple[Services, dict[Role, Model]]:
        models = {role: Model(s, fingerprint(s), self._chat(s, spec)) for role, s in spec.models.items()}
        builder = PromptBuilder(spec.prompts, spec.tokenizer, spec.models["writer"].prompt_budget)
        skipped = self._options.skips_instruments and spec.polarity.instrument in ("classifier", "fitted")
        polarity = Polarity(PolaritySettings() if skipped else spec.polarity)
        codebook = spec.codebook.rehearsed() if self._options.skips_instruments else spec.codebook
        recall = self._recall(spec.embeddings)
        self._specs[spec] = Services(spec.cast, spec.mind, spec.prompts, builder, recall, polarity, codebook), models
        return self._specs[spec]

    def _chat(self, settings: ModelSettings, spec: ServicesSpec) -> Chat | None:
        if self._options.rehearsal:
            return RehearsedChat(spec.tokenizer, self._options.rehearsal)
        if self._options.replay:
            return None
        if settings.provider == "local":
            return _AllowedChat(self._local_chat(settings), settings, self.allowance)
        if settings.provider == "plugin":
            slots = self._limits_of(settings.name, settings).slots
            chat = OwnAgentChat(own_agent(spec.plugins, settings.name), settings, slots)
            return _AllowedChat(chat, settings, self.allowance)
        address = (settings.base_url, settings.api_key_env)
        if address not in self._pools:
            self._pools[address] = Pool(*address, self._limits_of(address, settings), settings.client)
            self._opened.push_async_callback(self._pools[address].close)
        return self._served_chats.setdefault(settings.model_dump_json(), OpenAIChat(settings, self._pools[address]))

    def _local_chat(self, settings: ModelSettings) -> Chat:
        from agents.models.local.generator import LocalChat

        if fingerprint(settings) not in self._local_chats:
            self._local_chats[fingerprint(settings)] = LocalChat(settings)
        return self._local_chats[fingerprint(settings)]

    def _limits_of(self, server: object, model: ModelSettings) -> Limits:
        if server not in self._limits:
            rates = model.requests_per_minute, model.tokens_per_minute
            self._limits[server] = Limits(model.concurrency, *rates, allowance=self.allowance)
            self._limits[server].resize(self.allowance.share)
        return self._limits[server]

    def _recall(self, settings: EmbeddingSettings) -> Recall:
        if settings not in self._recalls:
            self.mailbox.ask(Budget.add_embeddings, settings)
            options, skipped = self._options, self._options.skips_instruments
            embedder = Embedder(settings, replay=options.replay, recorded=options.embeddings, allowance=self.allowance)
            if options.rehearsal:
                embedder = RehearsedEmbedder(None if skipped else embedder, options.embeddings)
            quick = Recall(StaticEmbedder(settings.static), self._index) if settings.static and not skipped else None
            self._recalls[settings] = Recall(embedder, self._index, quick)
            self._opened.push_async_callback(self._recalls[settings].close)
        return self._recalls[settings]

    def _index(self, dimensions: int) -> VectorIndex:
        if self._options.qdrant_url:
            from storage.vectors.server import ServerIndex

            return ServerIndex(self._options.qdrant_url, "threadsim", dimensions)
        from storage.vectors.edge import EdgeIndex

        return EdgeIndex(dimensions, self._options.scratch)
