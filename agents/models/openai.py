"""A chat model behind any OpenAI-compatible server."""

import asyncio
import time
from typing import Any

from agents.models.chat import Request
from agents.models.http import Response, Server
from agents.settings.model import ModelSettings
from storage.journal import Answer, Outcome


class OpenAIChat:
    """Sends requests, at most `slots` at a time. Models on one server share its slots."""

    def __init__(self, settings: ModelSettings, server: Server, slots: asyncio.Semaphore) -> None:
        self._settings, self._server, self._slots = settings, server, slots
        self._answered = 0

    async def complete(self, request: Request) -> Answer:
        async with self._slots:
            answered_before, started = self._answered, time.perf_counter()
            response = await self._server.post("/chat/completions", self._body(request), retries=self._settings.retries)
        if response.status == 200:
            self._answered += 1
            return _answer(response, time.perf_counter() - started)
        # A fault that other requests got past is this request's own. Any other is an outage.
        if response.passing and self._answered > answered_before:
            return Answer(Outcome.ERROR)
        raise self._server.stopped(response)

    def _body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": request.adapter.name if request.adapter else self._settings.name,
            "messages": request.messages,
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "seed": request.seed,
        }
        if request.schema:
            schema = {"name": "answer", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return {name: value for name, value in (body | self._settings.extra_body).items() if value is not None}


def _answer(response: Response, latency: float) -> Answer:
    try:
        choice, usage = response.body["choices"][0], response.body.get("usage") or {}
        text, reason = (choice["message"].get("content") or "").strip(), choice.get("finish_reason")
    except (LookupError, TypeError, AttributeError):
        return Answer(Outcome.MALFORMED, latency=latency)
    if choice["message"].get("refusal") or reason == "content_filter":
        outcome = Outcome.REFUSED
    elif reason == "length":
        outcome = Outcome.TRUNCATED
    else:
        outcome = Outcome.OK if text else Outcome.EMPTY
    return Answer(outcome, text, usage.get("prompt_tokens"), usage.get("completion_tokens"), latency)
