"""A chat model behind any OpenAI-compatible server."""

import asyncio
import zlib
from dataclasses import replace

import orjson

from agents.models.chat import Message, Request
from agents.models.reasoning import opened_by_template, without_reasoning
from agents.models.served.completions import read_completion
from agents.models.served.dialects import Dialect, verdict
from agents.models.served.http import Response
from agents.models.served.pool import Pool
from agents.models.tokens import typical_tokens
from agents.settings.model import ModelSettings
from storage.journal import Answer, Outcome

_PROBE = [Message(role="user", content="Answer in one word: are you there?")]
_NOT_THE_PROMPT = (401, 402, 404, 429)
_AGAIN_IF_BROKEN_OFF = 2
_TOKENS_TO_THINK = 1024


class OpenAIChat:
    """Turns each request into a typed outcome, unless the fault is the server's: that stops the run."""

    def __init__(self, settings: ModelSettings, pool: Pool) -> None:
        self.dialect = Dialect(settings)
        self._settings = settings
        self._pool = pool
        self._probe: asyncio.Task[Answer] | None = None

    async def complete(self, request: Request) -> Answer:
        limits, price = self._pool.limits, self._settings.price
        async with limits.slots:
            read = sum(typical_tokens(message["content"]) for message in request.messages)
            await limits.tokens.take(read + request.max_tokens)
            answer = await self._answer(request, read)
            if answer.outcome is Outcome.TRUNCATED and not request.schema and await self._ends_in_thought(answer):
                answer = replace(answer, outcome=Outcome.THINKING, text="")
            read_now, written = answer.prompt_tokens or 0, answer.completion_tokens or 0
            limits.tokens.correct(read_now + written - read - request.max_tokens)
            limits.allowance.spend(read_now, written, price)
        return answer

    async def try_out(self) -> Response:
        """Send the smallest request that shows whether the server will answer for this model."""
        return await self._post(Request(_PROBE, 16, temperature=None, top_p=None, seed=0), retries=0)

    async def _ends_in_thought(self, cut_off: Answer) -> bool:
        """A chat template may open the reasoning, so that no tag shows a cut-off thought. One fixed question tells."""
        if not cut_off.text or without_reasoning(cut_off.text) != cut_off.text:
            return False
        probe = Request(_PROBE, _TOKENS_TO_THINK, temperature=0, top_p=None, seed=0)
        self._probe = self._probe or asyncio.create_task(self._try(probe, 0))
        return opened_by_template((await self._probe).text)

    async def _answer(self, request: Request, read: int) -> Answer:
        """Ask again where the server broke an answer off, and count what each try took."""
        answer = await self._try(request, read)
        for _ in range(min(_AGAIN_IF_BROKEN_OFF, self._settings.retries)):
            if answer.outcome is Outcome.ERROR and answer.prompt_tokens:
                new = await self._try(request, read)
                written = (answer.completion_tokens or 0) + (new.completion_tokens or 0)
                read_in_all = answer.prompt_tokens + (new.prompt_tokens or 0)
                answer = replace(new, prompt_tokens=read_in_all, completion_tokens=written)
        return answer

    async def _try(self, request: Request, read: int) -> Answer:
        sent = self.dialect.body(request)
        response = await self._post(request, self._settings.retries)
        if response.status != 200 and not verdict(response):
            await self._stop_if_outage(request, response)
            if response.passing or self.dialect.body(request) != sent:
                response = await self._post(request, 0)
        if response.status == 200:
            return read_completion(response, read)
        if response.status in _NOT_THE_PROMPT and not verdict(response):
            raise response.stopped()
        return Answer(verdict(response) or Outcome.ERROR, response.said[:300])

    async def _stop_if_outage(self, request: Request, response: Response) -> None:
        """A fault is the prompt's own only if the server now answers the same request with a trivial prompt.

        If it refuses that too, and does not say why, the request's form is the likeliest cause.
        """
        if response.out_of_credit or response.mend or response.status in _NOT_THE_PROMPT:
            raise response.stopped()
        trivial = replace(request, messages=_PROBE)
        while True:
            sent = self.dialect.body(trivial)
            if (probe := await self._post(trivial, self._settings.retries)).status == 200:
                return
            self.dialect.give_up_form(trivial, sent, probe)
            if self.dialect.body(trivial) == sent:
                raise probe.stopped()

    async def _post(self, request: Request, retries: int) -> Response:
        affinity = zlib.crc32(request.messages[0]["content"].encode())
        while True:
            body = self.dialect.body(request)
            response = await self._pool.post(
                "/chat/completions",
                orjson.dumps(body),
                timeout=self._settings.timeout,
                retries=retries,
                affinity=affinity,
                final=verdict,
            )
            if response.status == 200 or verdict(response):
                return response
            self.dialect.give_way(body, response)
            if self.dialect.body(request) == body:
                return response
