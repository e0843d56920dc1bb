"""A chat model behind any OpenAI-compatible server."""

import zlib
from dataclasses import replace
from typing import Any

import orjson

from agents.models.chat import Message, Request
from agents.models.served.dialects import Dialect, verdict
from agents.models.served.http import Response
from agents.models.served.pool import Pool
from agents.models.tokens import typical_tokens
from agents.settings.model import ModelSettings
from storage.journal import Answer, Outcome

_PROBE = [Message(role="user", content="Answer in one word: are you there?")]
_NOT_THE_PROMPT = (401, 404, 429)


class OpenAIChat:
    """Turns each request into a typed outcome, unless the fault is the server's: that stops the run."""

    def __init__(self, settings: ModelSettings, pool: Pool) -> None:
        self.dialect = Dialect(settings)
        self._settings = settings
        self._pool = pool

    async def complete(self, request: Request) -> Answer:
        limits, price = self._pool.limits, self._settings.price
        async with limits.slots:
            read = sum(typical_tokens(message["content"]) for message in request.messages)
            await limits.tokens.take(read + request.max_tokens)
            answer = await self._answer(request, read)
            read_now, written = answer.prompt_tokens or 0, answer.completion_tokens or 0
            limits.tokens.correct(read_now + written - read - request.max_tokens)
            limits.allowance.spend(read_now + written, price.of(read_now, written) if price else 0)
        return answer

    async def _answer(self, request: Request, read: int) -> Answer:
        response = await self._post(request, self._settings.retries)
        if response.status != 200 and not verdict(response):
            await self._stop_if_outage(request, response)
            response = await self._post(request, 0) if response.passing else response
        if response.status == 200:
            return _read(response, read)
        if response.status in _NOT_THE_PROMPT and not verdict(response):
            raise response.stopped()
        return Answer(verdict(response) or Outcome.ERROR, response.said[:300])

    async def _stop_if_outage(self, request: Request, response: Response) -> None:
        """A fault is the prompt's own only if the server now answers the same request with a trivial prompt."""
        if response.out_of_credit or response.status in _NOT_THE_PROMPT:
            raise response.stopped()
        probe = await self._post(replace(request, messages=_PROBE), self._settings.retries)
        if probe.status != 200:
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
            if response.status == 200:
                self.dialect.takes_schemas |= "response_format" in body
            if response.status == 200 or verdict(response):
                return response
            self.dialect.give_way(body, response)
            if self.dialect.body(request) == body:
                return response


def _read(response: Response, estimate: int) -> Answer:
    try:
        choice = response.body["choices"][0]
        message, reason = choice["message"], choice.get("finish_reason")
        text = _text(message.get("content") or "").strip()
    except (LookupError, TypeError, AttributeError):
        return Answer(Outcome.MALFORMED, latency=response.seconds)
    usage = response.body.get("usage")
    if message.get("refusal") or reason == "content_filter":
        outcome = Outcome.REFUSED
    elif not text and (message.get("reasoning") or message.get("reasoning_content") or _reasoned(usage)):
        outcome = Outcome.THINKING
    elif reason == "length":
        outcome = Outcome.TRUNCATED
    else:
        outcome = Outcome.OK if text else Outcome.EMPTY
    read, written = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
    return Answer(outcome, text, read or estimate, written or typical_tokens(text), response.seconds)


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


def _reasoned(usage: Any) -> bool:
    return isinstance(usage, dict) and _count(usage.get("completion_tokens_details"), "reasoning_tokens") > 0


def _count(usage: Any, name: str) -> int:
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if isinstance(count, int) and 0 < count < 2**31 else 0
