"""The one way to call a model: through the journal."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import blake2b
from random import Random
from typing import Any

import orjson

from agents.draws import digest, draws
from agents.models import Chat, Message, Request
from agents.models.answers import cleaned
from agents.settings.model import ModelSettings, Role
from storage.errors import InputError
from storage.journal import WHOLE_RUN, Answer, Call, Outcome


def fingerprint(settings: ModelSettings) -> str:
    """Return what tells a model's answers from another's in the journal. Sampling is in each request."""
    known_by = (settings.provider, settings.name, settings.extra_body, *filter(None, [settings.label]))
    return orjson.dumps(known_by, option=orjson.OPT_SORT_KEYS).decode()


@dataclass(frozen=True)
class Model:
    """A chat model that is ready to be called."""

    settings: ModelSettings
    fingerprint: str
    chat: Chat | None
    """None in a replay, which may call nothing."""


class CallLedger:
    """The calls of one seed's tick. All its arms and variants share it, so an equal call is made once.

    `recorded` fetches what the journal holds of this tick, and `on_answer` is told each call that a model answers.
    """

    def __init__(
        self,
        recorded: Callable[[], Awaitable[Mapping[str, Answer]]] | None = None,
        on_answer: Callable[[Call], None] = lambda call: None,
    ) -> None:
        self.on_answer = on_answer
        self.users = 0
        self.asked: dict[str, asyncio.Task[Answer]] = {}
        self._fetch = recorded
        self._fetching: asyncio.Future[Mapping[str, Answer]] | None = None
        self._recorded: Mapping[str, Answer] = {}

    def size(self) -> int:
        """Return how many answers it holds."""
        return len(self._recorded) + len(self.asked)

    async def answer(self, call_id: str, pay: Callable[[], Coroutine[Any, Any, Answer]]) -> Answer:
        """Return a call's answer from the journal, from the same call in flight, or else by paying for it."""
        if self._fetch:
            self._fetching = self._fetching or asyncio.ensure_future(self._fetch())
            self._recorded = await self._fetching
        if call_id in self._recorded:
            return self._recorded[call_id]
        if call_id not in self.asked:
            self.asked[call_id] = asyncio.create_task(pay())
        return await self.asked[call_id]

    def was_rejected(self, call: Call) -> bool:
        """Tell whether a job has changed the outcome of a call that it made."""
        arrived = self._recorded.get(call.call_id) or self.asked[call.call_id].result()
        return arrived.outcome is not call.answer.outcome


@dataclass(frozen=True)
class Caller:
    """Makes the calls and the random draws of one agent in one tick of one seed."""

    seed: int
    agent_id: str
    tick: int
    models: Mapping[Role, Model]
    ledger: CallLedger = field(default_factory=CallLedger)
    calls: list[Call] = field(default_factory=list)
    """Every call made so far, by this caller and by its forks."""
    prefix: str = ""
    session: str | None = None
    """Sent with the writer's requests."""
    overhear: Callable[[Call, Request], None] | None = None
    """Is told each call, with what was asked."""
    run_ledger: CallLedger = field(default_factory=CallLedger)
    rehearses: bool = False
    """Whether this is a dry run, whose answers mean nothing."""
    skips_instruments: bool = False

    def for_whole_run(self) -> "Caller":
        """Return a caller whose calls belong to no seed, tick or agent, so that equal ones are made once in a run."""
        seed, tick, agent_id = WHOLE_RUN
        return replace(self, seed=seed, tick=tick, agent_id=agent_id, ledger=self.run_ledger, prefix="", session=None)

    async def compute(
        self, model: str, purpose: str, key: bytes, work: Callable[[], Awaitable[list[float]]]
    ) -> tuple[float, ...]:
        """Return the numbers that a slow local instrument gives for a key. The journal keeps them as a call."""
        call_id = blake2b(f"{model} {purpose} ".encode() + key, digest_size=16).hexdigest()
        record = partial(Call, self.seed, self.tick, self.agent_id, call_id, model, purpose, 0)

        async def pay() -> Answer:
            answer = Answer(Outcome.OK, weights=tuple(await work()))
            self.ledger.on_answer(record(answer))
            return answer

        self.calls.append(call := record(await self.ledger.answer(call_id, pay)))
        return call.answer.weights

    def fork(self, name: str) -> "Caller":
        """Return a caller whose model calls are independent draws. Its other draws stay the same."""
        return replace(self, prefix=f"{self.prefix}{name}/")

    def draws(self, purpose: str) -> Random:
        """Return the random stream for a purpose."""
        return draws(self.seed, self.agent_id, self.tick, purpose)

    async def call(
        self, role: Role, purpose: str, messages: list[Message], *, attempt: int = 0, **overrides: Any
    ) -> Answer:
        """Return the answer from the journal, from the same call in flight, or else from the role's model.

        Equal prompts with another `purpose` or `attempt` are independent draws. `overrides` are fields of the
        `Request`. A replay that lacks the call raises `InputError`, and a model that is down `RunStoppedError`.
        """
        model, purpose = self.models[role], self.prefix + purpose
        place = (self.seed, self.agent_id, self.tick, purpose, attempt)
        settings = model.settings
        sampling = {"max_tokens": settings.answer_budget, "temperature": settings.temperature, "top_p": settings.top_p}
        session = self.session if role == "writer" else None
        request = Request(messages, seed=digest(*place) >> 32, **{"session": session, **sampling, **overrides})
        asked = {name: value for name, value in sorted(vars(request).items()) if value not in (None, ())}
        if request.adapter:
            asked["adapter"] = request.adapter.name
        call_id = blake2b(orjson.dumps((model.fingerprint, place, asked)), digest_size=16).hexdigest()
        record = partial(Call, self.seed, self.tick, self.agent_id, call_id, settings.name, purpose, attempt)

        async def pay() -> Answer:
            if model.chat is None:
                raise InputError(
                    f"Cannot replay: the journal lacks the call '{purpose}' of agent {self.agent_id} in tick "
                    f"{self.tick} of seed {self.seed}. Run without --replay to make the missing calls."
                )
            answer = cleaned(await model.chat.complete(request), request)
            self.ledger.on_answer(record(answer))
            return answer

        self.calls.append(call := record(await self.ledger.answer(call_id, pay)))
        if self.overhear:
            self.overhear(call, request)
        return call.answer

    def reject(self, answer: Answer) -> None:
        """Count an answer that arrived whole but could not be used as malformed."""
        for position, call in enumerate(self.calls):
            if call.answer is answer:
                self.calls[position] = replace(call, answer=replace(answer, outcome=Outcome.MALFORMED))
